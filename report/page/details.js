// The chosen function, or else the hottest: its callers, its callees and its lines.
import { amount, baseName, button, byId, counted, make, nameCells, percent, shareCell } from "./dom.js";
import { neighbours } from "./query.js";
import { toggled } from "./view.js";

const MAX_NEIGHBOURS = 50, MAX_LINES = 300, CONTEXT_LINES = 3;

/**
 * @param {import("./profile.js").Profile} profile
 * @param {import("./query.js").Part} part
 * @param {import("./view.js").View} view
 * @param {import("./view.js").Go} go
 */
export function drawDetails(profile, part, view, go) {
	const hottest = part.self.reduce((best, weight, at) => weight > part.self[best] ? at : best, 0);
	const pane = byId("details"), [chosen = hottest] = view.chosen, func = profile.functions[chosen];
	// The row that had the focus is about to go.
	if (pane.contains(document.activeElement))
		Object.assign(pane, { tabIndex: -1 }).focus({ preventScroll: true });
	if (!part.stacks.length)
		return pane.replaceChildren(make("p", "", "No samples are left; clear a filter."));
	const { callers, callees, lines } = neighbours(profile, part, chosen);
	/** @typedef {typeof lines} Tallies */

	/** @type {(tallies: Tallies, max: number) => [number, { total: number, self: number }][]} */
	const heaviest = (tallies, max) => [...tallies].sort(([, a], [, b]) => b.total - a.total).slice(0, max);
	/** @type {(left: number, noun: string) => HTMLElement[]} */
	const leftOut = (left, noun) => left > 0 ? [make("p", "", `and ${counted(left, `lighter ${noun}`)}`)] : [];

	/** @type {(title: string, tallies: Tallies) => HTMLElement[]} */
	function listFunctions(title, tallies) {
		const rows = heaviest(tallies, MAX_NEIGHBOURS).map(([other, { total }]) => {
			const row = make("tr", "", shareCell(total, part.weight), ...nameCells(profile.functions[other]));
			row.dataset.function = `${other}`;
			row.tabIndex = 0;
			row.addEventListener("click", () => go({ chosen: [other] }));
			row.addEventListener("keydown", ({ key }) => key === "Enter" && row.click());
			return row;
		});
		return [make("h3", "", title),
			rows.length ? make("table", title.toLowerCase(), ...rows) : make("p", "", "None"),
			...leftOut(tallies.size - rows.length, "function")];
	}

	function listLines() {
		/** @type {Map<string, Map<number, { total: number, self: number }>>} */
		const files = new Map();
		for (const [frame, tally] of heaviest(lines, MAX_LINES)) {
			const { file, line } = profile.frames[frame];
			files.set(file, (files.get(file) ?? new Map()).set(line, tally));
		}
		return [...files].flatMap(([file, tallies]) => {
			const text = profile.source.get(file), numbers = new Set(tallies.keys());
			for (const line of tallies.keys())
				for (let near = line - CONTEXT_LINES; near <= line + CONTEXT_LINES; near++)
					if (line && near && text?.has(near))
						numbers.add(near);
			const heading = make("tr", "hint", make("td", "number", "Self"), make("td", "number", "Total"),
				make("td", "line", "Line"), make("td", ""));
			const rows = [...numbers].sort((a, b) => a - b).map(line => make("tr", line && text?.has(line) && !numbers.has(line - 1) ? "gap" : "",
				shareCell(tallies.get(line)?.self ?? 0, part.weight),
				shareCell(tallies.get(line)?.total ?? 0, part.weight),
				make("td", "line", `${line || "?"}`),
				make("td", "name", line ? text?.get(line) ?? `${baseName(file)}:${line}` : "")));
			return [make("h3", "", "Lines ", make("span", "hint", `${file} ${text?.get(0) ?? ""}`)),
				file || files.size > 1 ? make("table", "lines", heading, ...rows)
					: make("p", "", "No lines are known for this function.")];
		}).concat(leftOut(lines.size - MAX_LINES, "line"));
	}

	/** @type {(label: string, key: "only" | "without") => HTMLElement} */
	function filterButton(label, key) {
		const element = button(label, () => go({ [key]: toggled(view[key], chosen) }));
		element.id = key;
		element.setAttribute("aria-pressed", `${view[key].includes(chosen)}`);
		return element;
	}

	const share = (/** @type {number} */ weight) =>
		`${percent(weight, part.weight)} (${amount(profile, weight)})`;
	pane.replaceChildren(
		make("div", "bar", make("h2", "", func.name),
			make("span", "switch", filterButton("Only with", "only"), filterButton("Without", "without"))),
		make("p", "", view.chosen.length ? "" : "The hottest function. Click any other to see it here."),
		make("p", "", func.image),
		make("p", "", `Total ${share(part.total[chosen])} · self ${share(part.self[chosen])}`),
		...listFunctions("Callers", callers), ...listFunctions("Callees", callees), ...listLines());
}

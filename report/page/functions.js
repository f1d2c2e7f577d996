// The table of functions: `top`, sortable.
import { baseName, button, byId, counted, dataAt, make, nameCells, shareCell } from "./dom.js";

const ROWS_AT_ONCE = 100;

/**
 * @param {import("./profile.js").Profile} profile
 * @param {() => import("./view.js").View} current
 * @param {import("./view.js").Go} go
 */
export function functionTable({ functions, states }, current, go) {
	const table = /** @type {HTMLTableElement} */ (byId("functions")), body = table.tBodies[0];
	/** @type {import("./query.js").Part} */
	let part;
	/** @type {number[]} */
	let order = [];
	/** @type {(a: string, b: string) => number} */
	const byText = (a, b) => a < b ? -1 : Number(a > b);
	/** The states of a function's self time, the heaviest first.
	 * @param {number} func */
	const statesOf = func => states.map((name, state) => ({ name, weight: part.selfByState[state][func] }))
		.filter(({ weight }) => weight).sort((a, b) => b.weight - a.weight);
	/** @type {{ key: string, title: string, style: string, compare: (a: number, b: number) => number }[]} */
	const columns = [
		{ key: "self", title: "Self", style: "number", compare: (a, b) => part.self[b] - part.self[a] },
		{ key: "total", title: "Total", style: "number", compare: (a, b) => part.total[b] - part.total[a] },
		{ key: "samples", title: "Samples", style: "number samples",
		  compare: (a, b) => part.selfSamples[b] - part.selfSamples[a] },
		{ key: "name", title: "Function", style: "",
		  compare: (a, b) => byText(functions[a].name, functions[b].name) },
		{ key: "image", title: "Image", style: "image",
		  compare: (a, b) => byText(baseName(functions[a].image), baseName(functions[b].image)) },
	];
	if (states.length)
		columns.push({ key: "state", title: "State", style: "state",
			compare: (a, b) => byText(statesOf(a)[0]?.name ?? "~", statesOf(b)[0]?.name ?? "~") });
	const headings = columns.map(({ key, title, style }) => table.rows[0].appendChild(make("th", style,
		button(title, () => go({ sort: (current().sort || "self") === key ? `-${key}` : key })))));

	/** @param {number} func */
	function stateCell(func) {
		const found = statesOf(func);
		const title = found.map(({ name, weight }) => `${name} ${(100 * weight / part.weight).toFixed(2)}%`).join(", ");
		return Object.assign(make("td", "state", found.length === 1 ? found[0].name : title), { title });
	}

	function addRows() {
		for (const func of order.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE)) {
			body.appendChild(make("tr", func === current().chosen[0] ? "chosen" : "",
				shareCell(part.self[func], part.weight), shareCell(part.total[func], part.weight),
				make("td", "number samples", `${part.selfSamples[func] || ""}`),
				...nameCells(functions[func]), ...states.length ? [stateCell(func)] : [])).dataset.function = `${func}`;
		}
		byId("more").hidden = body.rows.length === order.length;
	}

	byId("more").addEventListener("click", addRows);
	body.addEventListener("click", event => {
		const func = dataAt(event, "function");
		go({ chosen: func === current().chosen[0] ? [] : [func] });
	});
	byId("function-list").addEventListener("keydown", event => {
		const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
		if (!step || !order.length)
			return;
		event.preventDefault();
		const now = order.indexOf(current().chosen[0]);
		const row = now >= body.rows.length ? 0 : Math.min(Math.max(now + step, 0), order.length - 1);
		if (row === body.rows.length)
			addRows();
		go({ chosen: [order[row]] }, now >= 0);
		body.rows[row].scrollIntoView({ block: "nearest" });
	});

	return {
		/** @type {(shown: import("./query.js").Part, matches: Uint8Array | undefined) => void} */
		draw(shown, matches) {
			const { sort } = current(), sign = sort.startsWith("-") ? -1 : 1;
			const column = columns.find(({ key }) => key === sort.replace("-", "")) ?? columns[0];
			part = shown;
			order = [...functions.keys()].filter(func => (part.total[func] || part.selfSamples[func]) &&
				functions[func].kind !== "process" && (!matches || matches[func]));
			order.sort((a, b) => sign * column.compare(a, b) || part.self[b] - part.self[a] ||
				part.total[b] - part.total[a] || a - b);
			headings.forEach(heading => heading.removeAttribute("aria-sort"));
			headings[columns.indexOf(column)].setAttribute("aria-sort",
				column.style.includes("number") === sign > 0 ? "descending" : "ascending");
			byId("function-count").textContent = counted(order.length, matches ? "matching function" : "function");
			body.replaceChildren();
			addRows();
		},

		/** @param {number | undefined} chosen */
		mark(chosen) {
			[...body.rows].forEach((row, at) => row.classList.toggle("chosen", order[at] === chosen));
		},
	};
}

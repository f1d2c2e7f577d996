// What stands above the views: what was profiled, the notes, and the filters in force.
import { amount, button, byId, counted, make, percent, seconds } from "./dom.js";
import { toggled } from "./view.js";

/** @param {import("./profile.js").Profile} profile */
export function drawHeading({ command, title, host, startMs, notes, threads }) {
	const programs = [...new Set(threads.map(thread => thread.process))];
	const name = command || (programs.length === 1 ? programs[0] : "Profile");
	const date = startMs && new Date(startMs).toLocaleString(undefined, {
		year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "2-digit",
		second: "2-digit", timeZoneName: "short",
	});
	document.title = `${name} – oprofilefs`;
	byId("command").textContent = name;
	byId("about").textContent = [title, host, date].filter(Boolean).join(" · ");
	byId("notes").replaceChildren(...notes.map(note => make("li", "", note)));
}

/**
 * @param {import("./profile.js").Profile} profile
 * @param {import("./query.js").Part} part
 * @param {import("./view.js").View} view
 * @param {import("./view.js").Go} go
 */
export function drawFilters({ threads, functions, sliceNs, unit, weight }, part, view, go) {
	const filters = [], thread = threads[view.threads[0]];
	if (view.time.length)
		filters.push(button(`${view.time.map(slice => seconds(slice * sliceNs)).join("–")} s`,
			() => go({ time: [] })));
	if (thread)
		filters.push(button(view.threads.length > 1 ? counted(view.threads.length, "thread")
			: `${thread.name} ${thread.tid || thread.pid}`, () => go({ threads: [] })));
	for (const key of /** @type {const} */ (["only", "without"]))
		filters.push(...view[key].map(func => button(`${key} ${functions[func].name}`,
			() => go({ [key]: toggled(view[key], func) }))));
	byId("filters").replaceChildren(...filters);
	byId("share").textContent = filters.length ? `${counted(part.samples, "sample")}, ` +
		`${amount(unit, part.weight)}: ${percent(part.weight, weight)} of the profile` : "";
}

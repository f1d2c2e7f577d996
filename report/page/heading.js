// What stands above the views: what was profiled, the notes, and the filters in force.
import { amount, button, byId, counted, make, percent, seconds, threadId } from "./dom.js";
import { toggled } from "./view.js";

/** Each topic, with the shares of its notes added up: "Unnamed 3.1%".
 * @param {string[]} notes */
function summarize(notes) {
	const topics = new Map();
	for (const note of notes) {
		const [, topic, share] = /^([^:]*)(?:: (?:at most )?([\d.]+)% of the)?/.exec(note) ?? [];
		topics.set(topic, (topics.get(topic) ?? 0) + Number(share ?? 0));
	}
	return `${counted(notes.length, "note")}: ` + [...topics].map(([topic, share]) =>
		share ? `${topic} ${Number(share.toFixed(2))}%` : topic).join(" · ");
}

/** @param {import("./profile.js").Profile} profile */
export function drawHeading({ command, title, host, startMs, fromNs, notes, threads, sums }) {
	const programs = [...new Set(threads.map(thread => thread.process))];
	const name = command || (programs.length === 1 ? programs[0] : "Profile");
	const date = startMs && new Date(startMs + fromNs / 1e6).toLocaleString(undefined, {
		year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "2-digit",
		second: "2-digit", timeZoneName: "short",
	});
	document.title = `${name} – oprofilefs`;
	byId("command").textContent = name;
	byId("about").textContent = [title, host, date].filter(Boolean).join(" · ");
	byId("notes").append(make("summary", "", summarize(notes)), ...notes.map(note => make("p", "", note)));
	Object.assign(byId("notes"), { hidden: !notes.length, open: !sums.count });
}

/**
 * @param {import("./profile.js").Profile} profile
 * @param {import("./query.js").Part} part
 * @param {import("./view.js").View} view
 * @param {import("./view.js").Go} go
 */
export function drawFilters(profile, part, view, go) {
	const { threads, functions, sliceNs, weight } = profile;
	const filters = [], thread = threads[view.threads[0]];
	if (view.time.length)
		filters.push(button(`${view.time.map(slice => seconds(slice * sliceNs)).join("–")} s`,
			() => go({ time: [] })));
	if (thread)
		filters.push(button(view.threads.length > 1 ? counted(view.threads.length, "thread")
			: `${thread.name} ${threadId(thread)}`, () => go({ threads: [] })));
	for (const key of /** @type {const} */ (["only", "without"]))
		filters.push(...view[key].map(func => button(`${key} ${functions[func].name}`,
			() => go({ [key]: toggled(view[key], func) }))));
	byId("filters").replaceChildren(...filters);
	byId("share").textContent = filters.length ? `${counted(part.samples, "sample")}, ` +
		`${amount(profile, part.weight)}: ${percent(part.weight, weight)} of the profile` : "";
}

// What is shown, and its place in the address, so that Back undoes and a link repeats it.
/**
 * @typedef {object} View
 * @property {number[]} time slices: from, and before; or empty
 * @property {number[]} threads
 * @property {number[]} only functions
 * @property {number[]} without
 * @property {number[]} zoom the functions that lead to the widest box
 * @property {number[]} chosen a function, or empty
 * @property {string} search
 * @property {string} graph "inverted", or empty
 * @property {string} sort a column, with "-" before it to reverse it
 * @property {string} colour
 * @typedef {(change: Partial<View>, replace?: boolean) => void} Go
 */

/** Passes over what the profile does not have, as a link to another report may name.
 * @param {string} hash
 * @param {import("./profile.js").Profile} profile
 * @returns {View} */
export function parseView(hash, profile) {
	const fields = new URLSearchParams(hash.slice(1));
	const text = (/** @type {string} */ key) => fields.get(key) ?? "";
	/** @type {(key: string, end: number) => number[]} */
	const numbers = (key, end) =>
		text(key).split(".").filter(part => /^\d+$/.test(part)).map(Number).filter(n => n < end);
	const functions = (/** @type {string} */ key) => numbers(key, profile.functions.length);
	const time = numbers("time", profile.endSlice + 1);
	return {
		time: profile.sliceNs && time.length === 2 && time[0] < time[1] ? time : [],
		threads: numbers("threads", profile.threads.length),
		only: functions("only"),
		without: functions("without"),
		zoom: functions("zoom"),
		chosen: functions("chosen").slice(0, 1),
		search: text("search"),
		graph: text("graph") === "inverted" ? "inverted" : "",
		sort: text("sort"),
		colour: text("colour"),
	};
}

/** @param {View} view */
export function formatView(view) {
	return `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value.length)
		.map(([key, value]) => [key, Array.isArray(value) ? value.join(".") : value]))}`;
}

/** @type {(list: number[], item: number) => number[]} */
export const toggled = (list, item) =>
	list.includes(item) ? list.filter(other => other !== item) : [...list, item];

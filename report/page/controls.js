// The search field, the buttons and the keys that work anywhere.
import { SCHEMES } from "./colours.js";
import { byId } from "./dom.js";
import { toggled } from "./view.js";

/** Follows the system's theme, until the button is pressed. */
export function followTheme() {
	const dark = matchMedia("(prefers-color-scheme: dark)"), { classList } = document.documentElement;
	classList.toggle("dark", dark.matches);
	dark.addEventListener("change", () => classList.toggle("dark", dark.matches));
	byId("theme").addEventListener("click", () => classList.toggle("dark"));
}

/** Returns a function that makes the controls show a view.
 * @param {() => import("./view.js").View} current
 * @param {import("./view.js").Go} go */
export function controls(current, go) {
	const search = /** @type {HTMLInputElement} */ (byId("search"));
	const colour = /** @type {HTMLSelectElement} */ (byId("colour"));
	const help = /** @type {HTMLDialogElement} */ (byId("keys"));
	const turn = (/** @type {string} */ graph) => graph !== current().graph && go({ graph, zoom: [] });
	const filter = (/** @type {"only" | "without"} */ key) =>
		go({ [key]: current().chosen.reduce(toggled, current()[key]) });

	function clear() {
		const view = current();
		search.blur();
		go(view.search ? { search: "" } : view.zoom.length ? { zoom: [] } : view.chosen.length
			? { chosen: [] } : { time: [], threads: [], only: [], without: [] });
	}

	/** @type {Record<string, (() => void) | undefined>} */
	const keys = {
		"/": () => (search.focus(), search.select()),
		"?": () => help.showModal(),
		t: () => byId("timeline").focus(),
		g: () => byId("flames").focus(),
		f: () => byId("function-list").focus(),
		i: () => turn(current().graph ? "" : "inverted"),
		o: () => filter("only"),
		w: () => filter("without"),
		Escape: clear,
	};
	addEventListener("keydown", event => {
		const action = keys[event.key];
		if (!action || help.open || event.ctrlKey || event.metaKey || event.altKey ||
		    event.target === search && event.key !== "Escape")
			return;
		event.preventDefault();
		action();
	});
	// One search is one step back, however many keys it took.
	search.addEventListener("input", () =>
		go({ search: search.value }, Boolean(current().search && search.value)));
	search.addEventListener("keydown", ({ key }) => key === "Enter" && byId("function-list").focus());
	colour.append(...[...SCHEMES.keys()].map(name => new Option(`Colour by ${name}`, name)));
	colour.addEventListener("change", () => go({ colour: colour.selectedIndex ? colour.value : "" }));
	byId("help").addEventListener("click", () => help.showModal());
	byId("top-down").addEventListener("click", () => turn(""));
	byId("inverted").addEventListener("click", () => turn("inverted"));
	byId("unzoom").addEventListener("click", () => go({ zoom: [] }));

	return (/** @type {import("./view.js").View} */ view) => {
		if (search.value !== view.search)
			search.value = view.search;
		colour.selectedIndex = Math.max([...SCHEMES.keys()].indexOf(view.colour), 0);
		byId("top-down").setAttribute("aria-pressed", `${!view.graph}`);
		byId("inverted").setAttribute("aria-pressed", `${Boolean(view.graph)}`);
		byId("unzoom").hidden = !view.zoom.length;
	};
}

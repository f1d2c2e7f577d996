// Starts the page, and after each change of the view redraws the parts that depend on it.
import { controls, followTheme } from "./controls.js";
import { drawDetails } from "./details.js";
import { byId, hideTip, percent } from "./dom.js";
import { flameGraph } from "./flames.js";
import { functionTable } from "./functions.js";
import { drawFilters, drawHeading } from "./heading.js";
import { readProfile } from "./profile.js";
import { keptStacks, matchFunctions, narrow, stacksThrough, stacksWith } from "./query.js";
import { timeline } from "./timeline.js";
import { formatView, parseView } from "./view.js";

/** @param {import("./profile.js").Profile} profile */
function explore(profile) {
	let view = parseView(location.hash, profile);
	/** @type {import("./query.js").Part} */
	let part;
	/** @type {Uint8Array} */
	let kept;
	/** @type {Uint8Array | undefined} */
	let matches;
	/** @type {Uint8Array | undefined} */
	let matchingStacks;
	const current = () => view;

	/** @type {import("./view.js").Go} */
	function go(change, replace = false) {
		const before = view, hash = formatView({ ...view, ...change });
		if (hash === formatView(view))
			return;
		view = parseView(hash, profile);
		update(before);
		if (replace)
			location.replace(hash);
		else
			location.hash = hash;
	}

	const tracks = timeline(profile, current, go), flames = flameGraph(profile, go);
	const table = functionTable(profile, current, go), showControls = controls(current, go);

	/** @param {import("./view.js").View} [before] */
	function update(before) {
		const changed = (/** @type {(keyof typeof view)[]} */ ...keys) =>
			keys.some(key => !before || `${before[key]}` !== `${view[key]}`);
		const filtered = changed("only", "without"), narrowed = filtered || changed("time", "threads");
		const [chosen] = view.chosen;
		hideTip();
		showControls(view);
		if (filtered)
			tracks.draw(kept = keptStacks(profile, view));
		if (narrowed) {
			part = narrow(profile, view, kept);
			tracks.select(view, kept);
			drawFilters(profile, part, view, go);
		}
		if (changed("search")) {
			matches = view.search ? matchFunctions(profile, view.search) : undefined;
			matchingStacks = matches && stacksWith(profile, matches);
		}
		if (filtered || changed("search", "chosen"))
			tracks.mark(kept, matchingStacks ?? (chosen === undefined ? undefined
				: stacksThrough(profile, chosen)), matches ? "match" : "chosen");
		if (narrowed || changed("graph"))
			flames.grow(part, Boolean(view.graph));
		if (narrowed || changed("graph", "zoom", "colour"))
			flames.draw(view);
		if (narrowed || changed("search", "sort"))
			table.draw(part, matches);
		if (narrowed || changed("chosen"))
			drawDetails(profile, part, view, go);
		flames.mark(matches, chosen);
		table.mark(chosen);
		const matched = part.stacks.reduce((sum, stack) =>
			matchingStacks?.[stack] ? sum + part.weights[stack] : sum, 0);
		byId("matched").textContent = matches ? `Matched: ${percent(matched, part.weight)}` : "";
	}

	addEventListener("hashchange", () => {
		const before = view;
		view = parseView(location.hash, profile);
		if (formatView(view) !== formatView(before))
			update(before);
	});
	addEventListener("resize", () => {
		flames.draw(view);
		flames.mark(matches, view.chosen[0]);
	});
	update();
}

function start() {
	followTheme();
	byId("about").textContent = "This file is cut short or damaged; copy it again.";
	const profile = readProfile(byId("profile").textContent ?? "");
	drawHeading(profile);
	if (!profile.sums.count)
		return;
	document.querySelectorAll("main").forEach(main => main.hidden = false);
	explore(profile);
}

start();

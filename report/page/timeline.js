// The timeline: a track for all threads and one for each, on which dragging chooses a range.
import { paint, schemeOf } from "./colours.js";
import { amount, button, byId, counted, hideTip, make, percent, seconds, showTip, threadId } from "./dom.js";
import { toggled } from "./view.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./view.js").View} View
 */

const MAX_TRACKS = 60, MAX_COLUMNS = 420, SVG = "http://www.w3.org/2000/svg";

/** The busiest threads first. Those past the limit share the last track.
 * @param {Profile} profile */
function chooseTracks({ threads, sums }) {
	const weights = new Float64Array(threads.length);
	for (let i = 0; i < sums.count; i++)
		weights[sums.thread[i]] += sums.weight[i];
	const order = [...threads.keys()].sort((a, b) => weights[b] - weights[a]);
	const tracks = order.slice(0, MAX_TRACKS).map(thread => [thread]);
	return order.length > MAX_TRACKS ? [...tracks, order.slice(MAX_TRACKS)] : tracks;
}

/** @param {Profile} profile */
function makeAxis({ firstSlice, endSlice, sliceNs }) {
	const from = firstSlice * sliceNs, span = (endSlice - firstSlice) * sliceNs;
	const power = 10 ** Math.floor(Math.log10(span / 10));
	const step = power * ([1, 2, 5].find(factor => span / (power * factor) <= 10) ?? 10);
	const ticks = make("div", "");
	for (let at = Math.ceil(from / step) * step; at < from + span * 0.96; at += step)
		ticks.appendChild(make("span", "", `${seconds(at)} s`)).style.left = `${100 * (at - from) / span}%`;
	return Object.assign(make("div", "", ticks), { id: "axis", hidden: !sliceNs });
}

/** Lets the pointer and the keys choose a range of slices.
 * @param {Profile} profile
 * @param {() => View} current
 * @param {import("./view.js").Go} go
 * @param {(event: PointerEvent, slice: number) => void} hover */
function makeBrush({ firstSlice, endSlice }, current, go, hover) {
	const range = Object.assign(make("div", ""), { id: "range" });
	const brush = Object.assign(make("div", "", range), { id: "brush" });
	const slices = endSlice - firstSlice;
	/** @type {{ slice: number, x: number, moved: boolean } | undefined} */
	let drag;

	/** @param {PointerEvent} event */
	function sliceAt({ clientX }) {
		const { left, width } = brush.getBoundingClientRect();
		return firstSlice + Math.max(Math.min(Math.floor((clientX - left) / width * slices), slices - 1), 0);
	}

	/** @param {number[]} time */
	function show([from, to]) {
		range.hidden = from === undefined;
		range.style.left = `${100 * (from - firstSlice) / slices}%`;
		range.style.width = `${100 * (to - from) / slices}%`;
	}

	/** @type {(a: number, b: number) => number[]} */
	const between = (a, b) => [Math.min(a, b), Math.max(a, b) + 1];
	brush.addEventListener("pointerdown", event => {
		if (event.button)
			return;
		drag = { slice: sliceAt(event), x: event.clientX, moved: false };
		brush.setPointerCapture(event.pointerId);
	});
	brush.addEventListener("pointermove", event => {
		hover(event, sliceAt(event));
		if (drag && (drag.moved = drag.moved || Math.abs(event.clientX - drag.x) > 2))
			show(between(drag.slice, sliceAt(event)));
	});
	brush.addEventListener("pointerup", event => {
		if (drag)
			go({ time: drag.moved ? between(drag.slice, sliceAt(event)) : [] });
	});
	brush.addEventListener("lostpointercapture", () => {
		drag = undefined;
		show(current().time);
	});
	brush.addEventListener("pointerleave", hideTip);
	byId("timeline").addEventListener("keydown", event => {
		const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
		if (!direction || event.altKey || event.metaKey || brush.hidden)
			return;
		event.preventDefault();
		const step = Math.ceil(slices / 50), [from, to] = current().time;
		if (from === undefined)
			return go({ time: direction > 0 ? [firstSlice, firstSlice + step] : [endSlice - step, endSlice] });
		const move = Math.min(Math.max(direction * step, event.shiftKey ? from + 1 - to : firstSlice - from),
			endSlice - to);
		go({ time: [event.shiftKey ? from : from + move, to + move] }, true);
	});
	return { brush, show };
}

/**
 * @param {Profile} profile
 * @param {() => View} current
 * @param {import("./view.js").Go} go
 */
export function timeline(profile, current, go) {
	const { sums, firstSlice, endSlice, sliceNs, threads } = profile;
	const slices = endSlice - firstSlice, samples = sums.samples.reduce((a, b) => a + b, 0);
	// A column with only a sample or two would show the sampling, not the load.
	const perColumn = Math.ceil(slices / Math.min(Math.max(samples / 8, 50), MAX_COLUMNS));
	const columns = Math.ceil(slices / perColumn);
	const members = threads.length > 1 ? [[], ...chooseTracks(profile)] : [[]];
	const trackOf = new Uint32Array(threads.length);
	members.forEach((list, track) => list.forEach(thread => trackOf[thread] = track));
	/** @type {Float64Array} by track, then column */
	let loads;

	const tracks = members.map((list, index) => {
		const thread = threads.length === 1 ? threads[0] : list.length === 1 ? threads[list[0]] : undefined;
		const name = thread?.name ?? (index ? `${list.length} others` : counted(threads.length, "thread"));
		const label = button("", () => {});
		const share = make("span", "hint"), svg = document.createElementNS(SVG, "svg");
		label.append(make("span", "", name), make("span", "hint id", thread ? threadId(thread) : ""), share);
		label.title = thread ? `${name}, of ${thread.pid ? `pid ${thread.pid}: ` : ""}${thread.process}` : name;
		label.addEventListener("click", ({ ctrlKey, metaKey, shiftKey }) => {
			const now = current().threads;
			go({ threads: ctrlKey || metaKey || shiftKey ? list.reduce(toggled, now) : `${now}` === `${list}` ? [] : list });
		});
		svg.setAttribute("viewBox", `0 0 ${slices / perColumn} 100`);
		svg.setAttribute("preserveAspectRatio", "none");
		return { name, label, share, svg, element: make("div", "track", label, svg) };
	});

	const { brush, show } = makeBrush(profile, current, go, ({ clientX, clientY }, slice) => {
		const track = tracks.findIndex(({ element }) => element.getBoundingClientRect().bottom >= clientY);
		const column = Math.floor((slice - firstSlice) / perColumn), from = firstSlice + column * perColumn;
		const to = Math.min(from + perColumn, endSlice), weight = loads[track * columns + column];
		if (track < 0)
			return hideTip();
		showTip(clientX, clientY, [
			`${seconds(from * sliceNs)}–${seconds(to * sliceNs)} s`,
			profile.startMs ? new Date(profile.startMs + from * sliceNs / 1e6).toLocaleTimeString() : "",
			`${tracks[track].name}: ${amount(profile, weight)}` + (profile.unit === "cpu"
				? `, ${(profile.own * weight / ((to - from) * sliceNs)).toFixed(2)} CPUs` : ""),
		]);
	});
	brush.hidden = !sliceNs;
	byId("timeline").append(makeAxis(profile),
		Object.assign(make("div", "", ...tracks.map(track => track.element), brush), { id: "tracks" }));
	byId("timeline-hint").textContent = (sliceNs ? "Drag to narrow to a time." : "These samples have no time.") +
		(threads.length > 1 ? " Click a thread for it alone; Shift adds more." : "");

	/** Sums by track and column, in the layer that `layerOf` gives a stack; none if it is -1.
	 * @type {(count: number, layerOf: (stack: number) => number) => Float64Array[]} */
	function sumLayers(count, layerOf) {
		const layers = Array.from({ length: count }, () => new Float64Array(tracks.length * columns));
		for (let i = 0; i < sums.count; i++) {
			const layer = layerOf(sums.stack[i]), track = trackOf[sums.thread[i]];
			if (layer < 0)
				continue;
			const column = Math.floor((sums.slice[i] - firstSlice) / perColumn);
			layers[layer][column] += sums.weight[i];
			if (track)
				layers[layer][track * columns + column] += sums.weight[i];
		}
		return layers;
	}

	/** Threads share one scale, so that they can be compared.
	 * @param {Float64Array} heights */
	function addAreas(heights) {
		const highest = (/** @type {Float64Array} */ part) => part.reduce((a, b) => Math.max(a, b), 1);
		const ofThreads = highest(loads.subarray(columns, (MAX_TRACKS + 1) * columns));
		return tracks.map(({ svg }, track) => {
			const top = members[track].length === 1 ? ofThreads
				: highest(loads.subarray(track * columns, (track + 1) * columns));
			const path = svg.appendChild(document.createElementNS(SVG, "path"));
			let outline = "M0 100", last = 100;
			for (let column = 0; column < columns; column++) {
				const y = 100 - Math.ceil(100 * heights[track * columns + column] / top);
				outline += y === last ? "" : `H${column}V${y}`;
				last = y;
			}
			path.setAttribute("d", `${outline}H${columns}V100Z`);
			return path;
		});
	}

	/** @type {SVGPathElement[]} */
	let marks = [];
	return {
		/** Stacks the load by the kind of code that was running.
		 * @param {Uint8Array} kept */
		draw(kept) {
			const groupOf = profile.functions.map(func => schemeOf("kind")(func, false));
			const groups = [...new Set(groupOf)].sort((a, b) => a.hue - b.hue);
			const layerOf = groupOf.map(group => groups.indexOf(group));
			const layers = sumLayers(groups.length, stack =>
				kept[stack] ? layerOf[profile.calls[profile.starts[stack + 1] - 1]] : -1);
			layers.slice(1).forEach((layer, below) => layer.forEach((_, at) => layer[at] += layers[below][at]));
			loads = layers[layers.length - 1];
			tracks.forEach(({ svg }) => svg.replaceChildren());
			for (let layer = layers.length; layer--;)
				addAreas(layers[layer]).forEach(path => paint(path, groups[layer]));
		},

		/** Shows when these stacks ran.
		 * @type {(kept: Uint8Array, marked: Uint8Array | undefined, className: string) => void} */
		mark(kept, marked, className) {
			marks.forEach(path => path.remove());
			marks = marked ? addAreas(sumLayers(1, stack => (kept[stack] & marked[stack]) - 1)[0]) : [];
			marks.forEach(path => path.classList.add(className));
		},

		/** @type {(view: View, kept: Uint8Array) => void} */
		select(view, kept) {
			const [from = 0, to = Infinity] = view.time, weights = new Float64Array(tracks.length);
			for (let i = 0; i < sums.count; i++)
				if (sums.slice[i] >= from && sums.slice[i] < to && kept[sums.stack[i]])
					weights[trackOf[sums.thread[i]]] += sums.weight[i];
			const whole = weights.reduce((a, b) => a + b, 0);
			show(view.time);
			tracks.forEach(({ element, label, share }, track) => {
				const chosen = view.threads.includes(members[track][0]);
				share.textContent = track ? percent(weights[track], whole) : "";
				label.setAttribute("aria-pressed", `${chosen}`);
				element.classList.toggle("off", view.threads.length > 0 && !chosen);
			});
		},
	};
}

// Zoom and search for flamegraph.svg. It draws only what is wide enough to see.
"use strict";
/**
 * @typedef {{ colour: string, name: string, image?: string, matches?: boolean }} Label
 * @typedef {{ depth: number, start: number, weight: number }} Span
 * @typedef {Span & { label: number, samples: number, inside: boolean }} Box
 */
(() => {
	const MARGIN = 10, ROW = 17, FOOTER = 28, DRAWN_MAX = 6000, CHARACTER = 7.25;
	const NARROW = 0, MATCH = "#e879f9", MATCH_INSIDE = "#f5d0fe";
	const svg = document.documentElement;
	const byId = (/** @type {string} */ id) =>
		/** @type {SVGElement} */ (document.querySelector(`#${id}`));
	const layer = byId("boxes"), top = Number(layer.dataset.top);
	const lines = (/** @type {string} */ kind) => [...document.querySelectorAll(`metadata.${kind}`)]
		.flatMap(chunk => (chunk.textContent ?? "").split("\n"));

	/** @type {(element: Element, attributes: Record<string, string | number>) => void} */
	function set(element, attributes) {
		for (const [name, value] of Object.entries(attributes))
			element.setAttribute(name, String(value));
	}

	/**
	 * @param {Element} parent
	 * @param {string} tag
	 * @param {Record<string, string | number>} attributes
	 */
	function add(parent, tag, attributes, text = "", namespace = svg.namespaceURI) {
		const element = parent.appendChild(document.createElementNS(namespace, tag));
		set(element, attributes);
		if (text)
			element.textContent = text;
		return element;
	}

	/** @type {Label[]} */
	const labels = [{ colour: "#e4e2de", name: "narrower frames" }];
	for (const line of lines("names")) {
		const [colour, image, name] = line.split("\t");
		labels.push({ colour, image, name });
	}
	labels.push({ colour: "#c8c4be", name: "all" });

	// Box 0 is the root. Parents come first, and `after` leads past a box's descendants.
	const rows = lines("boxes"), count = rows.length + 1;
	const [depth, label, after] = [0, 1, 2].map(() => new Uint32Array(count));
	const [start, weight, samples] = [0, 1, 2].map(() => new Float64Array(count));
	const open = [0], next = [0, 0];
	label[0] = labels.length - 1;
	for (let i = 1; i < count; i++) {
		const fields = rows[i - 1].split(" ").map(Number), level = fields[0] + 1;
		for (const ended of open.splice(level))
			after[ended] = i;
		open.push(i);
		depth[i] = level;
		label[i] = fields[1];
		samples[i] = fields[2];
		weight[i] = fields[3] ?? samples[i] * Number(layer.dataset.period);
		next[level + 1] = start[i] = next[level];
		next[level] += weight[i];
		samples[0] += level === 1 ? samples[i] : 0;
	}
	weight[0] = next[1];
	open.forEach(i => after[i] = count);
	rows.length = 0;

	const whole = { depth: 0, start: 0, weight: weight[0] };
	const matchesBefore = new Uint32Array(count + 1);
	/** @type {Box[]} */
	let shown = [];
	let zoom = whole, height = 0, leastRows = 0;

	// These two lie above the boxes, and stay in the window when it scrolls.
	const heading = svg.appendChild(byId("heading"));
	const footing = add(svg, "g", {});
	heading.prepend(add(heading, "rect", { width: "100%", height: top, fill: "#fff" }));
	add(footing, "rect", { width: "100%", height: FOOTER, fill: "#fff" });
	const reset = /** @type {SVGElement} */ (
		add(heading, "text", { id: "reset", x: 250, y: 47 }, "Reset zoom"));
	const matched = add(heading, "text", { id: "matched", y: 47, "text-anchor": "end" });
	const details = add(footing, "text", { id: "details", x: MARGIN, y: 18 });
	const field = add(heading, "foreignObject", { y: 30, width: 270, height: 26 });
	const input = /** @type {HTMLInputElement} */ (add(field, "input", {
		id: "search", type: "search", placeholder: "Search: text or regular expression",
		style: "width: 100%; box-sizing: border-box; font: 13px sans-serif",
	}, "", "http://www.w3.org/1999/xhtml"));

	const percent = (/** @type {number} */ part) => {
		const share = 100 * part / weight[0];
		return `${share && share < 0.01 ? share.toPrecision(1) : share.toFixed(2)}%`;
	};
	/** @type {(number: number, noun: string) => string} */
	const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

	/** @param {Box} box */
	function describe(box) {
		const { name, image } = labels[box.label];
		const time = box.weight < 1e8 ? `${(box.weight / 1e6).toFixed(3)} ms`
			: `${(box.weight / 1e9).toFixed(3)} s`;
		const amount = layer.dataset.unit === "ns" ? time : counted(box.weight, "event");
		return `${name}${image ? ` in ${image}` : ""} ` +
			`(${counted(box.samples, "sample")}, ${amount}, ${percent(box.weight)})`;
	}

	// The boxes in the zoomed range. Neighbours lighter than `least` become one, to zoom into.
	/** @param {number} least */
	function select(least) {
		/** @type {Box[]} */
		const boxes = [];
		for (let i = 0; i < count;) {
			if (start[i] >= zoom.start + zoom.weight || start[i] + weight[i] <= zoom.start) {
				i = after[i];
				continue;
			}
			const narrow = weight[i] < least, last = boxes[boxes.length - 1];
			const inside = narrow && matchesBefore[after[i]] > matchesBefore[i];
			if (narrow && last?.label === NARROW && last.depth === depth[i] &&
			    last.weight < zoom.weight / 20) {
				last.weight += weight[i];
				last.samples += samples[i];
				last.inside = last.inside || inside;
			} else {
				boxes.push({
					label: narrow ? NARROW : label[i], depth: depth[i], start: start[i],
					weight: weight[i], samples: samples[i], inside,
				});
			}
			i = narrow ? after[i] : i + 1;
		}
		return boxes;
	}

	/** @type {(box: Box, index: number, scale: number, rootY: number) => void} */
	function drawBox(box, index, scale, rootY) {
		const { name, colour, matches } = labels[box.label];
		const x = MARGIN + Math.max(box.start - zoom.start, 0) * scale;
		const width = Math.min(box.weight, zoom.weight) * scale, y = rootY - box.depth * ROW;
		const group = add(layer, "g", { "data-box": index });
		add(group, "title", {}, describe(box));
		add(group, "rect", {
			x, y, width: Math.max(width - 0.5, 0.3), height: ROW - 1,
			fill: matches ? MATCH : box.inside ? MATCH_INSIDE : colour,
			opacity: box.depth < zoom.depth ? 0.55 : 1,
		});
		const room = Math.floor((width - 6) / CHARACTER);
		if (room < 3 || box.label === NARROW)
			return;
		const characters = [...name];
		add(group, "text", { x: x + 3, y: y + 12 }, characters.length <= room ? name
			: `${characters.slice(0, room - 1).join("")}\u2026`);
	}

	function draw() {
		const width = Math.max(window.innerWidth - 16, 800), before = height;
		const scrolled = window.scrollY;
		const scale = (width - 2 * MARGIN) / zoom.weight;
		for (let least = 1 / scale; (shown = select(least)).length > DRAWN_MAX;)
			least *= 2;
		const used = shown.reduce((most, box) => Math.max(most, box.depth + 1), leastRows);
		leastRows = leastRows || used;
		height = top + used * ROW + FOOTER;
		set(svg, { width, height, viewBox: `0 0 ${width} ${height}` });
		layer.replaceChildren();
		shown.forEach((box, index) => drawBox(box, index, scale, height - FOOTER - ROW));
		set(field, { x: width - MARGIN - 270 });
		set(matched, { x: width - MARGIN - 280 });
		reset.style.display = zoom.depth ? "" : "none";
		// The graph grows upwards: start at its root, and keep what was clicked in its place.
		window.scrollTo(0, scrolled + height - before);
		follow();
	}

	function follow() {
		const bottom = Math.min(window.scrollY + window.innerHeight, height);
		heading.setAttribute("transform", `translate(0 ${window.scrollY})`);
		footing.setAttribute("transform", `translate(0 ${bottom - FOOTER})`);
	}

	function search() {
		const query = input.value;
		/** @type {RegExp | undefined} */
		let pattern;
		let total = 0;
		try {
			pattern = new RegExp(query, query === query.toLowerCase() ? "i" : "");
		} catch {
			// Not a regular expression, such as "operator(": it can still match as text.
		}
		// In "[unknown]" the brackets are meant as they stand.
		const literal = query.includes("[") && labels.some(({ name }) => name.includes(query));
		labels.forEach((entry, id) => {
			entry.matches = query !== "" && id !== NARROW && id !== label[0] &&
				(entry.name.includes(query) || (!literal && pattern?.test(entry.name)));
		});
		for (let i = 0, countedUpTo = 0; i < count; i++) {
			const matches = labels[label[i]].matches;
			matchesBefore[i + 1] = matchesBefore[i] + (matches ? 1 : 0);
			if (matches && i >= countedUpTo) {
				total += weight[i];
				countedUpTo = after[i];
			}
		}
		matched.textContent = query ? `Matched: ${percent(total)}` : "";
		draw();
	}

	/** @param {Span} box */
	function zoomTo(box) {
		zoom = box;
		draw();
	}

	/** @type {(event: Event) => Box | undefined} */
	const boxAt = ({ target }) =>
		shown[Number(/** @type {Element} */ (target).closest("g")?.dataset.box)];
	layer.addEventListener("click", event => {
		const box = boxAt(event);
		if (box)
			zoomTo(box);
	});
	svg.addEventListener("mouseover", event => {
		const box = boxAt(event);
		details.textContent = box ? describe(box) : "";
	});
	reset.addEventListener("click", () => zoomTo(whole));
	input.addEventListener("input", search);
	window.addEventListener("resize", draw);
	window.addEventListener("scroll", follow);
	window.addEventListener("keydown", event => {
		if (event.key === "Escape") {
			input.value = "";
			zoom = whole;
			search();
		} else if (event.key === "f" && (event.ctrlKey || event.metaKey) ||
			   event.key === "/" && event.target !== input) {
			event.preventDefault();
			input.focus();
		}
	});
	svg.classList.add("live");
	draw();
})();

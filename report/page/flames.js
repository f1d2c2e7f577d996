// The flame graph. It has an element for each box that is wide enough to see.
import { callTree, pathTo } from "./call_tree.js";
import { PLAIN, paint, schemeOf } from "./colours.js";
import { amount, byId, counted, dataAt, hideTip, make, percent, showTip } from "./dom.js";

/**
 * @typedef {import("./call_tree.js").TreeNode} TreeNode
 * @typedef {{ node: TreeNode, left: number, width: number, narrow?: TreeNode[] }} Box
 * A box with `narrow` stands for those children of its node.
 */

const ROW_PIXELS = 19, MIN_BOX_PIXELS = 3, MIN_LABEL_PIXELS = 24, MAX_BOXES = 2500, MAX_LEGEND = 6;

const weightOf = (/** @type {TreeNode[]} */ nodes) => nodes.reduce((sum, node) => sum + node.weight, 0);

/** Places boxes, in shares of the width. Those narrower than `least` are merged.
 * @param {ReturnType<typeof callTree>} tree
 * @param {TreeNode} zoom
 * @param {number} least */
function placeBoxes(tree, zoom, least) {
	/** @type {Box[]} */
	const boxes = [{ node: zoom, left: 0, width: 1 }];
	for (const box of boxes) {
		const children = box.narrow ? [] : tree.childrenOf(box.node);
		let left = box.left;
		for (const [i, node] of children.entries()) {
			const width = node.weight / zoom.weight;
			if (width >= least) {
				boxes.push({ node, left, width });
				left += width;
				continue;
			}
			const narrow = children.slice(i);
			const rest = weightOf(narrow) / zoom.weight;
			if (rest >= least / 4)
				boxes.push({ node: box.node, left, width: rest, narrow });
			break;
		}
	}
	for (let node = zoom.parent; node; node = node.parent)
		boxes.push({ node, left: 0, width: 1 });
	return boxes;
}

/**
 * @param {import("./profile.js").Profile} profile
 * @param {import("./view.js").Go} go
 */
export function flameGraph(profile, go) {
	const pane = byId("flames"), layer = pane.appendChild(make("div", ""));
	/** @type {ReturnType<typeof callTree>} */
	let tree;
	/** @type {Box[]} */
	let boxes = [];
	/** @type {HTMLElement[]} */
	let elements = [];
	let cursor = 0;
	layer.id = "boxes";

	/** @param {Box} box */
	function describeBox({ node, narrow }) {
		const func = profile.functions[node.func], nodes = narrow ?? [node];
		const weight = weightOf(nodes);
		const samples = nodes.reduce((sum, one) => sum + one.samples, 0);
		return [
			narrow ? counted(narrow.length, "narrower frame") : func?.name ?? "all",
			narrow || !func ? "" : `${node.inlined ? "inlined, in " : ""}${func.image}`,
			`${percent(weight, tree.root.weight)} · ${amount(profile, weight)} · ${counted(samples, "sample")}`,
		];
	}

	const zoomInto = (/** @type {Box} */ { node }) =>
		go({ zoom: pathTo(node), chosen: node.parent ? [node.func] : [] });

	/** @param {number} index */
	function putCursor(index) {
		elements[cursor]?.classList.remove("cursor");
		elements[cursor]?.removeAttribute("id");
		cursor = index;
		elements[cursor].classList.add("cursor");
		pane.setAttribute("aria-activedescendant", elements[cursor].id = "cursor");
	}

	/** @param {string} key */
	function nextBox(key) {
		const { node } = boxes[cursor];
		const row = boxes.filter(box => !box.narrow && box.node.depth === node.depth);
		const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
		return step ? row[row.indexOf(boxes[cursor]) + step] : boxes.find(box => !box.narrow &&
			(key === "ArrowUp" ? box.node === node.parent : box.node.parent === node));
	}

	pane.addEventListener("click", event => {
		const box = boxes[dataAt(event, "box")];
		if (box)
			zoomInto(box);
	});
	pane.addEventListener("pointermove", event => {
		const box = boxes[dataAt(event, "box")];
		if (box)
			showTip(event.clientX, event.clientY, describeBox(box));
		else
			hideTip();
	});
	pane.addEventListener("pointerleave", hideTip);
	pane.addEventListener("blur", hideTip);
	pane.addEventListener("keydown", event => {
		if (!boxes.length || event.altKey || event.metaKey || !/^(Arrow|Enter)/.test(event.key))
			return;
		event.preventDefault();
		if (event.key === "Enter")
			return zoomInto(boxes[cursor]);
		const box = nextBox(event.key) ?? boxes[cursor];
		putCursor(boxes.indexOf(box));
		elements[cursor].scrollIntoView({ block: "nearest" });
		go({ chosen: box.node.parent ? [box.node.func] : [] }, true);
		const { left, bottom } = elements[cursor].getBoundingClientRect();
		showTip(left, bottom - 14, describeBox(box));
	});

	return {
		/** @type {(part: import("./query.js").Part, inverted: boolean) => void} */
		grow(part, inverted) {
			tree = callTree(profile, part, inverted);
		},

		/** @param {import("./view.js").View} view */
		draw(view) {
			const zoom = tree.find(view.zoom), pixels = pane.clientWidth || 1000;
			const scheme = schemeOf(view.colour), legend = new Map();
			let least = MIN_BOX_PIXELS / pixels, rows = 0;
			boxes = zoom.weight ? placeBoxes(tree, zoom, least) : [];
			// A deep stack has many boxes however wide they are.
			while (boxes.length > MAX_BOXES && least < 0.05)
				boxes = placeBoxes(tree, zoom, least *= 1.5);
			elements = boxes.map(({ node, left, width, narrow }, index) => {
				const func = profile.functions[node.func], name = func?.name ?? "all";
				const group = func && !narrow ? scheme(func, node.inlined) : PLAIN;
				const depth = node.depth + (narrow ? 1 : 0);
				const element = make("div", narrow ? "box narrow" : "box",
					narrow || width * pixels < MIN_LABEL_PIXELS ? "" : name);
				element.classList.toggle("inlined", node.inlined);
				element.classList.toggle("above", depth < zoom.depth);
				element.dataset.box = `${index}`;
				element.setAttribute("role", "treeitem");
				element.setAttribute("aria-level", `${depth + 1}`);
				Object.assign(element.style,
					{ left: `${100 * left}%`, width: `${100 * width}%`, top: `${depth * ROW_PIXELS}px` });
				paint(element, group, name);
				legend.set(group.label, { group, width: width + (legend.get(group.label)?.width ?? 0) });
				rows = Math.max(rows, depth + 1);
				return element;
			});
			layer.replaceChildren();
			elements.forEach(element => layer.append(element));
			layer.style.height = `${rows * ROW_PIXELS}px`;
			if (boxes.length)
				putCursor(0);
			const top = zoom.depth * ROW_PIXELS;
			if (top < pane.scrollTop || top > pane.scrollTop + pane.clientHeight * 0.7)
				pane.scrollTop = top - 3 * ROW_PIXELS;
			legend.delete("");
			byId("legend").replaceChildren(...[...legend.values()].sort((a, b) => b.width - a.width)
				.slice(0, MAX_LEGEND).map(({ group }) => {
					const swatch = make("i", "");
					paint(swatch, group);
					return make("span", "", swatch, group.label);
				}));
		},

		/** @type {(matches: Uint8Array | undefined, chosen: number | undefined) => void} */
		mark(matches, chosen) {
			boxes.forEach(({ node, narrow }, index) => {
				const { classList, style } = elements[index];
				const inside = matches && narrow?.reduce((sum, child) => sum + tree.weightWith(child, matches), 0);
				classList.toggle("chosen", !narrow && node.func === chosen);
				classList.toggle("match", Boolean(narrow ? inside : matches?.[node.func]));
				if (narrow && inside)
					style.setProperty("--part", `${100 * inside / weightOf(narrow)}%`);
			});
		},
	};
}

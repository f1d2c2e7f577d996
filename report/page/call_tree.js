// The tree behind the flame graph. A node finds its children when asked, so only what is drawn costs.
/**
 * @typedef {object} TreeNode
 * @property {number} func -1 for the root
 * @property {number} depth
 * @property {number} weight
 * @property {number} samples
 * @property {boolean} inlined in every stack that passes through it
 * @property {Uint32Array} stacks a stretch of its parent's
 * @property {TreeNode} [parent]
 * @property {TreeNode[]} [children] the heaviest first
 */

/**
 * @param {import("./profile.js").Profile} profile
 * @param {import("./query.js").Part} part
 * @param {boolean} inverted
 */
export function callTree({ starts, calls, stackFrames, frames, functions }, part, inverted) {
	const { weights, counts } = part;
	const functionOf = Uint32Array.from(frames, frame => frame.func);
	const isInlined = Uint8Array.from(frames, frame => Number(frame.inlined));
	// By function, while one node's children are found. One more stands for stacks that have ended.
	const ended = functions.length;
	const [weightOf, samplesOf] = [0, 1].map(() => new Float64Array(ended + 1));
	const [sizeOf, inlinedOf, placeOf] = [0, 1, 2].map(() => new Uint32Array(ended + 1));
	const [funcAt, sorted] = [0, 1].map(() => new Uint32Array(part.stacks.length));
	/** @type {TreeNode} */
	const root = {
		func: -1, depth: 0, weight: part.weight, samples: part.samples, inlined: false,
		stacks: new Uint32Array(part.stacks),
	};

	/** Sums the stacks by their function at a depth. Returns those functions.
	 * @type {(stacks: Uint32Array, depth: number) => number[]} */
	function tally(stacks, depth) {
		const found = [];
		for (let i = 0; i < stacks.length; i++) {
			const stack = stacks[i], goesOn = depth < starts[stack + 1] - starts[stack];
			const frame = goesOn ? stackFrames[inverted ? starts[stack + 1] - 1 - depth : starts[stack] + depth] : 0;
			const func = funcAt[i] = goesOn ? functionOf[frame] : ended;
			if (!sizeOf[func]++)
				found.push(func);
			weightOf[func] += weights[stack];
			samplesOf[func] += counts[stack];
			inlinedOf[func] += isInlined[frame];
		}
		return found;
	}

	/** Sorts the stacks that have been tallied into the places of their functions.
	 * @param {Uint32Array} stacks */
	function partition(stacks) {
		for (let i = 0; i < stacks.length; i++)
			sorted[placeOf[funcAt[i]]++] = stacks[i];
		stacks.set(sorted.subarray(0, stacks.length));
	}

	/** @param {TreeNode} parent */
	function childrenOf(parent) {
		if (parent.children)
			return parent.children;
		const { depth, stacks } = parent;
		/** @type {TreeNode[]} */
		const children = [];
		let place = 0;
		for (const func of tally(stacks, depth)) {
			placeOf[func] = place;
			place += sizeOf[func];
			if (func !== ended)
				children.push({
					func, depth: depth + 1, weight: weightOf[func], samples: samplesOf[func], parent,
					inlined: inlinedOf[func] === sizeOf[func], stacks: stacks.subarray(placeOf[func], place),
				});
			weightOf[func] = samplesOf[func] = sizeOf[func] = inlinedOf[func] = 0;
		}
		partition(stacks);
		return parent.children = children.sort((a, b) => b.weight - a.weight || a.func - b.func);
	}

	/** Follows functions from the root, as far as they lead.
	 * @param {number[]} path */
	function find(path) {
		let node = root;
		for (const func of path) {
			const child = childrenOf(node).find(other => other.func === func);
			if (!child)
				break;
			node = child;
		}
		return node;
	}

	/** The weight that has one of these functions in the node or below it.
	 * @type {(node: TreeNode, wanted: Uint8Array) => number} */
	const weightWith = ({ stacks, depth }, wanted) => stacks.reduce((sum, stack) => {
		const end = starts[stack + 1] - (inverted ? depth - 1 : 0);
		for (let at = starts[stack] + (inverted ? 0 : depth - 1); at < end; at++)
			if (wanted[calls[at]])
				return sum + part.weights[stack];
		return sum;
	}, 0);

	return { root, childrenOf, find, weightWith };
}

/** @param {TreeNode} node */
export function pathTo(node) {
	const path = [];
	for (; node.parent; node = node.parent)
		path.push(node.func);
	return path.reverse();
}

// The tree behind the flame graph. A node finds its children when asked, so only what is drawn costs.
/**
 * @typedef {object} TreeNode
 * @property {number} func -1 for the root
 * @property {number} depth
 * @property {number} weight
 * @property {number} samples
 * @property {boolean} inlined in every stack that passes through it
 * @property {number[]} stacks
 * @property {TreeNode} [parent]
 * @property {TreeNode[]} [children] the heaviest first
 */

/**
 * @param {import("./profile.js").Profile} profile
 * @param {import("./query.js").Part} part
 * @param {boolean} inverted
 */
export function callTree({ starts, calls, stackFrames, frames, functions }, part, inverted) {
	/** @type {(TreeNode | undefined)[]} */
	const byFunction = new Array(functions.length).fill(undefined);
	const isInlined = Uint8Array.from(frames, frame => Number(frame.inlined));
	/** @type {TreeNode} */
	const root = {
		func: -1, depth: 0, weight: part.weight, samples: part.samples, inlined: false,
		stacks: part.stacks,
	};

	/** @param {TreeNode} parent */
	function childrenOf(parent) {
		if (parent.children)
			return parent.children;
		const { depth, stacks } = parent, { weights, counts } = part;
		/** @type {TreeNode[]} */
		const children = [];
		for (let i = 0; i < stacks.length; i++) {
			const stack = stacks[i];
			if (depth >= starts[stack + 1] - starts[stack])
				continue;
			const at = inverted ? starts[stack + 1] - 1 - depth : starts[stack] + depth;
			const func = calls[at];
			let child = byFunction[func];
			if (child?.parent !== parent) {
				child = { func, depth: depth + 1, weight: 0, samples: 0, inlined: true, stacks: [], parent };
				children.push(byFunction[func] = child);
			}
			child.weight += weights[stack];
			child.samples += counts[stack];
			child.inlined = child.inlined && isInlined[stackFrames[at]] > 0;
			child.stacks.push(stack);
		}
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

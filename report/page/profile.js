// The profile that report/page/page.c wrote into the page, as flat arrays.
/**
 * @typedef {{ name: string, image: string, kind: string }} Func
 * @typedef {{ func: number, file: string, line: number, inlined: boolean }} Frame
 * @typedef {{ pid: number, tid: number, name: string, process: string }} Thread
 * @typedef {object} Written
 * @property {string} title
 * @property {string} command
 * @property {string} host
 * @property {number} startMs of the run, since 1970; 0 if unknown
 * @property {number} fromNs the part of the run that the profile is of
 * @property {number} toNs
 * @property {number} own the share of a weight that was not stolen by a hypervisor
 * @property {number} sliceNs 0 if the samples have no time
 * @property {string[]} states of a thread, with the kinds of wait; none if there are no waits
 * @property {number[]} waiters by stack, if there are waits: the frames above the one with self time, state
 * @property {string} unit "cpu" or "time", in nanoseconds; else what is counted, in the plural
 * @property {number} period the weight of a sample whose weight is written as -1
 * @property {string[]} notes
 * @property {string[]} paths
 * @property {[string, number, string][]} functions name, image's path, kind
 * @property {[number, number, number, number][]} frames function, source's path, line, inlined
 * @property {number[]} stacks each: frames shared with the one before, frames that follow, those
 * @property {[number, number, string, string][]} threads
 * @property {number[]} sums each: stack, thread, slice, samples, weight
 * @property {[number, number, string][]} source path, line, text; line 0 has what is wrong with the file
 */

/** Stack N is `frames` from `starts[N]` to before `starts[N + 1]`: its process, then root to leaf.
 * @param {number[]} written */
function unpackStacks(written) {
	const starts = [0];
	for (let at = 0; at < written.length; at += 2 + written[at + 1])
		starts.push(starts[starts.length - 1] + written[at] + written[at + 1]);
	const frames = new Uint32Array(starts[starts.length - 1]);
	for (let at = 0, stack = 0; at < written.length; stack++) {
		const shared = written[at++];
		let to = starts[stack];
		for (let i = 0; i < shared; i++)
			frames[to++] = frames[starts[stack - 1] + i];
		for (let left = written[at++]; left; left--)
			frames[to++] = written[at++];
	}
	return { starts: Uint32Array.from(starts), frames };
}

/** @param {Written} written */
function unpackSums({ sums, period }) {
	const count = sums.length / 5;
	const [stack, thread, slice] = [0, 1, 2].map(() => new Uint32Array(count));
	const [samples, weight] = [0, 1].map(() => new Float64Array(count));
	for (let i = 0, at = 0; i < count; i++, at += 5) {
		stack[i] = sums[at];
		thread[i] = sums[at + 1];
		slice[i] = sums[at + 2];
		samples[i] = sums[at + 3];
		weight[i] = sums[at + 4] < 0 ? samples[i] * period : sums[at + 4];
	}
	return { count, stack, thread, slice, samples, weight };
}

/** @param {string} json */
export function readProfile(json) {
	/** @type {Written} */
	const written = JSON.parse(json);
	const { title, command, host, startMs, fromNs, toNs, own, sliceNs, unit, notes, paths } = written;
	/** @type {Func[]} */
	const functions = written.functions.map(([name, path, kind]) =>
		({ name, image: paths[path], kind }));
	/** @type {Frame[]} */
	const frames = written.frames.map(([func, path, line, inlined]) =>
		({ func, file: paths[path], line, inlined: inlined > 0 }));
	/** @type {Thread[]} */
	const threads = written.threads.map(([pid, tid, name, process]) =>
		({ pid, tid, name, process }));
	/** @type {Map<string, Map<number, string>>} */
	const source = new Map();
	for (const [path, line, text] of written.source)
		source.set(paths[path], (source.get(paths[path]) ?? new Map())
			.set(line, text.replace(/\\([t\\])/g, (_, escaped) => escaped === "t" ? "\t" : "\\")));

	const stacks = unpackStacks(written.stacks), sums = unpackSums(written);
	const functionOf = Uint32Array.from(frames, frame => frame.func);
	const calls = new Uint32Array(stacks.frames.length);
	for (let at = 0; at < calls.length; at++)
		calls[at] = functionOf[stacks.frames[at]];
	const [from, to] = sliceNs ? [Math.floor(fromNs / sliceNs), Math.ceil(toNs / sliceNs)] : [0, 0];
	return {
		title, command, host, startMs, sliceNs, unit, notes, functions, frames, threads, source,
		sums, fromNs, own,
		firstSlice: sums.slice.reduce((first, slice) => Math.min(first, slice), from),
		endSlice: sums.slice.reduce((end, slice) => Math.max(end, slice + 1), to),
		weight: sums.weight.reduce((a, b) => a + b, 0),
		stackCount: stacks.starts.length - 1,
		starts: stacks.starts,
		stackFrames: stacks.frames,
		/** Where in `stackFrames` a stack's self time lies: at its leaf, or at the function that waits. */
		selfAt: (/** @type {number} */ stack) => stacks.starts[stack + 1] - 1 - (written.waiters[2 * stack] ?? 0),
		states: written.states,
		stateOf: (/** @type {number} */ stack) => written.waiters[2 * stack + 1],
		/** The function of each of `stackFrames`. */
		calls,
	};
}

/** @typedef {ReturnType<typeof readProfile>} Profile */

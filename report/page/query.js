// Sums over the samples that a view keeps. Recursion counts once in every total.
/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./view.js").View} View
 * @typedef {ReturnType<typeof narrow>} Part
 */

/** For each stack, 1 if it has a function that is 1 in `wanted`.
 * @param {Profile} profile
 * @param {Uint8Array} wanted */
export function stacksWith({ stackCount, starts, calls }, wanted) {
	const has = new Uint8Array(stackCount);
	for (let stack = 0; stack < stackCount; stack++)
		for (let at = starts[stack]; at < starts[stack + 1] && !has[stack]; at++)
			has[stack] = wanted[calls[at]];
	return has;
}

/** @type {(profile: Profile, func: number) => Uint8Array} */
export const stacksThrough = (profile, func) =>
	stacksWith(profile, new Uint8Array(profile.functions.length).fill(1, func, func + 1));

/** For each stack, 1 if the view's filters by function keep it.
 * @param {Profile} profile
 * @param {View} view */
export function keptStacks(profile, view) {
	let kept = new Uint8Array(profile.stackCount).fill(1);
	for (const func of view.only)
		kept = stacksThrough(profile, func).map((has, stack) => has & kept[stack]);
	for (const func of view.without)
		kept = stacksThrough(profile, func).map((has, stack) => ~has & kept[stack]);
	return kept;
}

/** Sums the kept samples by stack and by function.
 * @param {Profile} profile
 * @param {View} view
 * @param {Uint8Array} kept */
export function narrow({ sums, stackCount, starts, calls, functions, threads, selfAt, states, stateOf }, view, kept) {
	const [from = 0, to = Infinity] = view.time;
	const keptThreads = new Uint8Array(threads.length).fill(view.threads.length ? 0 : 1);
	const [weights, counts] = [0, 1].map(() => new Float64Array(stackCount));
	let weight = 0, samples = 0;
	view.threads.forEach(thread => keptThreads[thread] = 1);
	for (let i = 0; i < sums.count; i++) {
		if (sums.slice[i] < from || sums.slice[i] >= to || !keptThreads[sums.thread[i]] ||
		    !kept[sums.stack[i]])
			continue;
		weights[sums.stack[i]] += sums.weight[i];
		counts[sums.stack[i]] += sums.samples[i];
		weight += sums.weight[i];
		samples += sums.samples[i];
	}

	const [self, total, selfSamples] = [0, 1, 2].map(() => new Float64Array(functions.length));
	const selfByState = states.map(() => new Float64Array(functions.length));
	const lastStack = new Int32Array(functions.length).fill(-1);
	/** @type {number[]} */
	const stacks = [];
	for (let stack = 0; stack < stackCount; stack++) {
		if (!counts[stack] && !weights[stack])
			continue;
		const end = starts[stack + 1];
		stacks.push(stack);
		self[calls[selfAt(stack)]] += weights[stack];
		selfSamples[calls[selfAt(stack)]] += counts[stack];
		if (states.length)
			selfByState[stateOf(stack)][calls[selfAt(stack)]] += weights[stack];
		for (let at = starts[stack]; at < end; at++) {
			if (lastStack[calls[at]] !== stack)
				total[calls[at]] += weights[stack];
			lastStack[calls[at]] = stack;
		}
	}
	return { stacks, weights, counts, weight, samples, self, total, selfSamples, selfByState };
}

/** For each function, 1 if its name has the text, or else fits it as a regular expression.
 * @param {Profile} profile
 * @param {string} query */
export function matchFunctions({ functions }, query) {
	const anyCase = query === query.toLowerCase();
	const matches = Uint8Array.from(functions, ({ name }) =>
		Number((anyCase ? name.toLowerCase() : name).includes(query)));
	// In "[unknown]" and "operator()" the brackets are meant as they stand.
	if (matches.includes(1))
		return matches;
	try {
		const pattern = new RegExp(query, anyCase ? "i" : "");
		return Uint8Array.from(functions, ({ name }) => Number(pattern.test(name)));
	} catch {
		return matches;
	}
}

/** The weights of a function's callers and callees, by function, and of its lines.
 * @param {Profile} profile
 * @param {Part} part
 * @param {number} func */
export function neighbours({ starts, calls, stackFrames, frames, selfAt }, part, func) {
	/** @typedef {{ total: number, self: number, lastStack: number }} Tally */
	/** @type {Map<number, Tally>[]} */
	const [callers, callees, lines] = [new Map(), new Map(), new Map()];
	/** @type {(tallies: Map<number, Tally>, key: number, stack: number) => Tally} */
	const count = (tallies, key, stack) => {
		let tally = tallies.get(key);
		if (!tally)
			tallies.set(key, tally = { total: 0, self: 0, lastStack: -1 });
		if (tally.lastStack !== stack)
			tally.total += part.weights[stack];
		tally.lastStack = stack;
		return tally;
	};
	// A line has two frames if its function is inlined in some places only.
	const firstFrame = new Map();
	const lineOf = frames.map((frame, id) => {
		if (frame.func !== func)
			return id;
		const place = `${frame.line} ${frame.file}`;
		return firstFrame.get(place) ?? firstFrame.set(place, id).get(place);
	});
	for (const stack of part.stacks) {
		const start = starts[stack], last = starts[stack + 1] - 1;
		for (let at = start; at <= last; at++) {
			if (calls[at] !== func)
				continue;
			const line = count(lines, lineOf[stackFrames[at]], stack);
			if (at > start + 1)
				count(callers, calls[at - 1], stack);
			if (at < last)
				count(callees, calls[at + 1], stack);
			if (at === selfAt(stack))
				line.self += part.weights[stack];
		}
	}
	return { callers, callees, lines };
}

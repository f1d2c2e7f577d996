// What colours stand for. A scheme puts each frame in a group; the style sheet does the rest.
import { baseName } from "./dom.js";

/**
 * @typedef {{ label: string, hue: number, saturation: number }} Group
 * @typedef {(func: import("./profile.js").Func, inlined: boolean) => Group} Scheme
 */

/** @param {string} text */
function hashOf(text) {
	let hash = 2166136261;
	for (let i = 0; i < text.length; i++)
		hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
	return hash >>> 8;
}

/** @type {Group} */
export const PLAIN = { label: "", hue: 40, saturation: 5 };
/** @type {Record<string, Group>} */
const KINDS = {
	user: { label: "native", hue: 27, saturation: 92 },
	inlined: { label: "inlined", hue: 45, saturation: 88 },
	kernel: { label: "kernel", hue: 208, saturation: 72 },
	jit: { label: "JIT", hue: 115, saturation: 46 },
	"[runnable]": { label: "runnable", hue: 355, saturation: 85 },
	"[blocked]": { label: "blocked", hue: 245, saturation: 55 },
	runtime: { label: "language", hue: 165, saturation: 52 },
};

/** The first is the default.
 * @type {Map<string, Scheme>} */
export const SCHEMES = new Map([
	["kind", ({ kind, name }, inlined) =>
		KINDS[kind === "marker" && name[0] === "[" ? name : inlined && kind === "user" ? "inlined" : kind] ?? PLAIN],
	// The hues stop short of purple, which marks what a search finds.
	["image", /** @type {Scheme} */ (({ image }) => image
		? { label: baseName(image), hue: hashOf(image) % 260, saturation: 62 } : PLAIN)],
]);

export const schemeOf = (/** @type {string} */ name) => SCHEMES.get(name) ?? [...SCHEMES.values()][0];

/** A name gives a shade of its group's colour, the same in every report.
 * @param {HTMLElement | SVGElement} element
 * @param {Group} group */
export function paint({ style }, { hue, saturation }, name = "") {
	style.setProperty("--hue", `${hue}`);
	style.setProperty("--saturation", `${saturation}%`);
	if (name)
		style.setProperty("--shade", `${hashOf(name) % 11 - 5}%`);
}

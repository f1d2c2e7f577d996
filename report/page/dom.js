// Makes elements and spells amounts. Names only ever become text nodes.

export const byId = (/** @type {string} */ id) =>
	/** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
export function make(tag, className, ...children) {
	const element = document.createElement(tag);
	if (className)
		element.className = className;
	element.append(...children);
	return element;
}

/** @type {(label: string, action: () => void) => HTMLElement} */
export function button(label, action) {
	const element = make("button", "", label);
	element.addEventListener("click", action);
	return element;
}

/** The number in `data-KEY` of the event's target or an ancestor; NaN if there is none.
 * @type {(event: Event, key: string) => number} */
export const dataAt = ({ target }, key) =>
	Number(/** @type {Element} */ (target).closest(`[data-${key}]`)?.getAttribute(`data-${key}`) ?? NaN);

/** A share that is not nothing never reads as 0.00%.
 * @type {(part: number, whole: number) => string} */
export function percent(part, whole) {
	const share = whole ? 100 * part / whole : 0;
	return share && share < 0.005 ? "<0.01%" : `${share.toFixed(2)}%`;
}

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(profile: import("./profile.js").Profile, weight: number) => string} */
export function amount({ unit, own }, weight) {
	if (unit !== "cpu" && unit !== "time")
		return unit === "events" ? counted(weight, "event") : `${weight.toLocaleString("en")} ${unit}`;
	return weight < 1e8 ? `${(own * weight / 1e6).toFixed(3)} ms` : `${(own * weight / 1e9).toFixed(3)} s`;
}

export const seconds = (/** @type {number} */ ns) => `${Number((ns / 1e9).toFixed(3))}`;

/** An id of 0 is not known.
 * @param {import("./profile.js").Thread} thread */
export const threadId = ({ tid, pid }) => tid ? `${tid}` : pid ? `pid ${pid}` : "-";

export const baseName = (/** @type {string} */ path) => path.replace(/^.*\/(?=.)/, "");

/** A table's cell with a share, and a bar behind it.
 * @type {(part: number, whole: number) => HTMLElement} */
export function shareCell(part, whole) {
	const cell = make("td", "number", part ? percent(part, whole) : "");
	cell.style.setProperty("--part", `${100 * part / whole}%`);
	return cell;
}

/** @type {(func: import("./profile.js").Func) => HTMLElement[]} */
export const nameCells = ({ name, image }) => [
	Object.assign(make("td", "name", name), { title: name }),
	Object.assign(make("td", "image", baseName(image)), { title: image }),
];

/** @type {(x: number, y: number, lines: string[]) => void} */
export function showTip(x, y, lines) {
	const tip = byId("tip"), { clientWidth, clientHeight } = document.documentElement;
	tip.replaceChildren(...lines.filter(Boolean).map(line => make("div", "", line)));
	tip.hidden = false;
	const { offsetWidth, offsetHeight } = tip;
	tip.style.left = `${Math.max(Math.min(x + 12, clientWidth - offsetWidth - 4), 0)}px`;
	tip.style.top = `${y + 22 + offsetHeight > clientHeight ? y - offsetHeight - 10 : y + 18}px`;
}

export function hideTip() {
	byId("tip").hidden = true;
}

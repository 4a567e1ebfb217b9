// Builds elements. Text only ever becomes text nodes, so no name or result can turn into markup.

const SERIES_COLOURS = 8;
const deviceColours = new Map();

export const byId = (id) => document.getElementById(id);

function fill(element, { style = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.append(...children.flat().filter((child) => child !== null && child !== undefined && child !== false));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Leaves unchanged text alone, so that a selection survives and a screen reader stays quiet. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Gives `parent` one child for each item, and keeps the child, with its focus, while the item stays. */
export function keepChildren(parent, items, keyOf, create, update) {
  const keys = new Set(items.map(keyOf));
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (keys.has(child.dataset.key)) kept.set(child.dataset.key, child);
    else child.remove();
  }
  items.forEach((item, place) => {
    const child = kept.get(keyOf(item)) ?? create(item);
    child.dataset.key = keyOf(item);
    update(child, item);
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
}

export const series = (index) => `var(--series-${index % SERIES_COLOURS})`;

/** A device has one colour all over the page. */
export function colourOf(name) {
  if (!deviceColours.has(name)) deviceColours.set(name, series(deviceColours.size));
  return deviceColours.get(name);
}

/** Fills a legend with the `name` and `colour` of each entry. */
export function showKey(element, entries) {
  element.replaceChildren(...entries.map(({ name, colour }) => html("span", { style: { "--colour": colour } }, name)));
}

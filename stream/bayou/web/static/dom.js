// Building the page. Text always enters as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

/** `element("p.hint", {title: "…", "--tone": "red"}, "text", child)`; the attributes may be left out. */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

export const empty = (message) => element("p.empty", message);

/** Leaves the page alone where nothing changed, so that a selection or a tooltip survives a refresh. */
export function fill(parent, ...children) {
  const nodes = children.filter(Boolean);
  const same =
    nodes.length === parent.children.length && nodes.every((node, i) => node.isEqualNode(parent.children[i]));
  if (!same) parent.replaceChildren(...nodes);
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const chosen = (id) => byId(id).querySelector(":checked").value;
export const theme = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const slots = new Map();

/** A class keeps its colour for as long as it is among those shown. */
export function assignColours(labels) {
  for (const label of slots.keys()) if (!labels.includes(label)) slots.delete(label);
  for (const label of [...labels].sort()) {
    const taken = new Set(slots.values());
    if (!slots.has(label))
      slots.set(
        label,
        labels.findIndex((_, slot) => !taken.has(slot)),
      );
  }
}

const tone = (label) => (slots.has(label) ? `class-${slots.get(label)}` : "baseline");
/** A class's colour for the page, and as a value, for a chart. */
export const colour = (label) => `var(--${tone(label)})`;
export const paint = (label) => theme(tone(label));
export const named = (tag, label) =>
  element(`${tag}.clip.dot`, { title: label, "--tone": colour(label) }, label);

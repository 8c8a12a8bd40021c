// The one door to Plotly.

import { empty, fill, theme } from "./dom.js";

const drawn = new WeakMap();
const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries) if (drawn.has(target) && target.offsetWidth) Plotly.Plots.resize(target);
});

/** Plotly reads tags, entities and `%{…}` in labels, so users' text goes through this first. */
export const literal = (text) => text.replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

/** Plotly shows dates as they are written, so they are written in local time. */
export function localTime(seconds) {
  const offset = new Date(1000 * seconds).getTimezoneOffset();
  return new Date(1000 * (seconds - 60 * offset)).toISOString().slice(0, -1);
}

export const faded = (colour, opacity) =>
  colour +
  Math.round(255 * opacity)
    .toString(16)
    .padStart(2, "0");

export const axis = (more = {}) => ({
  automargin: true,
  fixedrange: true,
  zeroline: false,
  gridcolor: theme("line"),
  linecolor: theme("line"),
  ticklabelstandoff: 5,
  exponentformat: "SI",
  nticks: 6,
  ...more,
});

export function draw(node, traces, layout) {
  const whole = {
    margin: { l: 8, r: 10, t: 10, b: 8 },
    paper_bgcolor: "#0000",
    plot_bgcolor: "#0000",
    font: { family: getComputedStyle(node).fontFamily, size: 11, color: theme("muted") },
    hoverlabel: {
      bgcolor: theme("card"),
      bordercolor: theme("line"),
      font: { color: theme("text"), size: 12 },
    },
    showlegend: false,
    dragmode: false,
    ...layout,
  };
  const picture = JSON.stringify([traces, whole]);
  if (drawn.get(node) === picture) return;
  if (!drawn.has(node)) node.replaceChildren();
  drawn.set(node, picture);
  sizes.observe(node);
  Plotly.react(node, traces, whole, { displayModeBar: false });
}

export function clear(node, message) {
  if (drawn.delete(node)) Plotly.purge(node);
  sizes.unobserve(node);
  fill(node, empty(message));
}

// Each feature's posterior per class, a page at a time, the most telling first.

import { ask } from "./api.js";
import { axis, clear, draw, faded, literal } from "./charts.js";
import { byId, element, empty, fill, named, paint, setText, theme } from "./dom.js";
import { count, percent, precise, shorten } from "./format.js";

let page = 0;
let shown = null;
let asked = 0;

export function watchFeatures(onFailure) {
  const turn = (to) => {
    page = to;
    refreshFeatures().catch(onFailure);
  };
  byId("search").addEventListener("input", () => turn(0));
  byId("previous").addEventListener("click", () => turn(page - 1));
  byId("next").addEventListener("click", () => turn(page + 1));
}

/** Returns the version that was drawn, which on a large model may be a little behind. */
export async function refreshFeatures() {
  const ticket = ++asked;
  const answer = await ask(
    `dashboard/features?${new URLSearchParams({ page: Math.max(0, page), search: byId("search").value })}`,
  );
  if (ticket === asked) showFeatures({ ...answer, features: steadied(answer.features) });
  return answer.version;
}

/** Features of nearly equal worth would otherwise swap places at every refresh. */
function steadied(features) {
  const place = ({ name, kind }) =>
    shown?.features.findIndex((each) => each.name === name && each.kind === kind) ?? -1;
  const nearlyRight = (each) => Math.abs(each.bits - features[place(each)]?.bits) <= 0.1 * each.bits;
  return features.every(nearlyRight) ? features.toSorted((a, b) => place(a) - place(b)) : features;
}

export function showClassLegend(status) {
  const labels = [...(status?.classes ?? [])].sort();
  const more = (status?.class_count ?? 0) - labels.length;
  fill(
    byId("class-legend"),
    ...labels.map((label) => named("li", label)),
    more && element("li.more", `and ${count(more)} rarer classes`),
  );
}

export function showFeatures(answer = shown) {
  shown = answer;
  const { features = [], pages = 1 } = answer ?? {};
  page = answer?.page ?? 0;
  setText(byId("page"), `${page + 1} of ${count(pages)}`);
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pages - 1;
  const grid = byId("features");
  const cards = [...grid.querySelectorAll(".feature")];
  for (const card of cards.splice(features.length)) {
    clear(card.lastChild, "");
    card.remove();
  }
  if (!features.length)
    return fill(
      grid,
      empty(byId("search").value ? "No feature has that in its name." : "No feature has been learned yet."),
    );
  grid.querySelector(":scope > .empty")?.remove();
  while (cards.length < features.length) {
    cards.push(
      grid.appendChild(
        element("section.card.feature", element("header"), element("p.hint"), element("div.chart")),
      ),
    );
  }
  features.forEach((feature, place) => showFeature(cards[place], feature));
}

function showFeature(card, feature) {
  const [header, meaning, chart] = card.children;
  const worth = element(
    "span.tag",
    { title: "What it tells of the class, by itself" },
    `${feature.kind} · ${feature.bits.toFixed(2)} bits`,
  );
  fill(header, element("h3.clip", { title: feature.name }, feature.name), worth);
  if (meaning.textContent !== feature.meaning) clear(chart, ""); // or the margins of another kind of chart would stay
  setText(meaning, feature.meaning);
  if (feature.note) clear(chart, feature.note);
  else if (feature.curves) drawCurves(chart, feature);
  else drawShares(chart, feature);
}

/** Densities above, and under them each class's interval on a line of its own. */
function drawCurves(chart, { curves, range }) {
  const traces = byLabel(curves).flatMap(({ label, x, y, mean, interval, nonzero }, row) => {
    const [low, middle, high] = [interval[0], mean, interval[1]].map((value) =>
      value == null ? "?" : precise(value, interval[1] - interval[0]),
    );
    const zeros = nonzero == null ? [] : [`0 in ${percent(1 - nonzero)} of events`];
    const hovertemplate = hover(label, `${middle} (${low} to ${high})`, ...zeros);
    const line = { color: paint(label), width: 1.75 };
    return [
      { x, y, mode: "lines", line, fill: "tozeroy", fillcolor: faded(paint(label), 0.11), hovertemplate },
      { ...intervals([[mean, ...interval]], label, [row]), yaxis: "y2", hovertemplate },
    ];
  });
  const strip = Math.min(0.3, 0.06 + 0.03 * curves.length);
  draw(chart, traces, {
    xaxis: axis({ anchor: "y2", showline: true, range }),
    yaxis: axis({ domain: [strip, 1], visible: false, range: [0, ceiling(curves)] }),
    yaxis2: axis({ domain: [0, strip], visible: false, range: [curves.length, -1.2] }),
    margin: { l: 14, r: 14, t: 10, b: 8 },
  });
}

/** A spike is cut off at the top, where it would flatten every other class. */
function ceiling(curves) {
  const peaks = curves.map(({ y }) => Math.max(...y)).sort((a, b) => a - b);
  return 1.05 * Math.min(peaks.at(-1), 8 * peaks[Math.floor((peaks.length - 1) / 2)]) || 1;
}

function drawShares(chart, { values, shares }) {
  const traces = byLabel(shares).map(({ label, estimates }, place) => {
    const shift = (Math.min(0.7, 0.2 * shares.length) * (place - (shares.length - 1) / 2)) / shares.length;
    const tell = ([mean, low, high], row) =>
      hover(label, `${shorten(values[row], 40)}: ${percent(mean)} (${percent(low)} to ${percent(high)})`);
    return {
      ...intervals(
        estimates,
        label,
        values.map((_, row) => row + shift),
      ),
      hovertemplate: estimates.map(tell),
    };
  });
  const ticks = {
    tickvals: values.map((_, row) => row),
    ticktext: values.map((value) => literal(shorten(value, 18))),
  };
  const stripes = values.map((_, row) => ({
    type: "rect",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: row - 0.42,
    y1: row + 0.42,
    fillcolor: theme("well"),
    line: { width: 0 },
    layer: "below",
  }));
  draw(chart, traces, {
    xaxis: axis({ rangemode: "tozero", tickformat: "~%", nticks: 5 }),
    yaxis: axis({
      ...ticks,
      range: [values.length - 0.5, -0.5],
      tickfont: { color: theme("text") },
      showgrid: false,
    }),
    shapes: stripes,
  });
}

const byLabel = (items) => [...items].sort((a, b) => (a.label < b.label ? -1 : 1));
const hover = (label, ...lines) =>
  `${[shorten(label, 40), ...lines].map(literal).join("<br>")}<extra></extra>`;

/** Each estimate is a mean and the two ends of its interval. */
function intervals(estimates, label, rows) {
  const array = estimates.map(([mean, , high]) => high - mean);
  const arrayminus = estimates.map(([mean, low]) => mean - low);
  return {
    x: estimates.map(([mean]) => mean),
    y: rows,
    mode: "markers",
    cliponaxis: false,
    marker: { color: paint(label), size: 6 },
    error_x: { array, arrayminus, color: paint(label), thickness: 2, width: 0 },
  };
}

// The reliability diagram, the confusion matrix and the table of classes.

import { axis, clear, draw, faded } from "./charts.js";
import { byId, chosen, colour, element, empty, fill, named, theme } from "./dom.js";
import { count, decimal, percent } from "./format.js";

const UNTESTED = "No prediction has met its label yet.";

export function showQuality(status) {
  const measured = status?.[chosen("window")];
  if (!measured) {
    clear(byId("reliability"), UNTESTED);
    for (const id of ["confusion", "classes"]) fill(byId(id), empty(UNTESTED));
    return;
  }
  showReliability(measured.calibration);
  showConfusion(measured);
  showClasses(measured);
}

function showReliability(bins) {
  const most = Math.max(...bins.map((bin) => bin.events));
  const diagonal = {
    x: [0, 1],
    y: [0, 1],
    mode: "lines",
    hoverinfo: "skip",
    line: { color: theme("baseline"), width: 1.5, dash: "4px,4px" },
  };
  const curve = {
    x: bins.map((bin) => bin.confidence),
    y: bins.map((bin) => bin.accuracy),
    customdata: bins.map((bin) => bin.events),
    mode: "lines+markers",
    cliponaxis: false,
    line: { color: faded(theme("accent"), 0.5), width: 2 },
    marker: {
      color: theme("accent"),
      opacity: 1,
      size: bins.map((bin) => 6 + 12 * Math.sqrt(bin.events / most)),
      line: { color: theme("card"), width: 1.5 },
    },
    hovertemplate: "%{x:.0%} sure, %{y:.0%} right<br>%{customdata:,.0f} events<extra></extra>",
  };
  const scale = (text) =>
    axis({
      range: [0, 1.03],
      tickformat: ".0%",
      dtick: 0.25,
      title: { text, standoff: 6, font: { size: 11 } },
    });
  draw(byId("reliability"), [diagonal, curve], { xaxis: scale("Confidence"), yaxis: scale("Accuracy") });
}

function showConfusion(measured) {
  const { classes, confusion } = measured;
  if (!confusion) return fill(byId("confusion"), empty("The matrix is not kept for this many classes."));
  const heading = ({ label }) =>
    classes.length > 3
      ? element("th.dot", { title: label, "aria-label": label, "--tone": colour(label) })
      : element("th.clip", { title: label }, label);
  const rows = classes.map((truth, row) =>
    element(
      "tr",
      named("th", truth.label),
      ...classes.map((guess, column) => cell(truth, guess, confusion[row][column])),
    ),
  );
  const head = element("thead", element("tr", element("th"), ...classes.map(heading)));
  fill(
    byId("confusion"),
    element(classes.length > 8 ? "table.matrix.dense" : "table.matrix", head, element("tbody", ...rows)),
    omitted(measured),
  );
}

function cell(truth, guess, events) {
  const share = truth.support ? events / truth.support : 0;
  const selector = `td${truth === guess ? ".right" : ""}${share > 0.7 ? ".strong" : ""}`;
  const title = `${truth.label}, predicted as ${guess.label}: ${count(events)} events`;
  return element(
    selector,
    { title, "--share": share.toFixed(2) },
    share >= 0.005 && (100 * share).toFixed(0),
  );
}

function showClasses(measured) {
  const whole = table(
    [`${count(measured.events)} events`, "Model", "Baseline"],
    [
      [element("th", "Accuracy"), percent(measured.accuracy), percent(measured.baseline_accuracy)],
      [element("th", "Log loss"), decimal(measured.log_loss), decimal(measured.baseline_log_loss)],
    ],
  );
  const rows = measured.classes.map(({ label, share, precision, recall }) => [
    named("th", label),
    ...[share, precision, recall].map(percent),
  ]);
  fill(byId("classes"), whole, table(["Class", "Share", "Precision", "Recall"], rows), omitted(measured));
}

function table(titles, rows) {
  const head = element("tr", ...titles.map((title) => element("th", title)));
  const body = rows.map(([name, ...figures]) =>
    element("tr", name, ...figures.map((figure) => element("td", figure))),
  );
  return element("table", element("thead", head), element("tbody", ...body));
}

function omitted({ classes, class_count: all }) {
  return (
    all > classes.length && element("p.hint", `The ${classes.length} commonest of ${count(all)} classes.`)
  );
}

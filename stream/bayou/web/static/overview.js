// The tiles, the two charts over time, the rejects, and what to do when there is nothing to show.

import { axis, clear, draw, faded, localTime } from "./charts.js";
import { byId, chosen, element, empty, fill, setText, theme } from "./dom.js";
import { ago, clock, count, decimal, percent, rate } from "./format.js";

export function showOverview(live) {
  showWelcome(live);
  showTiles(live);
  showHistory(live.history);
  showTraffic(live.traffic);
  showRejects(live);
}

function showWelcome({ status, model, topic }) {
  byId("welcome").hidden = Boolean(status?.events);
  const example = `curl ${new URL("learn", location.href)} --json '{"features": {"amount": 950}, "label": "fraud"}'`;
  const unlabelled = `${count(status?.unlabelled)} events have no label so far. Is the label field the right one?`;
  const [title, text, command] = status
    ? ["Nothing has been learned yet", status.unlabelled ? unlabelled : "Send it a labelled event.", example]
    : [
        "There is no model yet",
        "Start a learner, or run this server with --learn.",
        `bayou learn --topic ${topic} --model ${model}`,
      ];
  setText(byId("welcome-title"), title);
  setText(byId("welcome-text"), text);
  setText(byId("welcome-command"), command);
}

function showTiles(live) {
  const { status, lag } = live;
  const recent = status?.recent;
  const baseline = (text) => (recent ? `baseline ${text}` : "nothing tested yet");
  const behind = lag == null ? "lag unknown" : lag ? `lag ${count(lag)}` : "caught up";
  const pending = status?.pending
    ? `${count(status.pending)} awaiting a label`
    : `${count(status?.unlabelled)} unlabelled`;
  fill(
    byId("tiles"),
    tile("Events learned", count(status?.events), status ? `updated ${ago(status.age)}` : "no model"),
    tile(
      "Recent accuracy",
      percent(recent?.accuracy),
      baseline(percent(recent?.baseline_accuracy)),
      recent?.accuracy < recent?.baseline_accuracy,
    ),
    tile(
      "Recent log loss",
      decimal(recent?.log_loss),
      baseline(decimal(recent?.baseline_log_loss)),
      recent?.log_loss > recent?.baseline_log_loss,
    ),
    tile("Calibration error", percent(recent?.calibration_error), "0% is perfect"),
    tile("Records a second", rate(status && lag != null ? live.rate : null), behind),
    tile("Rejected", count(status?.rejected), status ? pending : "no model", status?.rejected > 0),
  );
}

function tile(title, value, note, worrying) {
  const selector = worrying ? "div.card.tile.warn" : "div.card.tile";
  return element(
    selector,
    element("span.hint", title),
    element("strong.clip", value),
    element("span.hint", note),
  );
}

const timeAxis = (more) =>
  axis({
    type: "date",
    showgrid: false,
    showline: true,
    tickformatstops: TICKS,
    hoverformat: "%H:%M:%S",
    ...more,
  });
const TICKS = [
  { dtickrange: [null, 999], value: "%H:%M:%S.%1f" },
  { dtickrange: [999, 59_999], value: "%H:%M:%S" },
  { dtickrange: [59_999, 86_399_999], value: "%H:%M" },
  { dtickrange: [86_399_999, null], value: "%b %e" },
];

function series(name, rows, column, colour, more) {
  const [x, y] = [rows.map((row) => localTime(row[0])), rows.map((row) => row[column])];
  return {
    name,
    x,
    y,
    mode: "lines",
    line: { color: colour, width: 2 },
    fillcolor: faded(colour, 0.1),
    ...more,
  };
}

function showHistory(history) {
  if (history.length < 2) {
    const message = history.length
      ? "The curve starts with the next labelled events."
      : "No prediction has met its label yet.";
    return clear(byId("history"), message);
  }
  const accuracy = chosen("measure") === "accuracy";
  const column = accuracy ? 1 : 3;
  const dashed = { line: { color: theme("baseline"), width: 1.5, dash: "4px,4px" } };
  const traces = [
    series("Model", history, column, theme("accent"), { fill: "tozeroy" }),
    series("Baseline", history, column + 1, theme("baseline"), dashed),
  ];
  const scale = accuracy
    ? { range: [0, 1.02], tickformat: ".0%", hoverformat: ".1%" }
    : { rangemode: "tozero", hoverformat: ".3f" };
  draw(byId("history"), traces, {
    xaxis: timeAxis({ nticks: Math.floor(byId("history").offsetWidth / 100) }),
    yaxis: axis(scale),
    hovermode: "x unified",
  });
}

function showTraffic(traffic) {
  if (traffic.length < 2) return clear(byId("traffic"), "Measuring…");
  const upTo = (column) => [0, 1.1 * Math.max(4, ...traffic.map((row) => row[column]))];
  const traces = [
    series("Rate", traffic, 1, theme("accent"), { fill: "tozeroy" }),
    series("Lag", traffic, 2, theme("warn"), { fill: "tozeroy", yaxis: "y2" }),
  ];
  draw(byId("traffic"), traces, {
    xaxis: timeAxis({ anchor: "y2", nticks: 3 }),
    yaxis: axis({ domain: [0.45, 1], range: upTo(1), nticks: 4 }),
    yaxis2: axis({ domain: [0, 0.35], range: upTo(2), nticks: 3 }),
    hovermode: "x unified",
    hoversubplots: "axis",
  });
}

function showRejects({ rejects, status }) {
  const items = rejects.map(({ field, cause, value, where, time }) =>
    element(
      "div.reject",
      element("p", field && element("strong", `${field}: `), cause),
      element("code.clip", { title: value }, value || "(empty)"),
      element("p.hint", `${clock(time)} · ${where}`),
    ),
  );
  const none = status?.rejected
    ? "The rejects topic shows none of them at present."
    : "No record has been rejected.";
  fill(byId("rejects"), ...(items.length ? items : [empty(status ? none : "There is no model yet.")]));
}

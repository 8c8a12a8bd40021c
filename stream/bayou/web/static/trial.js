// The form that scores an event, and the evidence for its answer.

import { ask } from "./api.js";
import { byId, chosen, colour, element, empty, fill } from "./dom.js";
import { count, probability, shorten } from "./format.js";

const CLASSES = 5;
const REASONS = 10;
const WORDS = ["categorical", "text"];
const inputs = new Map();
let fields = [];

export function watchTrial() {
  fill(byId("verdict"), empty("The probabilities and each feature's evidence will show here."));
  showFields([], 0);
  byId("trial").addEventListener("submit", (event) => {
    event.preventDefault();
    score();
  });
  byId("typical").addEventListener("change", ({ target }) => {
    for (const { path, typical } of fields)
      inputs.get(path).value = Object.hasOwn(typical, target.value) ? typical[target.value] : "";
    byId("json").value = fieldsAsJson();
    target.selectedIndex = 0;
    score();
  });
  byId("entry").addEventListener("change", () => {
    const asJson = chosen("entry") === "json";
    if (asJson) byId("json").value = fieldsAsJson();
    byId("json").hidden = !asJson;
    byId("fields").hidden = asJson;
  });
}

/** Returns the version that was shown. The form holds still while it is in use. */
export async function refreshTrial() {
  const answer = await ask("dashboard/form");
  if (!byId("trial").contains(document.activeElement)) showFields(answer.fields, answer.features);
  return answer.version;
}

function showFields(latest, features) {
  const typed = fields.filter(
    ({ path }) => inputs.get(path).value && !latest.some((field) => field.path === path),
  );
  fields = [...latest, ...typed].sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const labels = fields.map(({ name, path }) => {
    const input = inputs.get(path) ?? element("input", { autocomplete: "off", name: path });
    inputs.set(path, input);
    return input.parentNode ?? element("label", element("span.clip", { title: name }, name), input);
  });
  const some = features > latest.length && `The most telling of ${count(features)} features. JSON takes any.`;
  const note = fields.length ? some : "There are no features yet. JSON takes any event.";
  fill(byId("fields"), ...labels, note && element("p.hint", note));
  const classes = [...new Set(fields.flatMap(({ typical }) => Object.keys(typical)))].sort();
  const options = classes.map((label) => element("option", { value: label }, shorten(label, 40)));
  fill(byId("typical"), element("option", { hidden: "" }, "Fill in as a typical…"), ...options);
  byId("typical").disabled = !classes.length;
}

function fieldsAsJson() {
  const entries = fields.map(({ path, kind }) => {
    const text = inputs.get(path).value.trim();
    const isNumber = !WORDS.includes(kind) && String(Number(text)) === text && Number.isFinite(Number(text));
    return [path, isNumber ? Number(text) : text];
  });
  return JSON.stringify(Object.fromEntries(entries.filter(([, value]) => value !== "")), null, 2);
}

async function score() {
  const event = chosen("entry") === "json" ? byId("json").value : fieldsAsJson();
  try {
    JSON.parse(event); // only to check it: the text itself is sent, so that long integers keep their digits
    showVerdict(await ask("predict?explain=true", { body: `{"features": ${event}}` }));
  } catch (error) {
    fill(byId("verdict"), element("p.error", error.message));
  }
}

function showVerdict({ label, probabilities, reasons }) {
  if (label === null)
    return fill(byId("verdict"), empty("The model has learned nothing yet, so it has no answer."));
  const likeliest = Object.entries(probabilities)
    .sort((a, b) => b[1] - a[1])
    .slice(0, CLASSES);
  const [pro, con] = [likeliest[0][0], likeliest[1]?.[0]];
  fill(
    byId("verdict"),
    element("h3", `Predicted: ${shorten(pro, 60)}`),
    ...likeliest.map(([name, share]) => bar(name, 0, share, colour(name), probability(share))),
    ...(con === undefined
      ? []
      : evidence(
          reasons,
          pro,
          Object.hasOwn(probabilities, reasons.against) ? String(reasons.against) : con,
        )),
  );
}

/** The shares add up to the log odds. One that rules a class out is null. */
function evidence({ features, prior }, pro, con) {
  const ranked = Object.entries(features)
    .map(([name, share]) => [name, share ?? Infinity])
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const rest = ranked.splice(REASONS);
  if (rest.length)
    ranked.push([`${count(rest.length)} more features`, rest.reduce((sum, [, share]) => sum + share, 0)]);
  ranked.push(["class prior", prior ?? Infinity]);
  const widest = Math.max(1e-9, ...ranked.map(([, share]) => Math.abs(share)).filter(Number.isFinite));
  const bars = ranked.map(([name, share]) => {
    const length = Math.min(1, Math.abs(share) / widest) / 2;
    const figure = Number.isFinite(share)
      ? `${share < 0 ? "−" : "+"}${Math.abs(share).toFixed(2)}`
      : "decisive";
    return bar(name, share < 0 ? 0.5 - length : 0.5, length, colour(share < 0 ? con : pro), figure);
  });
  return [
    element("h3", "Evidence"),
    element("p.hint", `Log odds of ${shorten(pro, 30)} (right) against ${shorten(con, 30)} (left).`),
    ...bars,
  ];
}

function bar(name, start, length, tone, figure) {
  const track = element("span.track", { "--start": start, "--length": length, "--tone": tone });
  return element("div.bar", element("span.clip", { title: name }, name), track, element("span", figure));
}

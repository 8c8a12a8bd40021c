// Keeps the page in step with the server, and says so when it is not.

import { Failure, ask, hasToken, setToken } from "./api.js";
import { assignColours, byId, setText } from "./dom.js";
import { refreshFeatures, showClassLegend, showFeatures, watchFeatures } from "./features.js";
import { clock } from "./format.js";
import { showOverview } from "./overview.js";
import { showQuality } from "./quality.js";
import { refreshTrial, watchTrial } from "./trial.js";

const LIVE_MS = 250;
const RETRY_MS = 1000;
const PATIENCE_MS = 4000;
const STALLED_SECONDS = 10;

let live = null;
let heard = 0;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function setState(state, title, banner = "") {
  document.body.dataset.state = state;
  setText(byId("state"), title);
  setText(byId("banner"), banner);
  byId("banner").hidden = !banner;
  byId("unlock").hidden = state !== "locked";
  byId("board").hidden = state === "locked" || !live;
}

function showState({ problem, status, traffic }) {
  const lately = traffic.slice(-STALLED_SECONDS);
  const stalled = lately.length === STALLED_SECONDS && lately.every(([, rate, lag]) => !rate && lag);
  if (problem)
    setState(
      "stale",
      "Not updating",
      `${status ? "The last model is still served, but it" : "The model"} is not being updated: ${problem}`,
    );
  else if (!status) setState("empty", "No model");
  else if (stalled)
    setState(
      "stale",
      "Not learning",
      `Records have been waiting for ${STALLED_SECONDS} seconds or more, and the model has not moved. Is a learner running?`,
    );
  else setState("live", "Live");
}

function render() {
  if (!live) return;
  const { model, topic, log, status } = live;
  document.title = `${model} · Bayou`;
  setText(byId("model"), model);
  setText(
    byId("source"),
    [status && `${status.type}, version ${status.version}`, `topic ${topic}`, log]
      .filter(Boolean)
      .join(" · "),
  );
  assignColours(status?.classes ?? []);
  showOverview(live);
  showQuality(status);
  showClassLegend(status);
  if (!status) showFeatures(null);
}

async function unlock() {
  setState("locked", "Locked");
  byId("wrong-token").hidden = !hasToken();
  byId("token").focus();
  await new Promise((resolve) => byId("unlock").addEventListener("submit", resolve, { once: true }));
  setToken(byId("token").value);
  byId("token").value = "";
}

async function recover(error) {
  if (error.status === 401) return unlock();
  const cause = error.status ? `The server refuses: ${error.message}.` : `${error.message}.`;
  const since = live ? ` What you see is from ${clock(heard)}.` : "";
  setState("disconnected", "Disconnected", `${cause}${since} Trying again…`);
  await sleep(RETRY_MS);
}

async function followLive() {
  for (; ; await sleep(LIVE_MS)) {
    if (document.hidden && live) continue;
    try {
      live = await ask("dashboard/live", { patience: PATIENCE_MS });
    } catch (error) {
      await recover(error);
      continue;
    }
    heard = Date.now() / 1000;
    showState(live);
    render();
  }
}

/** Refreshes a part whenever the model has moved, and rests for longer the more that took. */
async function followModel(refresh, rest) {
  for (let version = null; ; await sleep(100)) {
    if (
      !live?.status ||
      version === live.status.version ||
      !["live", "stale"].includes(document.body.dataset.state)
    )
      continue;
    const began = performance.now();
    version = await refresh().catch(ignore);
    await sleep(rest + 2 * (performance.now() - began));
  }
}

/** A failure to reach the server is for `followLive` to report. */
function ignore(error) {
  if (!(error instanceof Failure)) console.error(error);
}

byId("unlock").addEventListener("submit", (event) => event.preventDefault());
for (const id of ["measure", "window"]) byId(id).addEventListener("change", render);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  render();
  showFeatures();
});
watchFeatures(ignore);
watchTrial();
followLive();
followModel(refreshFeatures, 100);
followModel(refreshTrial, 2000);

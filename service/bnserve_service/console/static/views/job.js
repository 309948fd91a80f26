// A training job: its progress, and then its result.

import { addressOf } from "../address.js";
import { get, modelPath, post } from "../api.js";
import { fill, h } from "../dom.js";
import { words } from "../format.js";
import { difference, metricColumns, SIZES } from "../metrics.js";
import { remember } from "../model-picker.js";
import { replayResult } from "../monitor/replay.js";
import { reportPanels } from "../report/panels.js";
import { settingsPanel } from "../report/settings.js";
import { actionForm, badge, mlflowLink, panel, problem, table, warnings } from "../widgets.js";

const POLL_MILLISECONDS = 400;
const NOT_FOUND = 404;

export async function show(page, { subject }) {
  const path = `v1/jobs/${encodeURIComponent(subject)}`;
  let job = await get(path);
  const [stage, bar, trouble] = [
    h("p", { role: "status" }),
    h("progress", { "aria-label": "Progress" }),
    h("div", {}),
  ];
  const cancel = actionForm(
    "Cancelling…",
    async () => void (await post(`${path}/cancel`)),
    h("button", {}, "Cancel"),
  );
  fill(page, h("h1", {}, titleOf(job)), h("section", { class: "panel stack" }, stage, bar, cancel, trouble));

  while (page.isConnected && ["queued", "running"].includes(job.status)) {
    const text = job.status === "queued" ? "Waiting for a worker…" : `${words(job.stage)}…`;
    if (stage.textContent !== text) stage.textContent = text;
    bar.value = job.progress;
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    try {
      job = await get(path);
      fill(trouble);
    } catch (error) {
      if (error.status < 500) throw error;
      fill(trouble, problem(error)); // the job outlives a restart of the server
    }
  }
  fill(page, job.status === "succeeded" ? await result(job) : ending(job));
}

function titleOf(job) {
  return job.learner === "replay" ? `Replaying the log of ${job.model}` : `Training ${job.model}`;
}

function ending(job) {
  return [
    h("h1", {}, titleOf(job), " ", badge(job.status, job.status)),
    job.error && problem(new Error(job.error)),
    h("p", {}, h("a", { href: "#/train" }, "Back to the form")),
  ];
}

async function result(job) {
  if (job.replay) return replayResult(job);
  const ref = `${job.model}:${job.version}`;
  // The job tells what happened then. Only the registry knows what holds now.
  const [version, model] = await Promise.all(
    [modelPath(job.model, `versions/${job.version}`), modelPath(ref)].map((path) =>
      get(path).catch((error) => error),
    ),
  );
  const isThere = version.status !== NOT_FOUND;
  const link = (section, subject, text, style = "") =>
    isThere && h("a", { class: `button ${style}`, href: addressOf(section, subject) }, text);
  if (isThere) remember(ref);
  return [
    h(
      "header",
      { class: "spread" },
      h("h1", {}, `${job.model}, version ${job.version} `, badge(job.learner)),
      h(
        "div",
        { class: "row" },
        isThere && mlflowLink(job.mlflow_url, "The run in MLflow"),
        link("models", job.model, "Versions"),
        model.target && link("score", ref, "Score a file"),
        link("explore", ref, "Explore this model", "primary"),
      ),
    ),
    standing(job.promotion, version),
    warnings(job.warnings),
    settingsPanel(model),
    job.evaluation !== "none" && reportPanels(job, `Measured by ${job.evaluation}.`, ref),
    job.leaderboard.length > 1 && leaderboard(job.leaderboard),
  ];
}

/** `version` is the registry's record, or the error that asking for it gave. */
function standing({ promoted, reason }, version) {
  if (version.status === NOT_FOUND) return warnings(["This version has since been deleted."]);
  if (version instanceof Error) return problem(version);
  const isChampion = version.aliases.includes("champion");
  const unmoved = isChampion
    ? `This version is the champion. ${reason}`
    : `The champion stays. ${reason} You can promote this version under “Versions”.`;
  const moved = isChampion
    ? "This version was made the champion later."
    : "This version is no longer the champion.";
  return h(
    "p",
    { class: `notice ${isChampion ? "done" : "plain"}` },
    isChampion === promoted ? unmoved : moved,
  );
}

/** A candidate that was dropped ran fewer folds, so only its differences from the chosen one compare. */
function leaderboard(candidates) {
  const about = ({ learner, status, note }) => [
    h("strong", {}, learner),
    " ",
    status !== "finished" && badge(status, status),
    status !== "dropped" && note && h("small", { class: "reason wraps" }, note),
  ];
  const compared = (column) => ({
    ...column,
    cell: (one) =>
      one.status === "chosen" || SIZES.includes(column.name)
        ? column.cell(one)
        : difference(one.metrics, column.name),
  });
  const columns = [
    { title: "Learner", cell: about },
    { title: "Folds", isNumber: true, cell: ({ metrics }) => metrics.folds ?? "–" },
    ...metricColumns(candidates, (one) => one.metrics).map(compared),
  ];
  const text =
    "Each other learner has its difference from the chosen one, on the folds that both ran. " +
    "One that is a little ahead is passed over if that may be luck, or if it is behind when cells are missing.";
  return panel("Leaderboard", h("p", { class: "muted" }, text), table("Leaderboard", columns, candidates));
}

// A training job: its progress, and then its result.

import { addressOf } from "../address.js";
import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { words } from "../format.js";
import { metricColumns } from "../metrics.js";
import { reportPanels } from "../report/panels.js";
import { replayResult } from "../monitor/replay.js";
import { actionForm, badge, mlflowLink, panel, problem, table, warnings } from "../widgets.js";

const POLL_MILLISECONDS = 400;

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
  fill(
    page,
    h("h1", {}, titleOf(job)),
    h("section", { class: "panel stack" }, stage, bar, cancel, trouble),
  );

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
  fill(page, job.status === "succeeded" ? result(job) : ending(job));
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

function result(job) {
  if (job.replay) return replayResult(job);
  const ref = `${job.model}:${job.version}`;
  const standing = job.promotion.promoted ? "This version is the champion." : "The champion stays.";
  return [
    h(
      "header",
      { class: "spread" },
      h("h1", {}, `${job.model}, version ${job.version} `, badge(job.learner)),
      h(
        "div",
        { class: "row" },
        mlflowLink(job.mlflow_url, "The run in MLflow"),
        h("a", { class: "button", href: addressOf("models", job.model) }, "Versions"),
        h("a", { class: "button primary", href: addressOf("explore", ref) }, "Explore this model"),
      ),
    ),
    h("p", { class: "notice done" }, `${standing} ${job.promotion.reason}`),
    warnings(job.warnings),
    job.evaluation !== "none" && reportPanels(job, `Measured by ${job.evaluation}.`, ref),
    job.leaderboard.length > 0 && panel("Leaderboard", leaderboard(job.leaderboard)),
  ];
}

function leaderboard(candidates) {
  const standing = ({ status, note }) => [
    status !== "finished" && badge(status, status),
    note && h("small", { class: "reason" }, note),
  ];
  const columns = [
    { title: "Learner", cell: (one) => [h("strong", {}, one.learner), " ", standing(one)] },
    ...metricColumns(candidates, (one) => one.metrics),
  ];
  return table("Leaderboard", columns, candidates);
}

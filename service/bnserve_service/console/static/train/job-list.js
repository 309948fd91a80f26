// The jobs, kept up to date while they show: all that are under way, and then the newest others.

import { addressOf } from "../address.js";
import { get } from "../api.js";
import { fill, h, keepingFocus } from "../dom.js";
import { moment } from "../format.js";
import { badge, panel, table } from "../widgets.js";

const [PAGE, MOST] = [10, 1000];
const POLL_MILLISECONDS = 2000;

export async function jobList() {
  const element = h("div", {});
  let [limit, shown] = [PAGE];
  const refresh = async () => {
    // In the order that a job goes through them, so that none slips between two requests.
    const lists = [];
    for (const query of [{ status: "queued", limit: MOST }, { status: "running", limit: MOST }, { limit }])
      lists.push(await get("v1/jobs", query));
    const jobs = [...new Map(lists.flatMap(({ items }) => items).map((job) => [job.id, job])).values()];
    const hasMore = lists.at(-1).next_page && limit < MOST;
    const look = JSON.stringify([jobs.map((job) => [job.id, job.status, progressOf(job)]), hasMore]);
    if (look === shown) return;
    shown = look;
    const more =
      hasMore && h("button", { "aria-label": "Show older jobs", onclick: showOlder }, "Show older jobs");
    keepingFocus(element, () => fill(element, jobs.length > 0 && panel("Jobs", jobTable(jobs), more)));
  };
  const showOlder = () => {
    limit = Math.min(limit * 4, MOST);
    refresh();
  };
  const follow = async () => {
    if (!element.isConnected) return;
    try {
      if (!document.hidden) await refresh();
    } catch (error) {
      if (error.status < 500) return; // the list outlives a restart of the server, but not its key
    }
    setTimeout(follow, POLL_MILLISECONDS);
  };
  await refresh();
  setTimeout(follow, POLL_MILLISECONDS);
  return element;
}

function jobTable(jobs) {
  const link = (job) => h("a", { href: addressOf("train", job.id), "data-key": job.id }, job.model);
  const columns = [
    { title: "Model", cell: (job) => [link(job), job.version && h("small", {}, ` version ${job.version}`)] },
    { title: "Learner", cell: (job) => job.learner },
    { title: "Status", cell: (job) => [badge(job.status, job.status), h("small", {}, progressOf(job))] },
    { title: "Submitted", cell: (job) => moment(job.created_at) },
  ];
  const inOrder = (a, b) =>
    Boolean(a.finished_at) - Boolean(b.finished_at) || b.created_at.localeCompare(a.created_at);
  return table("Jobs", columns, jobs.toSorted(inOrder));
}

function progressOf({ status, progress }) {
  return status === "running" ? ` ${Math.floor(100 * progress)}%` : "";
}

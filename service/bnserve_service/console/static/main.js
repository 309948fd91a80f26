// Shows the view that the address's fragment names.

import { readAddress } from "./address.js";
import { h } from "./dom.js";
import { watchKeyButton } from "./key.js";
import * as edit from "./views/edit.js";
import * as explore from "./views/explore.js";
import * as job from "./views/job.js";
import * as models from "./views/models.js";
import * as monitor from "./views/monitor.js";
import * as report from "./views/report.js";
import * as score from "./views/score.js";
import * as train from "./views/train.js";
import * as versions from "./views/versions.js";
import { problem } from "./widgets.js";

function viewOf({ section, subject }) {
  if (section === "edit") return edit;
  if (section === "explore") return explore;
  if (section === "monitor") return monitor;
  if (section === "report") return report;
  if (section === "score") return score;
  if (section === "models") return subject ? versions : models;
  return subject ? job : train;
}

async function showView(event) {
  const address = readAddress();
  const page = h("main", { class: "page", tabindex: -1, "aria-busy": "true" });
  document.querySelector("main").replaceWith(page);
  for (const open of document.querySelectorAll("dialog")) open.close();
  for (const link of document.querySelectorAll(".top nav a")) {
    const isCurrent =
      link.hash === `#/${address.section === "report" ? "models" : address.section || "train"}`;
    link.setAttribute("aria-current", isCurrent ? "page" : "false");
    if (isCurrent) document.title = `${link.textContent} · bnserve`;
  }
  if (event) page.focus({ preventScroll: true });
  try {
    await viewOf(address).show(page, address);
  } catch (error) {
    page.append(problem(error, showView));
  }
  page.removeAttribute("aria-busy");
}

// A file dropped beside its target would otherwise replace the console.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
addEventListener("hashchange", showView);
watchKeyButton(document.getElementById("change-key"), showView);
showView();

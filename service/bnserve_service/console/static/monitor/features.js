// Each feature's drift, and one feature before and after.

import { fill, h, styled } from "../dom.js";
import { percent } from "../format.js";
import { badge, folded, table } from "../widgets.js";

/** It opens on the feature that drifted furthest. */
export function featureBrowser(report, label) {
  const detail = h("section", { class: "stack", "aria-label": "Before and after", "aria-live": "polite" });
  const choose = ([name, feature]) => fill(detail, beforeAndAfter(name, feature, report.relations, label));
  const columns = [
    {
      title: "Feature",
      cell: (one) => h("button", { type: "button", class: "clipped", onclick: () => choose(one) }, one[0]),
    },
    { title: "Change", cell: ([, one]) => one.drifted && badge(one.change.replaceAll("_", " "), "failed") },
    { title: "Distance", isNumber: true, cell: ([, one]) => one.distance.toFixed(2) },
    { title: "Gaps", isNumber: true, cell: ([, one]) => percent(one.gaps) },
  ];
  const [drifted, stable] = [Object.entries(report.features), Object.entries(report.stable)];
  const others = h("div", { class: "tall" }, table("Stable features", columns, stable));
  choose(drifted[0] ?? stable[0]);
  return h(
    "div",
    { class: "halves" },
    h(
      "div",
      { class: "stack" },
      drifted.length > 0 && table("Features that drifted", columns, drifted),
      drifted.length === 0 ? others : stable.length > 0 && folded(`${stable.length} stable`, others),
    ),
    detail,
  );
}

/** Paired bars of the shares in training and now. */
export function sharesChart(label, { labels, before, after }, textOf = String) {
  const largest = Math.max(...after, ...(before ?? []));
  const bar = (kind, share) =>
    h(
      "div",
      { class: `pair ${kind}` },
      styled(h("span", {}), { width: `${(80 * share) / largest}%` }),
      h("small", {}, percent(share)),
    );
  const row = (name, place) => [
    h("dt", { class: "clipped", title: name }, textOf(name)),
    h("dd", {}, before && bar("level", before[place]), bar("series-0", after[place])),
  ];
  return h(
    "figure",
    { class: "plot", "aria-label": label },
    h(
      "figcaption",
      { class: "row" },
      h("strong", { class: "clipped" }, label),
      before && h("small", { class: "key level" }, "In training"),
      h("small", { class: "key series-0" }, "Now"),
    ),
    h("dl", { class: "pairs" }, labels.map(row)),
  );
}

function beforeAndAfter(name, feature, relations, label) {
  const relation = relations.find(({ features }) => features.includes(name));
  const joint = (when, shares) => jointTable(when, relation, shares, label);
  return [
    h("p", {}, h("strong", {}, name), ". ", feature.summary || "It has not drifted."),
    relation
      ? [joint("In training", relation.before), joint("Now", relation.after)]
      : sharesChart(name, feature.shares, (state) => label(name, state)),
  ];
}

function jointTable(when, { features, labels: [down, across], before, after }, shares, label) {
  const largest = Math.max(...before.flat(), ...after.flat());
  const cell = (share) => styled(h("span", { class: "heat" }, percent(share)), { "--heat": share / largest });
  const columns = [
    { title: features[0], cell: (row) => label(features[0], down[row]) },
    ...across.map((state, column) => ({
      title: label(features[1], state),
      isNumber: true,
      cell: (row) => cell(shares[row][column]),
    })),
  ];
  const title = `${when}, by ${features[1]}`;
  return h("div", { class: "joint" }, h("strong", {}, title), table(title, columns, [...down.keys()]));
}

// One model's versions side by side: promotion, aliases and export.

import { addressOf } from "../address.js";
import { get, getAll, modelPath, openApi, put, send, withQuery } from "../api.js";
import { fill, h } from "../dom.js";
import { moment } from "../format.js";
import { metricColumns } from "../metrics.js";
import {
  actionForm,
  badge,
  dialog,
  download,
  field,
  mlflowLink,
  outcome,
  panel,
  problem,
  select,
  table,
} from "../widgets.js";

const CHAMPION = "champion";
const CONFLICT = 409;
const WHOLE_FORMATS = ["json", "dot"];

export async function show(page, { subject: name }) {
  const [heading, versions, rest, moves] = [
    h("header", { class: "spread" }),
    h("div", {}),
    h("div", { class: "stack" }),
    outcome(),
  ];

  const point = async (alias, version, more) => {
    try {
      await put(modelPath(name, `aliases/${encodeURIComponent(alias)}`), { version, ...more });
    } catch (error) {
      if (error.status !== CONFLICT || more?.allow_changes) throw error;
      const onclick = () => move(alias, version, { ...more, allow_changes: true });
      return [problem(error), h("p", {}, h("button", { onclick }, "Allow the changes"))];
    }
    await refresh();
    page.focus({ preventScroll: true });
    return h("p", { class: "notice done" }, `The alias ${alias} now points at version ${version}.`);
  };
  const move = (alias, version, more) => moves.run("Moving the alias…", () => point(alias, version, more));

  const remove = (alias) =>
    moves.run("Removing the alias…", async () => {
      await send("DELETE", modelPath(name, `aliases/${encodeURIComponent(alias)}`));
      await refresh();
      return h("p", { class: "notice done" }, `The alias ${alias} is removed.`);
    });

  const refresh = async () => {
    const [list, history] = await Promise.all([
      getAll(modelPath(name, "versions")),
      get(modelPath(name, "alias-history"), { limit: 10 }),
    ]);
    fill(heading, h("h1", {}, name), mlflowLink(list.comparison_url, "Compare the runs in MLflow"));
    fill(versions, versionTable(list.items, move, remove));
    fill(
      rest,
      panel("Aliases", aliasForm(list.items, move), history.items.length > 0 && historyTable(history.items)),
    );
  };
  await refresh();
  fill(page, heading, panel("Versions", versions, moves.element), rest);
}

function versionTable(versions, move, remove) {
  const champion = versions.find(({ aliases }) => aliases.includes(CHAMPION))?.version ?? 0;
  const button = (text, { version }, onclick) =>
    h("button", { "aria-label": `${text}: version ${version}`, onclick }, text);
  const actions = (one) =>
    h(
      "div",
      { class: "row unbroken" },
      h("a", { href: addressOf("explore", `${one.model}:${one.version}`) }, "Explore"),
      one.target && h("a", { href: addressOf("score", `${one.model}:${one.version}`) }, "Score"),
      h("a", { href: addressOf("edit", `${one.model}:${one.version}`) }, "Edit"),
      h("a", { href: addressOf("report", `${one.model}:${one.version}`) }, "Report"),
      mlflowLink(one.mlflow_url, "Run"),
      button("Export", one, () => exportDialog(one)),
      one.version !== champion &&
        button(one.version < champion ? "Roll back" : "Promote", one, () => move(CHAMPION, one.version)),
    );
  const remover = (alias) =>
    h(
      "button",
      { class: "quiet", "aria-label": `Remove the alias ${alias}`, onclick: () => remove(alias) },
      "✕",
    );
  const aliasBadge = (alias) => [
    " ",
    alias === CHAMPION ? badge(alias, "chosen") : badge([alias, remover(alias)]),
  ];
  const withNote = (main, note) => [main, h("small", { class: "reason clipped" }, note)];
  const columns = [
    {
      title: "Version",
      cell: (one) =>
        withNote([h("strong", {}, one.version), one.aliases.map(aliasBadge)], moment(one.created_at)),
    },
    { title: "Learner", cell: (one) => withNote(one.learner, one.target && `predicts ${one.target}`) },
    ...metricColumns(versions, (one) => one.metrics, [
      "accuracy",
      "auc",
      "log_loss",
      "rmse",
      "pinball_loss",
      "cover",
      "log_likelihood",
      "arcs",
    ]),
    { title: "Actions", cell: actions },
  ];
  return table("Versions", columns, versions);
}

function aliasForm(versions, move) {
  const alias = h("input", { required: true, placeholder: "staging", spellcheck: "false" });
  const version = select(versions.map((one) => one.version));
  const reason = h("input", { placeholder: "Optional" });
  // Who types Champion means the champion, and not a second alias that looks like it.
  const known = [CHAMPION, ...versions.flatMap(({ aliases }) => aliases)];
  const meant = (typed) => known.find((one) => one.toLowerCase() === typed.toLowerCase()) ?? typed;
  return actionForm(
    "",
    () => move(meant(alias.value.trim()), Number(version.value), { reason: reason.value.trim() || null }),
    h(
      "p",
      { class: "muted" },
      "A request that names only the model goes to its champion. Other aliases are called as name@alias.",
    ),
    h(
      "div",
      { class: "row ends" },
      field("Alias", alias),
      field("Version", version),
      field("Reason", reason),
      h("button", {}, "Set the alias"),
    ),
  );
}

function historyTable(moves) {
  const columns = [
    { title: "When", cell: (move) => moment(move.at) },
    { title: "Alias", cell: (move) => move.alias },
    { title: "Version", cell: (move) => `${move.previous ?? "none"} → ${move.version ?? "none"}` },
    { title: "Why", cell: (move) => [move.reason, move.key && h("small", {}, ` Key ${move.key}`)] },
  ];
  return table("Latest moves", columns, moves);
}

function exportDialog({ model, version }) {
  const content = outcome();
  dialog(`Export ${model}, version ${version}`, content.element);
  content.run("Loading…", () => exportForm(`${model}:${version}`));
}

/** Most formats hold one network, so a model of several starts on the one that holds them all. */
async function exportForm(ref) {
  const [{ paths }, { member_weights: weights, learner }] = await Promise.all([
    openApi(),
    get(modelPath(ref)),
  ]);
  const formats = paths["/v1/models/{ref}/export"].get.parameters.find(({ name }) => name === "format");
  const hasSeveral = weights.length > 1;
  const member = select([...weights.keys()], weights.indexOf(Math.max(...weights)));
  const memberField = field(
    "Network",
    member,
    `This format holds one of the model's ${weights.length} networks.`,
  );
  const onchange = () => (memberField.hidden = !hasSeveral || WHOLE_FORMATS.includes(format.value));
  const format = select(formats.schema.enum, hasSeveral || learner === "ensemble" ? "json" : "xdsl", {
    onchange,
  });
  const save = async () => {
    const query = { format: format.value, member: memberField.hidden ? "" : member.value };
    const response = await send("GET", withQuery(modelPath(ref, "export"), query));
    return download(response, response.headers.get("Content-Disposition").split('"')[1]);
  };
  onchange();
  const hint = "GeNIe opens xdsl, and Hugin net. yaml is for people, and json holds the whole model.";
  const fields = h("div", { class: "fields" }, field("Format", format, hint), memberField);
  return actionForm("Exporting…", save, fields, h("button", { class: "primary" }, "Download"));
}

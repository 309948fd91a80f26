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
      if (error.status !== CONFLICT || more) throw error;
      const onclick = () => move(alias, version, { allow_changes: true });
      return [problem(error), h("p", {}, h("button", { onclick }, "Allow the changes"))];
    }
    await refresh();
    page.focus({ preventScroll: true });
    return h("p", { class: "notice done" }, `The alias ${alias} now points at version ${version}.`);
  };
  const move = (alias, version, more) => moves.run("Moving the alias…", () => point(alias, version, more));

  const refresh = async () => {
    const [list, history] = await Promise.all([
      getAll(modelPath(name, "versions")),
      get(modelPath(name, "alias-history"), { limit: 10 }),
    ]);
    fill(heading, h("h1", {}, name), mlflowLink(list.comparison_url, "Compare the runs in MLflow"));
    fill(versions, versionTable(list.items, move));
    fill(
      rest,
      panel("Aliases", aliasForm(list.items, move), history.items.length > 0 && historyTable(history.items)),
    );
  };
  await refresh();
  fill(page, heading, panel("Versions", versions, moves.element), rest);
}

function versionTable(versions, move) {
  const champion = versions.find(({ aliases }) => aliases.includes(CHAMPION))?.version ?? 0;
  const button = (text, { version }, onclick) =>
    h("button", { "aria-label": `${text}: version ${version}`, onclick }, text);
  const actions = (one) =>
    h(
      "div",
      { class: "row unbroken" },
      h("a", { href: addressOf("explore", `${one.model}:${one.version}`) }, "Explore"),
      h("a", { href: addressOf("edit", `${one.model}:${one.version}`) }, "Edit"),
      h("a", { href: addressOf("report", `${one.model}:${one.version}`) }, "Report"),
      mlflowLink(one.mlflow_url, "Run"),
      button("Export", one, () => exportDialog(one)),
      one.version !== champion &&
        button(one.version < champion ? "Roll back" : "Promote", one, () => move(CHAMPION, one.version)),
    );
  const aliasBadge = (alias) => [" ", badge(alias, alias === CHAMPION ? "chosen" : "")];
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
  return actionForm(
    "",
    () => move(alias.value.trim(), Number(version.value)),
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

async function exportDialog({ model, version }) {
  const { parameters } = (await openApi()).paths["/v1/models/{ref}/export"].get;
  const format = select(parameters.find((parameter) => parameter.name === "format").schema.enum);
  const member = h("input", { type: "number", min: 0 });
  const save = async () => {
    const query = { format: format.value, member: member.value };
    const response = await send("GET", withQuery(modelPath(`${model}:${version}`, "export"), query));
    return download(response, response.headers.get("Content-Disposition").split('"')[1]);
  };
  const fields = h(
    "div",
    { class: "fields" },
    field("Format", format, "GeNIe opens xdsl, and Hugin net. yaml is for people, and json holds the whole model."),
    field("Member", member, "Only for a model of several networks: which one, from 0."),
  );
  dialog(
    `Export ${model}, version ${version}`,
    actionForm("Exporting…", save, fields, h("button", { class: "primary" }, "Download")),
  );
}

"""Models from and to the files of other tools. A file's format is told from its content."""

import io
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from bnserve.core.bin_values import joined_values
from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_CLASSES, MAX_MODEL_CELLS
from bnserve.core.model import Member, Model, check_model, state_map
from bnserve.core.network import Network, Variable
from bnserve.core.notices import Notice
from bnserve.data.files.content import Content, encoding_of
from bnserve.errors import BnserveError, LimitError, quote, quote_all
from bnserve.formats import notes, stored, whole_model
from bnserve.formats.document import from_json
from bnserve.formats.draft import NetworkDraft, build_network, declared_values
from bnserve.formats.languages import bif, dot, dsc, hugin, netica, uai, xdsl, xmlbif
from bnserve.formats.short import reading, tree, writing
from bnserve.formats.syntax.names import Spelling
from bnserve.formats.syntax.numbers import write_numbers
from bnserve.formats.syntax.scanner import error_at

__all__ = ["FORMATS", "MAX_FILE_BYTES", "export_model", "format_of_name", "import_model"]

MAX_FILE_BYTES = 2**27

_ROW_BYTES = 12


@dataclass(frozen=True)
class Format:
    """The first suffix is the usual one."""

    suffixes: tuple[str, ...]
    media_type: str


FORMATS: Mapping[str, Format] = {
    "bif": Format((".bif",), "text/plain"),
    "xmlbif": Format((".xml", ".bifxml", ".xmlbif"), "application/xml"),
    "xdsl": Format((".xdsl",), "application/xml"),
    "net": Format((".net",), "text/plain"),
    "dot": Format((".dot", ".gv"), "text/vnd.graphviz"),
    "json": Format((".json",), "application/json"),
    "yaml": Format((".yaml", ".yml"), "application/yaml"),
    "short-json": Format((".short.json",), "application/json"),
}


@dataclass(frozen=True)
class _Language:
    """A format that holds one network."""

    read: Callable[[str], NetworkDraft]
    write: Callable[[Network, Mapping[str, str]], str]
    spelling: Spelling


_LANGUAGES = {
    "bif": _Language(bif.read, bif.write, bif.SPELLING),
    "xmlbif": _Language(xmlbif.read, xmlbif.write, xmlbif.SPELLING),
    "xdsl": _Language(xdsl.read, xdsl.write, xdsl.SPELLING),
    "net": _Language(hugin.read, hugin.write, hugin.SPELLING),
}
_READ_ONLY = {"dne": netica.read, "dsc": dsc.read, "uai": uai.read}
_SHORT_WRITERS = {"yaml": writing.write_yaml, "short-json": writing.write_json}

_COMMENTS = r"(?:\s++|(?://|%)[^\n]*+|/\*.*?\*/)*+"
_XML_PROLOGUE = r"(?:[^<]++|<!--.*?-->|<[?!](?!--))*+"
_OPENING = re.compile(
    rf"""(?=\s*+<){_XML_PROLOGUE}<(?:(?P<xdsl>smile)|(?P<xmlbif>BIF))\b
    |{_COMMENTS}(?:
        (?P<json>\{{)
        |(?P<bif>network|variable|probability)\b(?!\s*+:)
        |(?P<net>net|class|node|discrete|continuous|potential)\b(?![,;])
        |(?P<dot>digraph)\b
        |(?P<dne>bnet|define)\s
        |(?P<dsc>belief)\s++network\b
    )
    |(?:\s++|\#[^\n]*+)*+(?P<uai>BAYES|MARKOV)\s""",
    re.DOTALL | re.VERBOSE,
)
_SHORT_YAML = re.compile(r"""^[ \t]*+["']?(?:nodes|network)["']?[ \t]*+:""", re.MULTILINE)
_DECLARED_ENCODING = re.compile(rb"""\s*+<\?xml[^>]{0,100}?encoding=["']([\w-]{1,30})""")
_READABLE = "bnserve reads BIF, XMLBIF, XDSL, Hugin NET, Netica DNE, DSC, UAI and its own YAML and JSON."
_BINARY = "If it is binary, such as Netica's .neta or Hugin's .hkb, save it as .dne or .net."


def format_of_name(name: str) -> str:
    """By the longest suffix that fits, since `.short.json` is not `.json`."""
    formats = {suffix: format for format, one in FORMATS.items() for suffix in one.suffixes}
    fitting = [suffix for suffix in formats if name.lower().endswith(suffix)]
    if not fitting:
        raise BnserveError(f"End the name {quote(name)} with one of {', '.join(map(quote, formats))}.")
    return formats[max(fitting, key=len)]


def import_model(data: bytes, target: str | None = None) -> tuple[Model, list[Notice]]:
    """The model in a file, and warnings. Without `target`, an exported classifier keeps its own."""
    with ExitStack() as cleanup:
        data = Content(data, MAX_FILE_BYTES, cleanup).read(MAX_FILE_BYTES + 1)
    if data.startswith(stored.MAGIC):
        model, warnings = stored.load_model(data), list[Notice]()
    else:
        model, warnings = _read_text(_decode(data))
    if target not in (None, model.target):
        if model.pooling is not None or model.costs is not None:
            message = f"The costs and class pooling of the old target {quote(model.target)} are dropped."
            warnings.append(Notice("old_target", message))
        model = model.with_target(str(target))
    _check_limits(model)
    with np.errstate(all="ignore"):
        check_model(model)
    return model, warnings


def _decode(data: bytes) -> str:
    declared = _DECLARED_ENCODING.match(data)
    try:
        encoding = encoding_of(data, declared[1].decode() if declared else None)
    except BnserveError as error:
        raise error if declared else BnserveError(f"{error} {_BINARY}") from None
    return io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")


def _read_text(text: str) -> tuple[Model, list[Notice]]:
    opening = _OPENING.match(text)
    if opening is None or opening.lastgroup is None:
        if not _SHORT_YAML.search(text):
            raise _unknown_format(text)
        return _model_of(reading.read(tree.parse_yaml(text)), writing.SPELLING)
    if opening.lastgroup == "dot":
        raise BnserveError(f"A DOT file holds a graph but no probabilities. {_READABLE}")
    if opening.lastgroup == "json":
        if "nodes" not in (document := from_json(text)):
            return whole_model.read(document), []
        return _model_of(reading.read(tree.parse_json(text)), writing.SPELLING)
    if opening.lastgroup in _READ_ONLY:
        return _model_of(_READ_ONLY[opening.lastgroup](text), writing.SPELLING)
    language = _LANGUAGES[opening.lastgroup]
    return _model_of(language.read(text), language.spelling)


def _model_of(draft: NetworkDraft, spelling: Spelling) -> tuple[Model, list[Notice]]:
    model, warnings = notes.restore(network := build_network(draft), draft.notes, spelling)
    declared = {
        variable.name: values
        for name, variable in zip(network.index, model.variables, strict=True)
        if name in draft.numbers and (values := declared_values(draft, variable, name)) is not None
    }
    model = replace(model, bin_values={**declared, **model.bin_values})
    if draft.target == "":
        model = replace(
            model, target=None, labels=(), costs=None, pooling=None, actions={}, numeric_target=False
        )
    elif draft.target and (target := model.variables[network.index[draft.target]].name) != model.target:
        model = model.with_target(target)
    return model, draft.warnings + warnings


def _unknown_format(text: str) -> BnserveError:
    start = text.lstrip()[:40].partition("\n")[0]
    if not start:
        return BnserveError("The file is empty.")
    line = text.count("\n", 0, text.find(start)) + 1
    advice = _READABLE if "".join(text[:1000].split()).isprintable() else _BINARY
    return error_at(line, f"the file starts with {quote(start)}, and is in no known format. {advice}")


def _check_limits(model: Model) -> None:
    if len(model.labels) > MAX_CLASSES:
        raise LimitError(f"The target {quote(model.target)} has more than {MAX_CLASSES:,} classes.")
    # Each member is matched with every variable, even with those that it leaves out.
    if len(model.members) * sum(len(variable.states) for variable in model.variables) > MAX_MODEL_CELLS // 8:
        raise LimitError(f"The model has too many networks ({len(model.members):,}) for its size.")


def export_model(model: Model, format: str, member: int | None = None) -> tuple[bytes, list[Notice]]:
    """A file's content, and warnings. `member` picks one network of several, counting from 0."""
    if format not in FORMATS:
        raise BnserveError(f"Unknown format {quote(format)}. Choose from {quote_all(FORMATS)}.")
    warnings: list[Notice] = []
    if member is not None or format not in ("json", "dot"):
        model, warnings = _one_network(model, member)
    if format == "dot":
        return dot.write(model).encode(), warnings
    data, more = _write(model, format)
    written = (column for column in model.columns if format == "json" or column.name in model.index)
    if pooled := [column.name for column in written if column.pooled]:
        message = f"The file lists the rare values of {quote_all(pooled)} that share one state."
        more.append(Notice("rare_values_listed", message))
    if len(data) > MAX_FILE_BYTES:
        more.append(
            Notice(
                "too_large",
                f"The file is larger than the {MAX_FILE_BYTES >> 20} MiB that bnserve can import.",
            )
        )
    return data, warnings + more


def _write(model: Model, format: str) -> tuple[bytes, list[Notice]]:
    _check_text_size(model, format)
    if format in _LANGUAGES:
        return _write_network(model, _LANGUAGES[format])
    return _SHORT_WRITERS.get(format, whole_model.write)(model), []


def _check_text_size(model: Model, format: str) -> None:
    """Refuses, from an estimate, a file that would fill the memory. Some start each row with its states."""
    size, names_rows = 0.0, format in ("bif", *_SHORT_WRITERS)
    spelling = writing.SPELLING if format in _SHORT_WRITERS else xdsl.SPELLING if format == "xdsl" else None
    for network in (member.network for member in model.members):
        spelt = [2 + sum(map(len, one.states)) / len(one.states) for one in network.variables]
        for node, (parents, table) in enumerate(zip(network.parents, network.tables, strict=True)):
            gate = network.gate(node)
            if spelling and gate and gate.causes is not None and spelling.holds_gate(gate, table.shape[:-1]):
                continue
            sample = table.flat[:: 1 + table.size // 1000]
            start = _ROW_BYTES + names_rows * sum(spelt[parent] for parent in parents)
            size += table.size * (len(write_numbers(sample)) / len(sample) + start / table.shape[-1])
    if size > MAX_FILE_BYTES:
        raise LimitError(
            f"As text the model would take about {size / 2**20:,.0f} MiB; the limit is "
            f"{MAX_FILE_BYTES >> 20} MiB. The format 'dot' gives its graph."
        )


def _write_network(model: Model, language: _Language) -> tuple[bytes, list[Notice]]:
    network, texts, warnings = notes.annotate(model, language.spelling)
    if model.pooling is not None or model.costs is not None:
        message = "Other tools will not apply the model's costs or calibration; bnserve will on import."
        warnings.append(Notice("costs_not_applied", message))
    return language.write(network, texts).encode(), warnings


def _one_network(model: Model, member: int | None) -> tuple[Model, list[Notice]]:
    count = len(model.members)
    if member is None:
        member = max(range(count), key=lambda number: model.members[number].weight)
        if sum(one.weight > 0 for one in model.members) > 1:
            raise BnserveError(
                f"The model combines {count} networks, and this format holds one. Export it whole as JSON, "
                f"or choose a member from 0 to {count - 1}; member {member} has the most weight."
            )
    if member not in range(count):
        raise BnserveError(f"The model has no member {quote(member)}; choose from 0 to {count - 1}.")
    if count == 1 and model.response is None:
        return model, []
    network = model.members[int(member)].network
    labels = model.labels
    if model.response is not None:  # The network has coarser bins of the target.
        labels = network.variables[network.index[model.target_variable.name]].states
    alone = Model(
        network.variables,
        (Member(network),),
        model.target,
        labels,
        tuple(column for column in model.columns if column.name in network.index),
        costs=model.costs,
        actions=model.actions,
        learner=model.learner,
        bin_values={
            one.name: _values_of(model, one) for one in network.variables if one.name in model.bin_values
        },
        numeric_target=model.numeric_target,
    )
    part = f"member {member} of {count} networks" if count > 1 else "the model's network alone"
    return alone, [Notice("one_member", f"This is {part}; its answers differ from the whole model's.")]


def _values_of(model: Model, node: Variable) -> Floats:
    """A member's node may join some of its variable's bins."""
    values, fine = model.bin_values[node.name], model.variables[model.index[node.name]]
    if fine.states == node.states:
        return values
    bins = len(values)
    return joined_values(values, state_map(fine, node)[:bins], model.shares[node.name][:bins])

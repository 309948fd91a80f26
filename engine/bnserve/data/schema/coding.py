"""A table as columns of small integer codes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from bnserve.core.column import CodedTable, Column
from bnserve.core.notices import Notice
from bnserve.data.blocks import Style
from bnserve.data.cells.converting import declared_states, frame_arrays, from_any
from bnserve.data.cells.meaning import words_of
from bnserve.data.files.content import Source
from bnserve.data.limits import MAX_BYTES
from bnserve.data.options import NO_OVERRIDE, ColumnOverride, ReadOptions
from bnserve.data.schema import kinds
from bnserve.data.schema.gathering import gather
from bnserve.data.schema.interpreting import Context, Reading, interpret, interpret_table
from bnserve.data.schema.measurements import code_measurement, is_measurement
from bnserve.errors import BnserveError, quote, quote_all, suggest

Overrides = Mapping[str, ColumnOverride]

# Where `read_table` notes how the file wrote each column, so that a model reads later files in the same way.
SPELLING_ATTRIBUTE = "bnserve_spelling"

_FRAME = Context()
_READING_SHARE = 0.8
_MOST_NOTES = 20


def code_frame(
    frame: pd.DataFrame | pa.Table | Mapping[str, Any],
    overrides: Overrides | None = None,
    target: str | None = None,
    keep: Collection[str] = (),
    exact: Collection[str] = (),
    prefers_classes: bool = False,
) -> CodedTable:
    """Code a DataFrame, an Arrow table or a mapping of names to arrays. Types decide the columns' kinds.

    The columns in `keep` only group rows: they are coded whatever they hold, and are of the kind `ignored`.
    Those in `exact` weigh or order the rows: they are read as numbers or dates, and kept in `numbers`.
    """
    overrides = _as_numeric(overrides or {}, exact)
    if isinstance(frame, pd.DataFrame):
        keys, arrays = frame.columns.tolist(), frame_arrays(frame)
    else:
        keys, arrays = (
            (frame.column_names, frame.columns) if isinstance(frame, pa.Table) else (frame, frame.values())
        )
    names = list(map(str, keys))
    check_names(names, overrides, target, keep)
    spellings = frame.attrs.get(SPELLING_ATTRIBUTE, {}) if isinstance(frame, pd.DataFrame) else {}
    outcomes, lengths = [], set()
    for name, array in zip(names, arrays, strict=True):
        override = overrides.get(name, NO_OVERRIDE)
        lengths.add(len(array))
        if 0 in lengths:
            raise BnserveError("The table has no rows.")
        reading = _read_series(name, array, override, spellings.get(name, {}), name == target)
        outcomes.append(code_reading(reading, override, target, keep, exact, prefers_classes))
    if len(lengths) > 1:
        raise BnserveError(f"The columns differ in length: {quote_all(sorted(lengths))}.")
    return coded_table(lengths.pop(), outcomes, ())


def code_files(
    sources: Sequence[Source | tuple[Source, ReadOptions]],
    overrides: Overrides | None = None,
    target: str | None = None,
    keep: Collection[str] = (),
    exact: Collection[str] = (),
    *,
    on_progress: Callable[[float], None] = lambda share: None,
    max_bytes: int = MAX_BYTES,
) -> CodedTable:
    """Code files that have the same columns as one table. Only the codes are ever held whole."""
    asked = _as_numeric(overrides or {}, exact)
    files = [source if isinstance(source, tuple) else (source, ReadOptions()) for source in sources]
    # A group is read as text, whatever else the user says of it.
    readable = {**asked, **dict.fromkeys(keep, ColumnOverride(kind="categorical"))}
    outcomes: dict[str, kinds.CodingResult] = {}
    with gather(
        files,
        max_bytes,
        lambda names: check_names(names, asked, target, keep),
        lambda share: on_progress(_READING_SHARE * share),
    ) as table:
        names = table.names
        for reading in interpret_table(table, readable, target):
            name = reading.column.name
            outcomes[name] = code_reading(reading, asked.get(name, NO_OVERRIDE), target, keep, exact)
            on_progress(_READING_SHARE + (1 - _READING_SHARE) * len(outcomes) / len(names))
        return coded_table(table.rows, [outcomes[name] for name in names], table.warnings)


def check_names(
    names: Sequence[str], overrides: Overrides, target: str | None, keep: Collection[str] = ()
) -> None:
    """Refuse a request that does not fit the table's column names."""
    known = set(names)
    if not names:
        raise BnserveError("The table has no columns.")
    if len(known) < len(names):
        repeated = (name for name, count in Counter(names).items() if count > 1)
        raise BnserveError(f"The table repeats the column {quote_all(repeated)}.")
    wanted = {"The target": [] if target is None else [target], "The group": keep, "In `columns`,": overrides}
    for role, asked in wanted.items():
        for name in asked:
            if name not in known:
                raise BnserveError(
                    f"{role} {quote(name)} is not a column of the table. {suggest(name, names)}"
                )
    if target in keep:
        raise BnserveError(f"The target {quote(target)} cannot also be the group.")
    for name, override in overrides.items():
        kinds.check_override(name, override, name == target)


def _as_numeric(overrides: Overrides, names: Collection[str]) -> Overrides:
    numeric = {name: replace(overrides.get(name, NO_OVERRIDE), kind="numeric") for name in names}
    return {**overrides, **numeric}


def _read_series(
    name: str, array: Any, override: ColumnOverride, spelling: Mapping[str, Any], is_target: bool
) -> Reading:
    fields, states = dict(spelling), declared_states(array)
    plain = not fields and states is None
    context = _FRAME if plain else Context(Style(words_of(fields.pop("missing_values", None))), states=states)
    reading = interpret(name, from_any(array), override, context, is_target)
    if fields:
        kept = fields if reading.column.kind == "numeric" else {"caption": fields.get("caption")}
        reading.column = replace(reading.column, **kept)
    return reading


def code_reading(
    reading: Reading,
    override: ColumnOverride,
    target: str | None = None,
    keep: Collection[str] = (),
    exact: Collection[str] = (),
    prefers_classes: bool = False,
) -> kinds.CodingResult:
    column, vector = reading.column, reading.vector
    if column.name in keep:
        return kinds.code_groups(column, vector)
    if column.name in exact:
        return kinds.keep_numbers(column, vector)
    if column.name == target and is_measurement(reading, override, prefers_classes):
        return code_measurement(reading, override)
    if column.name == target:
        outcome = kinds.code_target(column, vector, override, reading.order)
    elif override.kind == "ignored":
        outcome = kinds.CodingResult(Column(column.name, "ignored"))
    else:
        outcome = kinds.code_feature(column, vector, override, reading.order)
    outcome.notes[:0] = reading.notes
    if outcome.left_out is kinds.DISTINCT and any(note.code == "stray_values" for note in reading.notes):
        outcome.left_out = (
            kinds.UNREADABLE
        )  # The note says how to mend it. Keeping it as text would not help.
    return outcome


def coded_table(rows: int, outcomes: Sequence[kinds.CodingResult], warnings: Iterable[Notice]) -> CodedTable:
    left_out = defaultdict(list)
    for outcome in outcomes:
        if outcome.left_out is not None:
            left_out[outcome.left_out].append(outcome.column.name)
    notes = [*warnings, *(note for outcome in outcomes for note in outcome.notes)]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [
            Notice("more_notes", f"There are {len(notes) - _MOST_NOTES:,} more notes like these.")
        ]
    for reason, names in left_out.items():
        subject = f"Column {quote(names[0])} is" if len(names) == 1 else f"The columns {quote_all(names)} are"
        advice = (
            " To use such a column, set `keep` to true for it in `columns`." if reason.can_be_used else ""
        )
        notes.append(
            Notice(
                "left_out",
                f"{subject} left out, because {reason.one if len(names) == 1 else reason.several}.{advice}",
                names[0],
            )
        )
    options = [coded for outcome in outcomes for coded in outcome.options]
    columns = (*(outcome.column for outcome in outcomes), *(coded.column for coded in options))
    if options:
        check_names([column.name for column in columns], {}, None)
    return CodedTable(
        rows,
        columns,
        (*(outcome.coded for outcome in outcomes if outcome.coded is not None), *options),
        tuple(notes),
        {outcome.column.name: outcome.numbers for outcome in outcomes if outcome.numbers is not None},
        {outcome.column.name: outcome.ids for outcome in outcomes if outcome.ids is not None},
    )

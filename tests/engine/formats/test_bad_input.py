"""Files that are damaged, or built to be costly, get the product's own error."""

import gzip
import json
import random
import re
import tracemalloc

import pytest

from bnserve import BayesNet
from bnserve.errors import BnserveError, LimitError
from bnserve.formats import interchange
from bnserve.formats.interchange import export_model, import_model
from bnserve.formats.syntax import scanner
from tests.engine.formats.files import (
    FAULT_NET,
    FAULT_XDSL,
    FAULT_XMLBIF,
    READABLE_FORMATS,
    SAMPLES,
    edit,
    read,
)
from tests.engine.formats.test_classifiers import fitted
from tests.engine.formats.test_reading import with_fault_as
from tests.engine.formats.test_stored import ensemble

PIECES = [*"(){}[]<>;,|=%\"'\\\n \0é", "", "/*", "//", "-1", "0", "1e400", "nan", "9" * 30, "null", "table"]


def mutations(text, count, seed=0):
    rng = random.Random(seed)
    tokens = re.findall(r"[\w.]+|\s+|.", text)
    for _ in range(count):
        changed = tokens.copy()
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(changed))
            other = rng.randrange(len(tokens))
            new = rng.choice([[rng.choice(PIECES)], [tokens[other]], tokens[other : other + 12], []])
            changed[start : start + rng.choice([0, 1, 1, 1, 8])] = new
        yield "".join(changed)


def changed_values(document, rng):
    """Changes to JSON that leave it well-formed, and so reach the checks behind the parser."""
    if not isinstance(document, dict | list) or not document or rng.random() < 0.08:
        return rng.choice(
            [None, True, -1, 0, 1, 0.5, 1e308, "", "x", "y", [], [[]], [0], [1.0], {}, [document]]
        )
    copy = document.copy()
    key = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    copy[key] = changed_values(copy[key], rng)
    if rng.random() < 0.05:
        del copy[key]
    return copy


def count_usable(texts):
    """Whatever is accepted must also answer and export."""
    usable = 0
    for number, text in enumerate(texts):
        try:
            model = read(text)
            BayesNet(model).query()
            export_model(model, READABLE_FORMATS[number % len(READABLE_FORMATS)], 0)
            usable += 1
        except BnserveError:
            continue
    return usable


def samples():
    noisy = "<strengths>1 0 2 0 1</strengths><parameters>.2 .8 0 1 .5 .5 .1 .9 0 1 0 1</parameters>"
    intervals = '("" "" ""); subtype = interval; state_values = (0 2 9 infinity)'
    return {
        **SAMPLES,
        "noisy-MAX": with_fault_as("noisymax", noisy).replace(
            '"old"/>', '""/><intervals>0 1 2 3</intervals>'
        ),
        "deterministic": with_fault_as(
            "deterministic", f"<resultingstates>{'no yes ' * 3}</resultingstates>"
        ),
        "intervals": edit(FAULT_NET, '("new" "mid" "old")', intervals),
    }


@pytest.mark.parametrize("name", samples())
def test_a_damaged_file_is_read_or_refused(name):
    assert 0 < count_usable(mutations(samples()[name], 400)) < 400


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", READABLE_FORMATS)
def test_a_damaged_export_is_read_or_refused(format):
    text = export_model(fitted("tan").network_.model, format)[0].decode()
    assert 0 < count_usable(mutations(text, 200)) < 200


def test_json_with_wrong_values_is_read_or_refused():
    document, rng = json.loads(export_model(ensemble(), "json")[0]), random.Random(0)
    assert 0 < count_usable(json.dumps(changed_values(document, rng)) for _ in range(600)) < 600


def test_xml_entities_are_refused(tmp_path):
    (tmp_path / "name.txt").write_text("private")
    for value in ('"N"', f'SYSTEM "{(tmp_path / "name.txt").as_uri()}"'):
        text = edit(FAULT_XMLBIF, "<BIF ", f"<!DOCTYPE BIF [<!ENTITY name {value}>]><BIF ")
        with pytest.raises(BnserveError, match="entities"):
            read(edit(text, ">N<", ">&name;<"))


def many_parents(count, children=1):
    parents = [f"p{number}" for number in range(count)]
    nodes = [*parents, *(f"c{number}" for number in range(children))]
    lines = [f"variable {name} {{ type discrete [2] {{ a, b }}; }}" for name in nodes]
    heads = [name if name in parents else f"{name} | {', '.join(parents)}" for name in nodes]
    return "\n".join(lines + [f"probability ({head}) {{ default 0.5, 0.5; }}" for head in heads])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (many_parents(29), "table of 'c0' would have 1,073,741,824 cells"),
        (many_parents(22, children=9), "model's tables would have"),
        (many_parents(500), "more than 30 parents"),
        ("variable a { type discrete [ 99999999999 ] { x }; }", "more than 32,000 states"),
        (edit(FAULT_XDSL, "<nodes>", "<a>" * 50_000), "nested more than 64"),
        (edit(FAULT_NET, "(0.7 0.3)", "(" * 5_000 + "0.7 0.3" + ")" * 5_000), "nested more than 64"),
        ("<!DOCTYPE BIF [" + '<!ATTLIST a b CDATA "c">' * 200 + "]><BIF/>", "more than 100 attributes"),
        (f'<BIF xmlns="{"a" * 9_000}">{"<b/>" * 9_000}</BIF>', "namespace of more than 200"),
    ],
    ids=["table", "model", "parents", "states", "XML depth", "NET depth", "DTD", "namespace"],
)
def test_a_limit_is_met_before_memory_is_spent(text, message):
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match=message):
            read(text)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_deep_json_is_refused():
    with pytest.raises(BnserveError, match="JSON is broken"):
        read('{"model": ' + "[" * 100_000 + "]" * 100_000 + "}")


def test_json_with_too_many_values_is_refused():
    with pytest.raises(LimitError, match="JSON is too large"):
        read('{"model": [' + "[]," * 7_000_000 + "[]]}")


def test_a_file_may_not_unpack_past_the_limit():
    packed = gzip.compress(b" " * 2**20) * (interchange.MAX_FILE_BYTES // 2**20 * 50)
    with pytest.raises(LimitError, match="128 MiB"):
        import_model(packed)


@pytest.mark.parametrize("format", SAMPLES)
def test_the_number_of_parts_is_limited(format, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_PARTS", 10)
    with pytest.raises(LimitError, match="more than 10 parts"):
        read(SAMPLES[format])

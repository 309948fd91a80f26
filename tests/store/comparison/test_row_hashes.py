import pandas as pd
import pytest

from bnserve.core.column import Column
from bnserve.data.reading import ReadOptions, read_blocks
from bnserve_store.comparison.row_hashes import hash_rows

NUMBER, TEXT, DATE = Column("x", "numeric"), Column("t", "categorical"), Column("x", "numeric", dates=True)
TYPED = pd.DataFrame({"x": pd.to_datetime(["2021-03-04", None]), "t": [True, False], "n": [3, 2**40]})

# As the first release hashed them. Versions keep such hashes for good, so these numbers may never change.
GOLDEN = {
    "plain": (
        b"x,t\n1,a\n2.5,true\n,7\n0,\n",
        [NUMBER, TEXT],
        "dc025c439cdcc804 77bcfe03116ddcb1 9cfce133ee2ab59b 469bf2dcc1aa179b",
    ),
    "spellings": (
        "x,t\n1e3,Café\n-0.25,two words\n12%,007\n$5,250.00\n<0.5,None\nNA,NA\n".encode(),
        [NUMBER, TEXT],
        "3f3e870df76d552a 69d6c37137679586 fdc362fa73b27c84 f695273eba281fe8 3c086e6eb37d646d "
        "bb16186217831870",
    ),
    "declared": (
        b"x;t\n1,5;Ab\n-99;ab\n1.200,5;-99\n",
        [
            Column("x", "numeric", missing_values=("-99",), decimal=","),
            Column("t", "categorical", case_sensitive=True),
        ],
        "d6beb2aca108e79b 321c722873f0b0bc b21bb4f33fa172d1",
    ),
    "dates": (
        b"x,t\n2021-03-04,07:14:00\n2021-03-04 10:30:00,a;b\n",
        [DATE, TEXT],
        "2c4ae545b7b07edf 2251f7425f667478",
    ),
    "typed": (TYPED.to_parquet(), [DATE, TEXT, Column("n", "numeric")], "321f1ba8dfce880f 031dfb3110575f67"),
}


def hashes(content, columns=(NUMBER, TEXT)):
    return [int(row) for block in read_blocks(content, ReadOptions()) for row in hash_rows(block, columns)]


@pytest.mark.parametrize(("content", "columns", "expected"), GOLDEN.values(), ids=GOLDEN)
def test_stored_hashes_go_on_matching_the_same_rows(content, columns, expected):
    assert [f"{row:016x}" for row in hashes(content, columns)] == expected.split()


def test_a_rows_hash_follows_its_content_alone():
    plain = hashes(b"x,t\n1,a\n2.5,true\n,7\n0,\n")
    assert len(set(plain)) == 4
    assert hashes(b"id;t;x\n9; A ;1,0\n8;TRUE;2,50\n7;7;NA\n6;?;-0\n") == plain
    assert hashes(b'[{"x": 1.0, "t": "a"}, {"x": "2.5", "t": true}, {"t": 7}, {"x": 0, "t": null}]') == plain
    assert len(set(hashes(b"x,t\n1,2\n2,1\n1,1\n2,2\n"))) == 4

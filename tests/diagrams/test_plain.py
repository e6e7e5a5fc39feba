import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persunravel import read_diagrams
from persunravel.diagrams import plain
from persunravel.diagrams.text import lines_of

EDGES = "inf -Infinity +INF nan NaN -0 +1 1. .5 1E3 1e999 1e-999 5e-324 2.4703282292062328e-324"
#: Halfway between two doubles, and just past that.
TIES = ["9007199254740993", "9007199254740993." + "0" * 40 + "1", "1" + "0" * 23]


@pytest.fixture(params=["small", "large"], autouse=True)
def _size(request, monkeypatch):
    """Treat a few lines as a large file is treated: in parts, by pandas."""
    if request.param == "large":
        monkeypatch.setattr(plain, "_WORTH_PANDAS", 0)
        monkeypatch.setattr(plain, "_PART", 2**12)


def numbers(text, delimiter=","):
    return plain.plain_numbers(lines_of("a.csv", text), delimiter)


def by_float(rows):
    return np.array([[float(cell) for cell in row] for row in rows])


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("form", ["{!r}", "{:.17g}", "{:.18e}", "{:.7g}", "{:.25f}"])
def test_every_bit_is_that_of_float(form):
    random = np.random.default_rng(0)
    doubles = np.r_[random.random(1000), np.frombuffer(random.bytes(8000))]
    cells = [form.format(value) for value in doubles.tolist()] + EDGES.split() + TIES
    rows = list(zip(cells, reversed(cells), strict=True))
    assert numbers("\n".join(map(",".join, rows))).tobytes() == by_float(rows).tobytes()


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ("1,2\n\n \n3,inf", ","),
        (" 1, 2 \n3,\t2e308\n", ","),
        ("1, 2\n3, inf\n", ","),
        ("1\t2\n3\t inf\n", "\t"),
        ("1 2\n3 inf\n", " "),
        ("   1\t2 \n  3  \t   inf \n", " "),
    ],
)
def test_spaces_and_blank_lines_keep_the_fast_route(text, delimiter):
    assert numbers(text, delimiter).tolist() == [[1, 2], [3, np.inf]]


@pytest.mark.parametrize(
    "cell", ["True", "NA", "null", "", " ", '"1"', "1\0", "1 2", "1e", "1e 5", "- 1", "1#", "1,2"]
)
def test_what_pandas_would_forgive_is_declined(cell):
    assert numbers(f"1,{cell}\n2,3\n") is None
    assert numbers(f"1,2\n3,{cell}\n") is None
    assert numbers(f"{cell},{cell}\n1,1\n") is None


@pytest.mark.parametrize("text", ["1,2\n3\n", "1,2\n3\n4,5,6\n", "1,2\n3,4,\n", "True\nFalse\n"])
def test_only_rectangles_of_numbers_are_taken(text):
    assert numbers(text) is None
    assert numbers(text.replace(",\n", ",5\n").replace(",", " "), " ") is None


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*"0112.-e,,  \t\n\n", "inf", "nan"]), max_size=9).map("".join),
    st.sampled_from(", \t"),
)
def test_whatever_is_taken_is_what_float_reads(text, delimiter):
    if (values := numbers(text, delimiter)) is not None:
        lines = filter(str.strip, text.split("\n"))
        rows = [line.split(delimiter.strip(" ") or None) for line in lines]
        np.testing.assert_array_equal(values, by_float(rows), strict=True)


@pytest.mark.parametrize(("row", "cause"), [("0,2,1", "dies before"), ("0,1,1e", "a number")])
def test_errors_keep_their_line(tmp_path, row, cause):
    rows = ["dim,birth,death", *["0,0,1", "", "# a remark"] * 500, row, "0,0,1"]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    with pytest.raises(ValueError, match=f"line 1502: .*{cause}"):
        read_diagrams(tmp_path / "a.csv")

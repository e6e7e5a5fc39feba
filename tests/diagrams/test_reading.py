import math

import pytest

from persunravel import read_diagrams
from tests.diagrams.batches import listed

INF = math.inf
EXPECTED = [[[(0, INF), (0, 1.5)], [], [(1, 2)]]]
RIPSER = """value range: [1,2]
persistence intervals in dim 0:
 [0, )
 [0,1.5)
persistence intervals in dim 1:
persistence intervals in dim 2:
 [1,2)
"""


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_bytes(text.encode(options.get("encoding", "utf-8")))
        return read_diagrams(tmp_path / name, **options)

    return read


FILES = [
    ("a.pers", "# birth and death\n2 1 2\n0 0 inf # essential\n11 0 0 1.5", {}),
    ("a.pers", "Run 7 of 2024\n0 inf\n2\t1\t2.\n0 1.5\n", {"degree": 0}),
    ("a.pers", "birth death dim\n0 inf 0\n0 1.5 0\n1 2 2\n", {}),
    ("a.txt", "0 0 inf\n0 0 1.5\n2 1 2\n", {"format": "pers"}),
    ("a.txt", RIPSER, {}),
    ("a.csv", "dim,birth,death\n0,0,1.79769e+308\n0,0,1.5\n2,1,2\n1,3,3\n", {}),
    ("a.csv", ",BIRTH, Death ,Dimension\n0,0,inf,0.0\n1,0,1.5,0.0\n2,1,2,2.0\n", {}),
    ("a.csv", '"","dimension","Birth","Death"\n"1",0,0,Inf\n"2",0,0,1.5\n"3",2,1,2\n', {}),
    (
        "a.csv",
        "Birth and death times;;\n;;\nbirth;death;degree\n0;∞;H0\n;;\n0;1,5;H0\n1;2;H2\n",
        {},
    ),
    ("a.csv", "birth;death;dim\n0;inf;0\n0;1,500;0\n1;2;2\n", {"decimal": ","}),
    ("a.tsv", "homology_dimension\tbirth_time\tdeath_time\n0\t0\tinf\n0\t0\t1.5\n2\t1\t2\n", {}),
    ("a.csv", "# birth,death,dim\n0,inf,0\n0,1.5,0\n1,2,2\n", {}),
    ("a.csv", "0,0,inf,9\n0,0,1.5,9\n2,1,2,9\n", {"columns": ["degree", "birth", "death", None]}),
    ("a.csv", "b;d;q\n0;inf;0\n0;1.5;0\n1;2;2\n", {"columns": ["birth", "death", "degree"]}),
    ("a.csv", "birth,death,dim\n0,-inf,0\n0,-1.5,0\n-1,-2,2\n", {"superlevel": True}),
]


@pytest.mark.parametrize(("name", "text", "options"), FILES)
def test_every_form_gives_the_same_diagram(read, name, text, options):
    assert listed(read(name, text, **options)) == EXPECTED
    assert listed(read(name, "\ufeff" + text.replace("\n", "\r\n\r\n"), **options)) == EXPECTED
    assert listed(read(name, text, encoding="utf-16", **options)) == EXPECTED


def test_empty_degrees_and_diagrams(read):
    assert read("a.txt", RIPSER + "persistence intervals in dim 3:\n").degrees == 4
    assert read("a.pers", "# nothing\n", degrees=2).sizes.tolist() == [[0, 0]]
    assert read("a.csv", "birth,death\n", degree=1).sizes.tolist() == [[0, 0]]


def test_samples_channels_and_weights(read, tmp_path):
    x = read("a.csv", "sample,channel,birth,death,weight\n2,0,0,1,0.5\n0,1,0,2,3\n", degree=0)
    assert x.sizes[..., 0].tolist() == [[0, 1], [0, 0], [1, 0]]
    assert x.weights.tolist() == [3, 0.5]
    read("b.pers", "")
    files = [tmp_path / name for name in ("b.pers", "a.csv", "b.pers")]
    assert read_diagrams(files, degree=0).sizes.sum((1, 2)).tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "0,1,2\n", "line 1: .*columns="),
        ("a.csv", "\n", "is empty"),
        ("a.csv", "birth,death\n\n0,1\n", "line 3: .*degree="),
        ("a.csv", "birth;death;dim\n0;1,500;0\n", "line 2: .*decimal=','"),
        ("a.csv", "birth;death;dim\n0;1,5;0\n0;1.500;0\n", "line 3: .*decimal mark"),
        ("a.csv", "birth,death,dim\n0,1,5,0\n", "line 2: expected 3 columns"),
        ("a.csv", "birth,death,dim\n0,,0\n", "line 2: .*Write inf"),
        ("a.csv", "birth,death,dim\n0,nan,0\n", "line 2: .*NaN"),
        ("a.csv", "birth,death,dim\n3,1,0\n", "line 2: .*superlevel=True"),
        ("a.csv", "birth,death,dim,degree\n", "line 1: two columns"),
        ("a.csv", "0,1,0\nbirth,death,dim\n", "line 2: the header comes after"),
        ("a.csv", "sample,birth,death,dim\n20240101123,0,1,0\n", "line 2: the sample"),
        ("a.pers", "0 0 1\n4000000000 0 1\n", "line 2: the degree is 4e"),
        ("a.pers", "0.5 0 1\n", "line 1: the degree is 0.5"),
        ("a.pers", "0 0 1\n7\n", r"line 2: expected \[\[field\]"),
        ("a.pers", "Not a diagram\n", "line 1: expected a number"),
        ("a.txt", RIPSER + " [1,", "line 8: expected"),
        ("a.txt", RIPSER * 2, "line 8: expected"),
        ("a.txt", RIPSER + RIPSER.partition("\n")[2], "line 8: a second diagram"),
        ("a.txt", " [0,1)\n" + RIPSER, "line 1: a bar comes before"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(read, name, text, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(name, text)


def test_another_encoding_must_be_named(tmp_path):
    (tmp_path / "a.txt").write_text(RIPSER, "utf-16")
    with pytest.raises(ValueError, match=r"a\.txt .*encoding="):
        read_diagrams(tmp_path / "a.txt")


@pytest.mark.parametrize("option", [{"format": "npy"}, {"decimal": ";"}, {"columns": ["birth"]}])
def test_refuses_bad_options(read, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must"):
        read("a.pers", "", **option)

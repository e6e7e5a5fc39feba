import zipfile

import pytest

from persunravel import datasets

TU = {
    "A": "2, 1\n1, 2\n1, 2\n3, 4\n",
    "graph_indicator": "1\n1\n2\n2\n2\n",
    "graph_labels": "1.0e+00\n-1\n",
    "node_attributes": "  0.5, 1\n" * 5,
}


def write_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("__MACOSX/MY_SET/._MY_SET_A.txt", "")
        for part, text in files.items():
            archive.writestr(f"MY_SET//MY_SET_{part}.txt", text)
    return path


def test_tu_graphs_zipped_or_not(tmp_path):
    for part, text in TU.items():
        (tmp_path / f"MY_SET_{part}.txt").write_text(text, "utf-8-sig", newline="\r\n")
    for path in (tmp_path, write_zip(tmp_path / "set.zip", TU)):
        graphs = datasets.read_tu(path)
        assert graphs.edge_index.tolist() == [[0, 1, 2, 3], [1, 0, 3, 2]]
        assert graphs.batch.tolist() == [0, 0, 1, 1, 1]
        assert graphs.labels.tolist() == [1, 0]
        assert graphs.vertex_labels is None
        assert graphs.vertex_attributes.tolist() == [[0.5, 1]] * 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": "1, 3\n"}, "one graph"),
        ({"A": "0, 1\n"}, "counting from 1"),
        ({"A": "1, 2\n2,"}, r"MY_SET_A\.txt"),
        ({"graph_indicator": "0\n0\n1\n1\n1\n"}, "counting from 1"),
        ({"graph_labels": "1\n"}, r"graph_labels\.txt: expected \(2, 1\)"),
        ({"A": ""}, "is empty"),
        ({"graph_labels": "0.5\n1\n"}, "expected integers"),
        ({"other_A": ""}, "several data sets"),
    ],
)
def test_refuses_inconsistent_tu_files(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        datasets.read_tu(write_zip(tmp_path / "set.zip", TU | change))


def test_refuses_what_is_no_tu_set(tmp_path):
    with pytest.raises(ValueError, match="no file NAME_graph_indicator"):
        datasets.read_tu(tmp_path)
    cut = write_zip(tmp_path / "cut.zip", TU)
    cut.write_bytes(cut.read_bytes()[:-30])
    with pytest.raises(ValueError, match="whole zip"):
        datasets.read_tu(cut)


@pytest.mark.parametrize("separator", ["\t", ",", ", ", ";", "   "])
def test_ucr_series(tmp_path, separator):
    file = tmp_path / "set_TRAIN.tsv"
    file.write_text(' 2.0e+00|0.5|1\n\n"-1"|3|4\n'.replace("|", separator), "utf-8-sig")
    series, labels = datasets.read_ucr(file)
    assert (series.tolist(), labels.tolist()) == ([[0.5, 1], [3, 4]], [2, -1])


def test_ucr_padding_is_dropped(tmp_path):
    (tmp_path / "a.tsv").write_text("1\t5\tNaN\n2\t3\t4\n")
    assert [one.tolist() for one in datasets.read_ucr(tmp_path / "a.tsv")[0]] == [[5], [3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("0.5 1 2\n", "line 1: .*integer label"),
        ("1 1 2\n1 1\n", "line 2: 1 values"),
        ("1 1 2\n1 x 2\n", "line 2: .*'x'"),
    ],
)
def test_refuses_bad_ucr_lines(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        datasets.read_ucr(tmp_path / "a.txt")

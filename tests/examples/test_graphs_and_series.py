import numpy as np

from examples import graphs_and_series


def test_paths_against_cycles_and_slow_against_fast_waves(tmp_path):
    labels, folder = np.arange(12) % 2, tmp_path / "RINGS"
    folder.mkdir()
    edges = [
        (6 * g + v + 1, 6 * g + (v + 1) % 6 + 1) for g in range(12) for v in range(5 + labels[g])
    ]
    tables = {"A": edges, "graph_indicator": np.arange(1, 13).repeat(6), "graph_labels": labels}
    for name, table in tables.items():
        np.savetxt(folder / f"RINGS_{name}.txt", table, "%d", ", ")
    waves = np.sin((0.2 + 0.4 * labels[:, None]) * np.arange(60) + np.arange(12)[:, None])
    np.savetxt(tmp_path / "waves.txt", np.column_stack([labels, waves]))
    figure = tmp_path / "figure.png"
    assert graphs_and_series.main(folder, [tmp_path / "waves.txt"], folds=2, figure=figure) == [
        1,
        1,
    ]
    assert figure.stat().st_size > 0

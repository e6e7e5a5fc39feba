from examples import match_diagram


def test_the_diagram_nears_the_target(tmp_path):
    losses = match_diagram.main(points=30, steps=100, figure=tmp_path / "new" / "figure.png")
    assert losses[-1] < losses[0] / 2
    assert (tmp_path / "new" / "figure.png").stat().st_size > 0

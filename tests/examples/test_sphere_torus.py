from examples import sphere_torus


def test_the_step_by_step_job_learns(tmp_path):
    accuracies = sphere_torus.main(per_class=20, columns=50, steps=3, figure=tmp_path / "a.png")
    assert min(accuracies) > 0.7
    assert (tmp_path / "a.png").stat().st_size > 0

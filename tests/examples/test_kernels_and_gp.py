from examples import kernels_and_gp


def test_only_the_nonlinear_models_tell_alike_from_unlike(tmp_path):
    scores = kernels_and_gp.main(samples=160, steps=20, figure=tmp_path / "figure.png")
    assert scores["linear SVM"] < 0.8 < min(scores["RBF SVM"], scores["Gaussian process"])
    assert (tmp_path / "figure.png").stat().st_size > 0

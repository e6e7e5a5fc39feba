from persunravel.__main__ import main


def test_the_main_job_learns_and_draws(tmp_path, capsys):
    scores = main(seed=101, folder=tmp_path / "new")
    assert all(accuracy > 0.8 for accuracy, _ in scores.values())
    assert abs(scores["SVM"][1] - scores["SVM as a bitmap"][1]) < 0.01
    assert scores["Logistic regression"][1] < 0.3
    assert capsys.readouterr().out.count("test accuracy") == len(scores) == 3
    names = {path.stem for path in (tmp_path / "new").glob("*.png")}
    assert names == {"sphere", "torus", "svm", "logistic"}

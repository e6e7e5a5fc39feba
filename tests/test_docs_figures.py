from pathlib import Path

from docs import figures


def test_the_script_draws_the_pictures_that_the_page_shows(tmp_path):
    figures.main(tmp_path)
    page = Path(figures.__file__).with_name("idea.md").read_text(encoding="utf-8")
    names = [path.name for path in tmp_path.iterdir()]
    assert len(names) == page.count("](images/")
    assert all(f"](images/{name})" in page for name in names)

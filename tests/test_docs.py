import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PAGES |= {str(page.relative_to(ROOT)): page for page in sorted(ROOT.glob("benchmarks/**/*.md"))}
PAGES["examples/README.md"] = ROOT / "examples" / "README.md"


def code_of(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if code_of(page)])
def test_the_code_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(code_of(PAGES[name])), name, "exec"), {"__name__": "__main__"})
    plt.close("all")


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_the_links_lead_somewhere(name):
    page = PAGES[name]
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_every_example_is_listed():
    listed = re.findall(r"\]\((\w+\.py)\)", prose_of(PAGES["examples/README.md"]))
    assert sorted(listed) == sorted(script.name for script in ROOT.glob("examples/*.py"))

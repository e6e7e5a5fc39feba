from hypothesis import given, settings
from hypothesis import strategies as st

from persunravel.diagrams.text import lines_of

TEXTS = st.lists(st.sampled_from([*"\n\n\n \t\xa0é1", "Birth", "birth"])).map("".join)


@settings(max_examples=200)
@given(TEXTS, st.integers(0, 2), st.integers(1, 2))
def test_lines_are_those_that_are_not_blank(text, start, step):
    numbered = [(i + 1, line) for i, line in enumerate(text.split("\n")) if line.strip()]
    expected = numbered[start::step]
    lines = lines_of("a.txt", text)[start::step]
    assert [(line.number, line.text) for line in lines] == expected
    assert lines.texts() == [line for _, line in expected]
    holding = [i for i, (_, line) in enumerate(expected) if "birth" in line.lower()]
    assert list(lines.holding("birth")) == holding

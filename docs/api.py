"""Build docs/api.md from the docstrings: `python -m docs.api`."""

import importlib
import inspect
import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
ROOMS = "nn persistence estimators training explain plot gp rkhs datasets functional".split()  # noqa: SIM905


def signature(name: str, function: object) -> str:
    """A call with its defaults, and without the types."""
    full = inspect.signature(function)
    kept = [p.replace(annotation=p.empty) for p in full.parameters.values() if p.name != "self"]
    text = name + str(full.replace(parameters=kept, return_annotation=full.empty))
    text = (
        re.sub(r"<(\w+\.\w+): .*?>", r"\1", text)
        .replace("(/, ", "(")
        .replace("1.5707963267948966", "π/2")
    )
    return "```text\n" + textwrap.fill(text, 96, subsequent_indent="    ") + "\n```"


def prose(documented: object) -> str:
    """A docstring as Markdown: its sections become lists, and its examples code."""
    blocks = []
    for block in (inspect.getdoc(documented) or "").split("\n\n"):
        title, _, body = block.partition("\n")
        body = textwrap.dedent(body)
        if title == "Example:" or block.lstrip().startswith(">>>"):
            blocks.append(
                f"```pycon\n{body if title == 'Example:' else textwrap.dedent(block)}\n```"
            )
        elif title in ("Args:", "Attributes:"):
            blocks += [f"*{title}*", re.sub(r"(?m)^(\*{0,2}\w+):", r"- `\1`:", body)]
        else:
            blocks.append(f"*{title}* {body}" if title == "Returns:" else block)
    return "\n\n".join(blocks)


def members(kind: type) -> list[str]:
    """The documented public methods and properties that the package itself defines."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("persunravel")]
    foreign = {name for base in kind.__mro__ if base not in ours for name in vars(base)}
    parts = []
    for name in dict.fromkeys(name for base in ours for name in vars(base)):
        member = inspect.getattr_static(kind, name)
        hook = name in foreign and name != "forward"
        if name.startswith("_") or name == "settings" or name.endswith("_request") or hook:
            continue
        if isinstance(member, property):
            parts.append(f"**`{kind.__name__}.{name}`**: {prose(member)}")
        elif inspect.isroutine(member) and (getattr(kind, name).__doc__ or name == "forward"):
            method = getattr(kind, name)
            parts.append(signature(f"{kind.__name__}.{name}", method))
            parts += [prose(method)] if method.__doc__ else []
    return parts


def build() -> str:
    modules = [
        importlib.import_module(name)
        for name in ("persunravel", *(f"persunravel.{r}" for r in ROOMS))
    ]
    parts = ["# API reference", "Built from the docstrings by `python -m docs.api`."]
    links = [(m.__name__, [f"[`{name}`](#{name.lower()})" for name in m.__all__]) for m in modules]
    parts.append(
        "\n".join(
            ["| Module | Names |", "|---|---|"] + [f"| `{m}` | {', '.join(n)} |" for m, n in links]
        )
    )
    seen = set()
    for module in modules:
        parts += [f"## {module.__name__}", prose(module)]
        for name in module.__all__:
            thing = getattr(module, name)
            if id(thing) in seen:
                continue
            seen.add(id(thing))
            parts.append(f"### {name}")
            if inspect.isclass(thing) and issubclass(thing, str):
                parts += [prose(thing), ", ".join(f"`{name}.{value.name}`" for value in thing)]
            elif inspect.isclass(thing) or inspect.isfunction(thing):
                parts += [signature(name, thing), prose(thing)]
                parts += members(thing) if inspect.isclass(thing) else []
            else:
                parts.append(f"`{thing}`")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")

"""Writes docs/api.md from the docstrings of the public names."""

from pathlib import Path

import griffe

DOCS = Path(__file__).parent
MODULES = ("taylorpg", "taylorpg.estimators", "taylorpg.exact", "taylorpg.sb3", "taylorpg.suite")
INTRODUCTION = """# API reference

`make docs` writes this page from the docstrings. An array's annotation gives its axes: `*` marks any number of them,
and `#` one that may have size 1.
"""


def signature(name, function):
    parts, starred = [], False
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
        if parameter.kind.value == "keyword-only" and not starred:
            parts.append("*")
        starred = starred or stars == "*" or parameter.kind.value == "keyword-only"
        default = "" if parameter.default is None or stars else f" = {parameter.default}"
        parts.append(f"{stars}{parameter.name}: {parameter.annotation}{default}")
    returns = "" if function.name == "__init__" else f" -> {function.returns}"
    line = f"{name}({', '.join(parts)}){returns}"
    if len(line) > 100:
        line = f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + f"){returns}"
    return f"```python\n{line}\n```"


def prose(member):
    for section in member.docstring.parse("google", warnings=False) if member.docstring else ():
        if section.kind.value == "parameters":
            yield "\n".join(f"- `{entry.name}`: {' '.join(entry.description.split())}" for entry in section.value)
        else:
            yield section.value


def describe(name, member, level):
    yield f"{'#' * level} `{name}`"
    if member.is_function or (member.is_class and "__init__" in member.members):
        yield signature(name, member if member.is_function else member["__init__"])
    yield from prose(member)
    inner = [m for m in member.members.values() if not m.name.startswith("_")] if member.is_class else []
    if attributes := [m for m in inner if m.is_attribute and (m.docstring or m.annotation)]:
        yield "\n".join(
            f"- `{m.name}: {m.annotation}` {' '.join(' '.join(prose(m)).split())}".rstrip() for m in attributes
        )
    for method in inner:
        if method.is_function:
            yield from describe(f"{name}.{method.name}", method, level + 1)


def page():
    package, blocks = griffe.load("taylorpg", search_paths=[DOCS.parent / "src"]), [INTRODUCTION.rstrip()]
    for path in MODULES:
        module = package if path == "taylorpg" else package[path.removeprefix("taylorpg.")]
        blocks += [f"## `{path}`", *prose(module)]
        for name in map(str, module.exports):
            blocks += describe(name, module[name], 3)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    (DOCS / "api.md").write_text(page(), encoding="utf-8")

import re
import shlex
import subprocess
import sys
from pathlib import Path

import build_api
import pytest
from driving import ROOT, cli_json, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_page_on_your_own_task_runs():
    task, *programs = blocks("docs/your-task.md", "python")
    Path("heater.py").write_text(task)
    for line in blocks("docs/your-task.md", "sh")[0].splitlines():
        subprocess.run([Path(sys.executable).with_name("taylorpg"), *shlex.split(line)[1:]], check=True)
    python("-c", "\n".join(programs))


@pytest.mark.parametrize(
    "page",
    [f"docs/{name}.md" for name in ("training", "tasks", "rules", "sac")],
)
@pytest.mark.acceptance
def test_the_examples_run(page, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(block, {})
        for line in block.splitlines() if language == "sh" else ():
            cli_json(*shlex.split(line)[1:])


def test_the_theory_pages_code_runs():
    (program,) = blocks("docs/theory.md", "python")
    exec(program, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_api_reference_is_that_of_the_docstrings():
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == build_api.page(), "run: make docs"

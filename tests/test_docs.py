"""Runs the `python` and `sh` blocks of each page in order, and follows its links."""

import inspect
import re
import shlex

import pytest
from matplotlib import pyplot
from problems import ROOT

import slopewise as sw

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs_and_the_links_lead_somewhere(page, tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text, names = page.read_text("utf-8"), {}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                run(*shlex.split(line)[1:])
    pyplot.close("all")
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()


def test_the_readme_shows_real_output(run, monkeypatch):
    monkeypatch.chdir(ROOT)
    examples = re.findall(r"```text\n\$ (.*?)\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)
    assert examples
    for command, shown in examples:
        printed = run(*shlex.split(command)[1:]).out
        for piece in shown.split("...\n"):
            assert piece.strip() in printed


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [f"sw.{name}" for name in sw.__all__] + [f"`{name}(" for name in sw.plot.__all__]
    names += [f"`{name}`" for name in inspect.signature(sw.fit).parameters if name != "data"]
    assert [name for name in names if name not in text] == []

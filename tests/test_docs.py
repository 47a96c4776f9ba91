"""Run the manual. A `sh` or `python` block is an example; a `bash` block needs a cluster, Docker or an idle machine."""

import re
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from launching import launch

from lugt_mpi.config import Config, flag_of

PROJECT = Path(__file__).parent.parent
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def marked(page):
    return pytest.param(page, id=page.name, marks=pytest.mark.torch if page.name == "models.md" else pytest.mark.slow)


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if examples(page)])
def test_the_examples_run(page, here):
    (here / "examples").symlink_to(PROJECT / "examples")
    for language, code in examples(page):
        if language == "python":
            (here / "example.py").write_text(code)
        launch([sys.executable, "example.py"] if language == "python" else ["bash", "-ec", code], 400)


def test_links_lead_somewhere_and_every_option_is_documented():
    for page in PAGES:
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    manual = "".join(page.read_text() for page in PAGES)
    assert [each.name for each in fields(Config) if flag_of(each.name) not in manual] == []


def test_the_manual_shows_the_example_method_as_it_is():
    assert (PROJECT / "examples/momentum_tracking.py").read_text() in (PROJECT / "docs/own-methods.md").read_text()

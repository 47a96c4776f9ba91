"""Run the manual. A `sh` or `python` block is an example; a `bash` block needs a cluster, Docker or much time."""

import inspect
import re
import sys
from dataclasses import fields
from pathlib import Path
from typing import get_args

import list_options
import pytest
from launching import launch

import lugt_mpi
from lugt_mpi.config import Config, flag_of
from lugt_mpi.results import RUN_FILES
from lugt_mpi.results.record import Cause, Record

PROJECT = Path(__file__).parent.parent
README = PROJECT / "README.md"
PAGES = [README, *sorted(PROJECT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def marked(page):
    return pytest.param(page, id=page.name, marks=pytest.mark.torch if page.name == "models.md" else pytest.mark.slow)


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if examples(page)])
def test_the_examples_run(page, here):
    (here / "examples").symlink_to(PROJECT / "examples")
    for language, code in examples(page):
        if language == "python":
            (here / "example.py").write_text(code)
        launch([sys.executable, "example.py"] if language == "python" else ["bash", "-ec", code], 400)


def test_links_lead_to_a_file_and_its_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    contents = README.read_text().partition("## Manual")[2]
    assert [page.name for page in PAGES if page != README and f"(docs/{page.name})" not in contents] == []


def test_the_page_of_options_is_up_to_date():
    assert list_options.PAGE.read_text("utf-8") == list_options.page(), "run: python scripts/list_options.py"


def test_every_option_is_listed_and_also_explained():
    listing = list_options.PAGE.read_text("utf-8")
    manual = "".join(page.read_text() for page in PAGES if page.name != list_options.PAGE.name)
    flags = [flag_of(each.name) for each in fields(Config)]
    assert [flag for flag in flags if not re.search(rf"^\| `{flag}[ `]", listing, re.MULTILINE)] == []
    assert [flag for flag in flags if flag not in manual] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [("running.md", [*RUN_FILES, *(each.name for each in fields(Record))]), ("stopping.md", get_args(Cause.__value__))],
)
def test_a_table_explains_all_that_a_run_can_write(page, names):
    first_cells = "".join(re.findall(r"^\|[^|]*", (PROJECT / "docs" / page).read_text(), re.MULTILINE))
    assert [name for name in names if f"`{name}`" not in first_cells] == []


def test_the_manual_shows_the_example_method_as_it_is():
    assert (PROJECT / "examples/momentum_tracking.py").read_text() in (PROJECT / "docs/own-methods.md").read_text()


@pytest.mark.parametrize("name", ["solve", "sweep", "resume", "load", "Result", "Sweep"])
def test_the_python_interface_shows_its_signatures(name):
    public = getattr(lugt_mpi, name)
    for each in (public, *filter(inspect.isfunction, vars(public).values())):
        assert inspect.signature(each).parameters

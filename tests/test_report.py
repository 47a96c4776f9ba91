import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from launching import read_result

import lugt_mpi
from lugt_mpi.report.diagrams import bound_figure
from lugt_mpi.report.figures import curves_figure
from lugt_mpi.report.grouping import group_runs
from lugt_mpi.report.listings import cost_table
from lugt_mpi.report.options import ReportOptions
from lugt_mpi.report.quantities import METRICS
from lugt_mpi.report.style import render
from lugt_mpi.report.view import View
from lugt_mpi.results.saved import find_runs

HOSTILE = r"=<script>$\frac{$ & 100% _x"
SMALL = ("--agents", 4, "--samples", 30, "--dim", 3)


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_a_report_counts_failures_and_keeps_labels_as_text(cli, here):
    cli(
        "sweep",
        *SMALL,
        "--method",
        "lu-gt,fedlin",
        "--step-size",
        "auto,9",
        "--seed",
        "0,1,2",
        "--out",
        "s",
        "--name",
        HOSTILE,
    )
    cli(*SMALL, "--step-size", "theory", "--every-iteration", "--rounds", 5, "--test-fraction", 0.2, "--out", "t")
    cli("report", "s", "t", "--out", "report")

    page = Tags((here / "report/report.html").read_text())
    assert "script" not in page.tags
    assert HOSTILE in page.text
    assert "fedlin needs the exact average" in page.text
    assert len(page.sources) == len(list(here.glob("report/*.pdf"))) == len(list(here.glob("report/*.png"))) == 14
    for figure in here.glob("report/*.pdf"):
        assert b"/FontFile2" in figure.read_bytes()
        assert b"/Type3" not in figure.read_bytes()
        assert len(figure.with_name(f"{figure.stem}-data.csv").read_text().splitlines()) > 1
    assert all(source.startswith("data:image/png") for source in page.sources)
    assert r"frac$\{${\char36} \& 100\% \_x" in (here / "report/cost.tex").read_text()

    header = "graph,series,runs,failed,step,rounds,exchanges,bytes,gradients,seconds,failures"
    assert (here / "report/cost.csv").read_text().startswith(header)
    rows = [row for row in csv.DictReader((here / "report/cost.csv").read_text().splitlines()) if row["runs"] == "3"]
    diverged, tuned = sorted(rows, key=lambda row: row["rounds"])
    assert tuned["series"].startswith("'" + HOSTILE)
    assert (diverged["failures"], diverged["rounds"]) == ("3 diverged", "")
    rounds = [read_result(cell)["rounds_to_tol"] for cell in here.glob("s/cells/lu-gt*auto*")]
    assert float(tuned["rounds"]) == np.median(rounds)


def test_a_band_spans_the_seeds(cli):
    cli("sweep", *SMALL, "--seed", "0,1,2", "--rounds", 5, "--tol", 0, "--step-size", 0.001, "--out", "s")
    (series,) = group_runs(find_runs(["s"]))
    expected = np.sort([run.curves["stationarity"] for run in series.runs], axis=0)
    np.testing.assert_allclose(series.band("round", "stationarity")[1:], expected)


def test_a_later_format_is_refused(cli, here):
    (here / "result.json").write_text('{"format_version": 99}')
    assert "upgrade" in cli("report", ".", code=2)


def change_result(folder, **changes):
    Path(folder, "result.json").write_text(json.dumps(read_result(folder) | changes))


def costs(*folders):
    table = cost_table(View(group_runs(find_runs(folders)), ReportOptions()))
    return list(csv.DictReader(table.csv().decode().splitlines()))


def test_a_run_that_only_dipped_below_the_tolerance_is_a_failure(cli):
    cli(*SMALL, "--out", "run", "--no-plot")
    change_result("run", status="max-rounds")  # as format 1 stores a noisy run: with its costs to the first dip
    (row,) = costs("run")
    assert (row["failed"], row["failures"], row["rounds"], row["seconds"]) == ("1", "1 max-rounds", "", "")


def test_curves_with_nothing_to_draw_on_a_logarithmic_axis(cli):
    cli("--agents", 8, "--topology", "complete", "--local-steps", 1, "--out", "agreed")
    cli(*SMALL, "--step-size", "theory", "--every-iteration", "--rounds", 0, "--out", "unmoved")
    assert not lugt_mpi.load("agreed").history["consensus_error"].any()
    view = View(group_runs(find_runs(["agreed", "unmoved"])), ReportOptions())
    agreed = curves_figure(view, METRICS["consensus_error"], view.cost).figure
    assert "0 throughout" in [text.get_text() for text in agreed.axes[0].texts]
    unmoved = bound_figure(view, [each for each in view.series if each.has("bound_left")]).figure
    assert all(render(figure, "png") for figure in (agreed, unmoved))


def test_seeds_that_have_converged_draw_no_floor(cli):
    cli("sweep", *SMALL, "--seed", "0,1,2", "--step-size", 0.0005, "--out", "s")
    (series,) = group_runs(find_runs(["s"]))
    first, middle, last = sorted((run.curves["stationarity"] for run in series.runs), key=len)
    assert len(first) < len(middle) < len(last)
    where, low, median, high = series.band("round", "stationarity")
    assert where[np.isfinite(median)][-1] == len(middle) - 1
    alone = slice(len(middle), None)
    np.testing.assert_allclose([low[alone], high[alone]], [last[alone]] * 2)

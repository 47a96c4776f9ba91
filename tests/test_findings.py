"""What a report says and draws, on runs whose histories are written here so that the answers are known."""

import csv
import json
import shutil
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from launching import read_result
from matplotlib.colors import to_rgb

import lugt_mpi
from lugt_mpi.methods import METHODS
from lugt_mpi.report import colours, names
from lugt_mpi.report.figures import against_figure, curves_figure, ranking_figure
from lugt_mpi.report.findings import findings
from lugt_mpi.report.grouping import group_runs
from lugt_mpi.report.listings import ranking_table
from lugt_mpi.report.options import ReportOptions
from lugt_mpi.report.ranking import Score, contests
from lugt_mpi.report.style import render
from lugt_mpi.report.view import View
from lugt_mpi.results.saved import find_runs


@pytest.fixture(scope="module")
def real_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    lugt_mpi.solve(agents=4, samples=30, dim=3, step_size=1e-3, rounds=2, no_plot=True, out=folder)
    return folder


@pytest.fixture
def add(real_run, here):
    """A run of so many rounds. One costs 2 exchanges, `size` bytes, `batch_size` / 100 passes and 1 ms."""

    def add(length, status="converged", method="lu-gt", local_steps=5, size=1000, columns=None, **options):
        folder = shutil.copytree(real_run, here / f"runs/{len(list(here.glob('runs/*'))):03}")
        rounds = np.arange(length + 1)
        costs = {"exchanges": 2, "bytes": size, "gradients": 5, "seconds": 1e-3}
        costs["passes"] = options.get("batch_size", 100) / 100
        history = {"round": rounds, **{name: each * rounds for name, each in costs.items()}}
        history |= {"stationarity": np.geomspace(1, 1e-12, length + 1), **(columns or {})}
        np.savetxt(
            folder / "history.csv", np.array([*history.values()]).T, "%.17g", ",", header=",".join(history), comments=""
        )
        record = read_result(folder) | {"clock": options.get("clock", "real")}
        record |= {f"{name}_to_tol": each * length for name, each in {"rounds": 1, **costs}.items()}
        record |= {"status": status, "method": method, "local_steps": local_steps, "history_rows": length + 1}
        record |= {"rounds": length, "exchanges": 2 * length, "emulated": bool(options.get("latency"))}
        record["config"] |= {"rounds": None, **options}
        (folder / "result.json").write_text(json.dumps(record))

    return add


def view(**options):
    return View(group_runs(find_runs(["runs"])), ReportOptions(**options))


def said(**options):
    return findings(seen := view(**options), contests(seen))


def table(**options):
    return ranking_table(seen := view(**options), contests(seen)).lines()


def drawn(**options):
    return curves_figure(seen := view(**options), seen.metric, seen.cost)


def legend(chart):
    return [text.get_text() for text in chart.figure.legends[0].get_texts()]


def titles(chart):
    return [axes.get_title() for axes in chart.figure.axes]


def test_the_finding_names_the_best_and_its_margin_over_another_method(add):
    for method, steps, rounds in [("led", 1, 50), ("led", 5, 40), ("k-gt", 1, 100), ("k-gt", 5, 90)]:
        add(rounds, method=method, local_steps=steps)
    add(10, "diverged", method="dgd", local_steps=1)
    assert said() == [
        "LED (T_o = 5) was best, reaching a tolerance of 1e-12 in 40 rounds. "
        "The best of another method, K-GT (T_o = 5), took 2.25 times that: 90. "
        "The last to reach it, K-GT (T_o = 1), took 2.5 times that: 100. Not reached by DGD (T_o = 1)."
    ]


def test_a_near_thing_is_no_clear_win(add):
    for seed, rounds in enumerate([100, 110, 130]):
        add(rounds, seed=seed)
        add(rounds + 10, seed=seed, method="led")
    assert said()[0].endswith("took 1.09 times that: 120. The ranges of their seeds overlap.")
    add(111, method="k-gt")
    assert said()[0].startswith("LU-GT and K-GT tied, within 2%")


def test_settings_compete_only_under_the_same_conditions(add):
    for partition, rounds in [("sorted", 400), ("dirichlet:0.1", 200), ("iid", 10), ("dirichlet:10.0", 20)]:
        add(rounds, partition=partition)
        add(rounds * (2 if partition == "iid" else 3), partition=partition, method="led")
    assert said()[0] == "LU-GT was best in all 4 cases: the next took 2 to 3 times the rounds."
    assert titles(drawn()) == ["IID", "Dirichlet(10)", "Dirichlet(0.1)", "Sorted by label"]
    assert view().against == "partition"


def test_compression_is_judged_in_bytes(add):
    add(100)
    add(200, size=100, compress="top-k:2")
    assert said() == [
        "Top-2 was best, reaching a tolerance of 1e-12 in 20 kB. The next, uncompressed, took 5 times that: 100 kB."
    ]
    add(900, size=100, compress="top-k:2", consensus_step=0.1)
    assert len(said()) == 1  # it is a choice, and makes no case of its own
    assert said(x_axis="rounds")[0].startswith("Uncompressed")


def test_times_of_different_kinds_never_compete(add):
    add(100, method="led", latency=0.001)
    add(10, method="lu-gt", latency=0.001, clock="simulated")
    add(50, method="k-gt")
    text = " ".join(said())
    assert all(f"{time} time" in text for time in ("100 ms of emulated", "10 ms of simulated", "50 ms of measured"))
    assert "was best" not in text
    for chart in (drawn(), drawn(panel=[])):
        labels = sorted(axes.get_xlabel() for axes in chart.figure.axes)
        assert labels == ["emulated seconds", "measured seconds", "simulated seconds"]


def test_a_budget_is_judged_at_equal_passes_and_at_its_end(add):
    for batch, gain in [(10, 0.004), (40, 0.0045)]:
        add(100, "max-rounds", batch_size=batch, columns={"test_accuracy": 0.5 + gain * np.arange(101)})
    assert said() == [
        "Batch size 10 had the highest held-out accuracy after 10 passes over the data: 90.0%. "
        "The next, batch size 40, had 61.3%, or 28.7 points less. "
        "Some ran on, and batch size 40 ended best: 95.0% after 40 passes over the data."
    ]
    assert [line.split() for line in table()[1:]] == [
        ["batch", "size", "10", "90.0%", "10", "90.0%"],
        ["batch", "size", "40", "95.0%", "40", "61.3%"],
    ]


def test_rounding_errors_tie_and_a_diverged_run_is_last(add):
    for method, status, end in [
        ("led", "max-rounds", 1e-32),
        ("k-gt", "max-rounds", 1e-30),
        ("dgd", "diverged", 1e-40),
    ]:
        add(10, status, method=method, columns={"stationarity": np.geomspace(1, end, 11)})
    assert said()[0].startswith("LED and K-GT tied for the lowest")
    assert said()[0].endswith("DGD diverged.")


def test_a_metric_of_few_rows_is_drawn_whole(add):
    values = np.full(9001, np.nan)
    values[1::1000] = -np.arange(9)  # in no row that thinning keeps
    for method, factor in [("led", 1), ("k-gt", 2)]:
        add(9000, "max-rounds", method=method, columns={"my $core": factor * values})
    assert said(metric="my $core")[0].startswith("K-GT had the lowest my $core after 9,000 rounds: -16.")
    assert said(metric="my $core", best="highest")[0].startswith("LED had the highest")
    chart = drawn(metric="my $core")
    assert [row[2:4] for row in chart.rows if row[1] == "LED"] == [[1 + 1000 * k, -k] for k in range(9)]
    assert chart.figure.axes[0].get_yscale() == "linear"


def test_the_saved_numbers_are_those_drawn(add):
    for steps, seed in product((1, 2, 8), range(3)):
        add(1000 // steps + 10 * seed, local_steps=steps, seed=seed)
    chart = drawn()
    points = np.concatenate([line.get_xydata() for line in chart.figure.axes[0].lines])
    np.testing.assert_array_equal(points, np.array([row[2:4] for row in chart.rows], dtype=float))
    chart = against_figure(Score(seen := view(), True), contests(seen), seen.against)
    assert [row[2:] for row in chart.rows] == [["1", 1010, 1000, 1020], ["2", 510, 500, 520], ["8", 135, 125, 145]]
    assert list(chart.figure.axes[0].lines[0].get_ydata()) == [1010, 510, 135]


def test_a_zero_is_not_interpolated_into_a_tiny_error(add):
    for seed, pace in enumerate([1.0, 1.3]):
        columns = {"seconds": pace * np.arange(4), "consensus_error": np.array([0, 1, 0.1, 0.01])}
        add(3, "max-rounds", seed=seed, columns=columns)
    add(3, "max-rounds", seed=2, columns={"seconds": np.array([0, 0.2, 0.5, 5]), "consensus_error": np.arange(4)})
    assert drawn(metric="consensus-error", x_axis="seconds").figure.axes[0].get_ylim()[0] > 1e-3


def test_what_follows_from_another_option_gets_no_role(add):
    add(10, method="extra", local_steps=1, rounds=500)
    add(20, method="led", local_steps=10, rounds=50)
    assert legend(drawn()) == ["EXTRA, 500 rounds", "LED, $T_o$ = 10, 50 rounds"]
    add(30, method="led", local_steps=2, name="ours")
    assert legend(drawn())[-1] == "ours"


@pytest.mark.parametrize(
    "roles",
    [
        {},
        {"panel": []},
        {"colour": ["rho"]},
        {"panel": ["method"], "line_style": []},
        {"panel": [], "colour": ["T_o"], "line_style": ["ρ"]},
        {"panel": [], "colour": [], "line_style": []},
    ],
)
def test_no_two_lines_of_a_panel_look_alike(add, roles):
    for method, steps, rho in product(("led", "k-gt"), (1, 2, 5, 10), (0.1, 1)):
        add(5, method=method, local_steps=steps, rho=rho)
    panels = [axes.lines for axes in drawn(**roles).figure.axes]
    assert sum(map(len, panels)) == 16
    for lines in panels:
        assert len({(line.get_color(), line._unscaled_dash_pattern, line.get_marker()) for line in lines}) == len(lines)


def test_the_user_chooses_roles_labels_and_width(add):
    for method, steps in product(("lu-gt", "led"), (1, 5)):
        add(5, method=method, local_steps=steps)
    labels = [["lu-gt", "ours"], ["local-steps=1", "no local steps"], ["rounds", "k"], ["stationarity", "error"]]
    chart = drawn(panel=["method"], label=labels, width=5.5)
    assert (titles(chart), legend(chart)) == (["ours", "LED"], ["no local steps", "$T_o$ = 5"])
    assert (chart.figure.axes[0].get_xlabel(), chart.figure.axes[0].get_ylabel()) == ("k", "error")
    assert b"/MediaBox [ 0 0 396 " in render(chart.figure, "pdf")


def test_a_method_keeps_its_colour_and_shares_it_with_none(add):
    assert METHODS.keys() <= names.METHODS.keys() == colours.OF_METHODS.keys()
    fixed = [np.array(to_rgb(colour)) for colour in (*colours.OF_METHODS.values(), *colours.SPARE)]
    assert min(np.linalg.norm(one - other) for one, other in combinations(fixed, 2)) > 0.12

    def colour_of():
        chart = drawn()
        return dict(
            zip(
                dict.fromkeys(row[1] for row in chart.rows),
                (line.get_color() for line in chart.figure.axes[0].lines),
                strict=True,
            )
        )

    for method in ("led", "/a/own.py:Mine"):
        add(5, method=method)
    few = colour_of()
    for method in (*names.METHODS.keys() - {"led"}, *(f"/a/own.py:Other{index}" for index in range(12))):
        add(5, method=method)
    assert len(set(colour_of().values())) == 38
    assert few.items() <= colour_of().items()


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("slow", "3:5,7:2.5", "agent 3 slowed 5× and agent 7 slowed 2.5×"),
        ("latency", 0.002, "latency 2 ms"),
        ("bandwidth", 1e8, "bandwidth 100 Mbit/s"),
        ("compress", "quantize:4", "4-bit"),
        ("asynchronous", True, "asynchronous"),
        ("param.rho", 2, "rho = 2"),
        ("a_later_option", "on", "a later option on"),
    ],
)
def test_values_in_words(option, value, words):
    assert names.value_names(option, value, str(value))[0] == words


def test_a_ranking_says_why_a_setting_has_no_point(add):
    add(10)
    add(10, "diverged", method="led")
    chart = ranking_figure(Score(seen := view(), True), contests(seen))
    assert [text.get_text() for text in chart.figure.axes[0].texts] == ["10", "diverged"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--metric accuracy", "choose from stationarity"),
        ("--x-axis local-steps", "use --against local-steps"),
        ("--panel rho", "choose from local-steps"),
        ("--label lugt ours", "'T_o = 1'"),
        ("--width 3.5", "with a unit"),
        ("--width 90in", "2in to 20in"),
    ],
)
def test_a_bad_choice_names_the_cure_and_writes_nothing(add, cli, words, message):
    add(5)
    add(5, local_steps=1)
    assert message in cli("report", "runs", *words.split(), code=2)
    assert not Path("runs/report").exists()


@pytest.mark.slow
def test_a_report_on_a_budget_shows_no_failures(cli, here):
    options = "--agents 4 --samples 30 --dim 3 --problem logistic --test-fraction 0.3 --rounds 20 --batch-size 4"
    cli("sweep", *options.split(), "--step-size", "0.001,0.01,0.1", "--seed", "0,1,2", "--out", "s")
    printed = cli("report", "s", "--width", "84mm")
    page = (here / "s/report/report.html").read_text()
    assert not any(word in text for word in (">failed<", "max-rounds", ">–<") for text in (page, printed))
    best = next(csv.DictReader((here / "s/report/ranking.csv").read_text().splitlines()))
    finals = {}
    for record in map(read_result, here.glob("s/cells/*")):
        finals.setdefault(record["step_size"], []).append(record["final"]["test_accuracy"])
    assert float(best["final held-out accuracy"]) == max(map(np.median, finals.values()))
    assert f"{max(map(np.median, finals.values())):.1%}" in page.split('class="lead"')[1].split("</p>")[0]

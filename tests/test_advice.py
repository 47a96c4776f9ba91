"""`advise` against runs of its command and against sweeps, which share none of its forecasts, prices or bounds."""

import itertools
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from launching import PRODUCT, flags, launch, mpirun, read_result

from lugt_mpi.experiments import prices
from lugt_mpi.methods import METHODS

PROJECT = Path(__file__).parent.parent
SMALL = {"agents": 6, "topology": "ring", "samples": 12, "dim": 8, "tol": 1e-8}
LINKS = {"clock": "simulated", "latency": "1ms", "bandwidth": "1Mbit"}
GIVEN = SMALL | LINKS | {"gradient_time": "0.2ms"}
CHOICE = ("method", "gossip", "local_steps", "compress")


@pytest.fixture
def advise(cli):
    def run(**options):
        cli("advise", *flags(out="advice", overwrite=True, no_plot=True, **options))
        return json.loads(Path("advice/advice.json").read_text())

    return run


def choice_of(fields):
    return tuple(fields[name] for name in CHOICE)


def all_choices(advice):
    return [choice_of(each) for each in (*advice["candidates"], *advice["ruled_out"])]


def run_command(cli, advice):
    cli(*shlex.split(advice["command"])[3:], "--out", "run", "--overwrite")
    return read_result("run")


@pytest.mark.parametrize(
    "options",
    [
        {"method": ["apapc", "heavy-ball"], "gossip": "single", "jitter": "1ms", "uplink": "1Mbit", "slow": "2:5"},
        {"method": ["lt-admm", "led"], "local_steps": [2, 5], "param": "penalty=2", "name": "it's $HOME"},
        {"method": "lu-gt", "local_steps": 1, "gossip": "single", "compress": "top-k:4"},
        {"l1": 0.5, "constraint": "box:-1:1", "gossip": "single", "local_steps": [1, 2]},
        {"topology": "directed-ring", "local_steps": 1},
        {"topology": "ring+star", "local_steps": [1, 2]},
        {"loss": 0.1, "absent": 0.1, "method": ["lu-gt", "led", "admm"], "local_steps": 1},
    ],
    ids=lambda options: next(iter(options)),
)
def test_the_command_does_what_was_predicted(cli, advise, options):
    advice = advise(**GIVEN | options)
    best, result = advice["best"], run_command(cli, advice)
    assert best["confirmed"]
    assert choice_of(result["config"]) == choice_of(best)
    assert result["tuning"] is None
    assert result["rounds_to_tol"] == best["rounds"]
    assert result["seconds_to_tol"] == pytest.approx(best["predicted_seconds"], rel=1e-6)


def test_a_users_method_and_objective_in_a_folder_with_an_awkward_name(cli, advise, here):
    folder = here / "it's mine"
    folder.mkdir()
    shutil.copy(PROJECT / "examples/momentum_tracking.py", folder)
    shutil.copy(PROJECT / "tests/cases/objectives.py", folder)
    method, problem = f"{folder}/momentum_tracking.py:MomentumTracking", f"{folder}/objectives.py:Bowl"
    advice = advise(**LINKS, agents=5, topology="ring", method=method, problem=problem, gossip="single", tol=1e-8)
    assert advice["best"]["method"] == method
    assert run_command(cli, advice)["rounds_to_tol"] == advice["best"]["rounds"]


def test_options_from_a_file_reach_the_command(cli, advise, here):
    (here / "net.toml").write_text("bandwidth = 1e6\nlatency = 1e-5\nslow = { 2 = 5 }\ngradient-time = 1e-3")
    advice = advise(**SMALL, config="net.toml", clock="simulated", method="led", gossip="single", local_steps=2)
    assert run_command(cli, advice)["seconds_to_tol"] == pytest.approx(advice["best"]["predicted_seconds"])


def test_every_exact_method_is_a_candidate_and_identical_ones_come_once(cli, advise):
    advice = advise(**GIVEN)
    assert run_command(cli, advice)["seconds_to_tol"] == pytest.approx(advice["best"]["predicted_seconds"])
    choices = all_choices(advice)
    assert len(choices) == len(set(choices))
    exact = {name for name, method in METHODS.items() if not method.biased}
    assert {each[0] for each in choices} == exact - {"atc-gt", "next", "scaffold", "exact-diffusion"}
    assert {each[2] for each in choices if each[0] == "scaffnew"} == {2, 5, 10, 20, 50}


def test_a_special_case_stands_in_where_its_method_cannot_run(advise):
    methods = {each[0] for each in all_choices(advise(**GIVEN | {"topology": "directed-ring", "local_steps": 1}))}
    assert methods == {"lu-gt", "diging", "next", "push-pull", "momentum-tracking"}


def test_lists_narrow_the_candidates_but_not_what_they_are_compared_with(cli, advise):
    lists = {"method": ["led", "extra"], "gossip": ["single"], "local_steps": [2, 10], "compress": ["none", "float16"]}
    advice = advise(**GIVEN, **lists)
    listed = [("led", "single", 2), ("led", "single", 10), ("extra", "single", 1)]
    assert set(all_choices(advice)) == {(*each, compress) for each in listed for compress in (None, "float16")}
    cli(*flags(**GIVEN, out="plain", no_plot=True))
    gain = read_result("plain")["seconds_to_tol"] / advice["best"]["predicted_seconds"]
    assert advice["plain_lu_gt"]["gain"] == pytest.approx(gain, rel=0.1)
    assert advice["tuned_lu_gt"]["gain"] <= advice["plain_lu_gt"]["gain"]


def test_the_map_has_what_its_winners_take_on_those_links(cli, advise):
    advice = advise(**GIVEN, gossip="single", local_steps=1)
    table, winners = advice["map"], set()
    for row, column in [(0, -1), (-1, -1), (0, 0)]:
        winner = advice["candidates"][table["winner"][row][column]]
        winners.add(choice_of(winner))
        links = {"latency": table["latency"][row], "bandwidth": f"{table['bandwidth'][column]}bit"}
        chosen = {name: winner[name] or "none" for name in CHOICE}
        cli(*flags(**GIVEN | links, **chosen, out="run", overwrite=True, no_plot=True))
        result = read_result("run")
        a_round = result["seconds_to_tol"] / result["rounds_to_tol"]
        assert table["seconds"][row][column] == pytest.approx(winner["rounds"] * a_round, rel=1e-3)
    assert len(winners) > 1


def test_noise_in_the_step_times_leaves_the_table_alone(advise, monkeypatch):
    """Several of these send the same, and differ only in a little computing."""

    def table(factors):
        noise = itertools.cycle(factors)
        monkeypatch.setattr(prices, "measure_steps", lambda *_: np.full(SMALL["agents"], 1e-6 * next(noise)))
        advice = advise(**SMALL, clock="simulated", latency="1ms", l1=0.5, gossip="exact", local_steps=[1, 2])
        return [choice_of(advice["candidates"][place]) for place in advice["shortlist"]]

    assert table([1, 1.3]) == table([1.3, 1])


def test_newton_is_compressed_on_narrow_links(advise):
    problem = GIVEN | {"problem": "logistic", "regularizer": "l2", "method": "newton", "gossip": "exact"}
    advice = advise(**problem | {"latency": "10us"})
    assert advice["best"]["compress"] in ("float16", "float32")
    assert all(advice["candidates"][place]["confirmed"] for row in advice["map"]["winner"] for place in row)


def test_not_waiting_is_a_candidate_only_among_unequals(cli, advise):
    lists = {"method": "lu-gt", "gossip": "single", "local_steps": [1, 2], "compress": "none"}
    equal = advise(**GIVEN, **lists)
    assert not any(each["asynchronous"] for each in (*equal["candidates"], *equal["ruled_out"]))
    advice = advise(**GIVEN | {"gradient_time": "1ms"}, **lists, slow="2:8")
    result = run_command(cli, advice)
    assert advice["best"]["asynchronous"]
    assert result["config"]["asynchronous"]
    assert result["seconds_to_tol"] == pytest.approx(advice["best"]["predicted_seconds"])


def test_not_waiting_has_no_row_at_a_t_o_that_was_not_searched_for(advise):
    slow_links = GIVEN | {"latency": "5ms", "gradient_time": "1ms", "slow": "2:8"}
    advice = advise(**slow_links, method=["lu-gt", "apapc"], gossip="single", compress="none", local_steps=[1, 2, 5])
    rows = [advice["candidates"][place] for place in advice["shortlist"]]
    assert any(each["asynchronous"] for each in advice["candidates"])
    assert not any(each["asynchronous"] for each in rows)


def test_plain_lu_gt_is_given_once_where_its_own_t_o_is_its_best(cli):
    options = GIVEN | {"method": "lu-gt", "gossip": "exact", "compress": "none", "gradient_time": "1ms"}
    printed = cli("advise", *flags(**options, local_steps=5, out="advice", no_plot=True))
    assert printed.count("with T_o = 5, takes") == 1


def test_one_agent_gets_advice_without_the_methods_on_edges(advise):
    advice = advise(**GIVEN | {"agents": 1}, method=["admm", "lt-admm", "lu-gt"], local_steps=1)
    assert {each[0] for each in all_choices(advice)} == {"lu-gt"}


def test_newton_is_left_out_when_m_is_too_large(advise):
    wide = {"agents": 3, "samples": 4, "dim": 1001, "regularizer": "l2", "rho": 100, "method": ["newton", "apapc"]}
    assert {each[0] for each in all_choices(advise(**GIVEN | wide, gossip="single", local_steps=1))} == {"apapc"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step_size": 0.1}, "drop --step-size"),
        ({"seed": [1, 2]}, "one --seed"),
        ({"param": "nothing=1"}, "has a parameter nothing"),
        ({"method": "dgd", "gossip": "single"}, "stops short"),
        ({"method": "led", "topology": "directed-ring"}, "directed"),
        ({"method": "led", "gossip": "single", "rounds": 3}, "more --rounds"),
    ],
)
def test_refusals(cli, here, options, message):
    assert message in cli("advise", *flags(**GIVEN | options), code=2)
    assert not [path for path in here.rglob("*") if path.is_file()]


@pytest.mark.parametrize("asked", [0, 3, 12])
def test_an_interruption_leaves_nothing(cli, here, stop_after, asked):
    stop_after(asked)
    assert "Interrupted" in cli("advise", *flags(**GIVEN, method="led", gossip="single", local_steps=1), code=1)
    assert not [path for path in here.rglob("*") if path.is_file()]


@pytest.mark.slow
def test_the_bounds_hold_and_the_choice_is_the_best_of_a_sweep(cli, advise):
    methods = ["lu-gt", "k-gt", "led", "lt-admm", "extra", "apapc"]
    problem = GIVEN | {"samples": 6, "regularizer": "l2", "rho": 0.1, "gradient_time": "20us", "method": methods}
    problem |= {"gossip": ["single", "exact"], "local_steps": [1, 2, 5, 20, 50], "compress": "none"}
    advice = advise(**problem)
    cli("sweep", *flags(**problem, out="sweep", no_plot=True))
    cells = [read_result(path.parent) for path in Path("sweep").rglob("result.json")]
    seconds = {choice_of(cell["config"]): cell["seconds_to_tol"] or np.inf for cell in cells}
    assert advice["best"]["predicted_seconds"] <= 1.15 * min(seconds.values())
    assert advice["ruled_out"]
    assert all(each["least_seconds"] <= 1.1 * seconds[choice_of(each)] for each in advice["ruled_out"])


@pytest.mark.slow
@pytest.mark.parametrize("links", [{"latency": "20ms"}, {}], ids=["emulated", "measured"])
def test_on_ranks(here, links):
    problem = flags(agents=8, topology="star", samples=200, dim=5, tol=1e-8, local_steps=[1, 2], **links)
    problem += flags(method=["lu-gt", "led", "newton", "admm"], gossip=["single", "exact"])
    printed = launch([*mpirun(2), *PRODUCT, "advise", *problem, "--out", "advice"], 300).stdout
    advice = json.loads((here / "advice/advice.json").read_text())
    assert advice["emulated"] == bool(links)
    assert advice["link"]["latency"] == 0.02 if links else 0 < advice["link"]["latency"] < 0.02
    assert advice["command"] in printed
    assert (here / "advice/advice.png").exists()
    launch(["sh", "-c", advice["command"] + " --out run --no-plot"])
    assert read_result("run")["rounds_to_tol"] == advice["best"]["rounds"]

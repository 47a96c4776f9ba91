"""Sweeps, callbacks and notebooks."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import random_data

from lugt_mpi import InputError, load, resume, solve, sweep
from lugt_mpi.methods import METHODS

RUN = {"step_size": 1e-3, "rounds": 20, "jit": "off"}
SMALL = {"agents": 4, "samples": 20, "dim": 3, **RUN}
FIRST, SECOND = random_data(2, rows=40)


def test_a_sweep_gives_a_table_and_leaves_nothing(here):
    found = sweep(**SMALL, rho=np.logspace(-2, 0, 2), seed=range(2), method=["led", "fedlin"], topology="ring")
    table = found.table()
    assert list(table.columns[:4]) == ["method", "rho", "seed", "status"]
    assert table.groupby("method").status.agg(set).to_dict() == {"led": {"max-rounds"}, "fedlin": {"not run"}}
    assert [result is None for result in found.results] == (table.method == "fedlin").tolist()
    assert_array_equal(found.results[0].x, solve(**SMALL, rho=0.01, method="led", topology="ring").x)
    assert not list(here.iterdir())


def test_a_saved_sweep_resumes_and_loads_as_its_csv(here):
    assert not sweep(**SMALL, batch_size=[None, 4], max_time=0, out="s").finished
    assert resume("s").finished
    pd.testing.assert_frame_equal(load("s").table().fillna(0), pd.read_csv("s/runs.csv").fillna(0), check_dtype=False)


def test_objects_are_swept_by_name_and_never_mixed_up(here):
    data, graphs = {"first": FIRST, "second": SECOND}, {"path": nx.path_graph(4), "star": nx.star_graph(4)}
    options = {"topology": graphs, "seed": [0, 1], "method": METHODS["led"], "out": "s", **RUN}
    found = sweep(data, **options)
    assert len(found) == 8
    for row, result in zip(found.table().itertuples(), found.results, strict=True):
        alone = solve(data[row.data], topology=graphs[row.topology], seed=row.seed, method="led", **RUN)
        assert_array_equal(result.x, alone.x)
    assert sweep(data, **options).table().equals(found.table())  # with the same times, so nothing ran again
    with pytest.raises(InputError, match=r"data changed.*--overwrite"):
        sweep({"first": SECOND, "second": FIRST}, **options)
    with pytest.raises(InputError, match=r"call lugt_mpi\.sweep again"):
        resume("s")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": [FIRST, SECOND]}, "one data set or several"),
        ({"seed": []}, "empty"),
        ({"seed": range(10**12)}, "100,000"),
        ({"seed": range(1000), "dim": range(1, 1000)}, "100,000"),
        ({"sead": [1]}, "did you mean 'seed'"),
        ({"callback": print}, "no callback"),
        ({"method": "fedlin"}, "--gossip exact"),
    ],
)
def test_bad_sweeps(options, message):
    with pytest.raises(InputError, match=message):
        sweep(**options)


@pytest.mark.parametrize("options", [{}, {"record_every": 7}, {"every_iteration": True}, {"step_size": "auto"}])
def test_a_callback_sees_each_record_and_changes_nothing(options):
    seen = []
    watched = solve(**SMALL | options, callback=lambda *record: seen.append(record) or "not True")
    assert_array_equal(watched.x, solve(**SMALL | options).x)
    assert [round for _, round in seen] == watched.history["round"].tolist()
    assert_allclose([mean @ mean for mean, _ in seen], watched.history["mean_norm"], rtol=1e-12)


def test_a_callback_stops_the_run_where_it_is_and_it_can_go_on(here):
    stopped = solve(**SMALL, callback=lambda x_mean, round: round == 11, out="run")
    assert (stopped.status, stopped.history["round"][-1]) == ("interrupted", 11)
    assert_array_equal(stopped.x, solve(**SMALL | {"rounds": 11}).x)
    seen = []
    assert_array_equal(resume("run", callback=lambda x_mean, round: seen.append(round)).x, solve(**SMALL).x)
    assert seen == list(range(12, 21))


def test_names_stay_text_in_a_notebook():
    name = "<script>alert(1)</script> $a_b$ & co"
    found = sweep(**SMALL, settings={name: {}, "other": {"method": "led"}})
    for page in (found._repr_html_(), found.results[0]._repr_html_()):
        assert "<script>" not in page
        assert "&lt;script&gt;alert(1)&lt;/script&gt; $a_b$ &amp; co" in page
        assert "max-rounds" in page

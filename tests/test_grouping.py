import json
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from launching import read_result
from reference import random_data

import lugt_mpi
from lugt_mpi.report.grouping import group_runs
from lugt_mpi.report.layout import Layout, Roles
from lugt_mpi.report.style import literal
from lugt_mpi.results.saved import find_runs

pytestmark = pytest.mark.usefixtures("here")


def solve(**options):
    out = f"runs/{len(list(Path().glob('runs/*'))):02}"
    lugt_mpi.solve(out=out, **{"agents": 4, "step_size": 1e-4, "rounds": 1, "no_plot": True, **options})
    return out


def series():
    """The runs of each series, by their order."""
    found = group_runs(find_runs(["runs"]))
    assert len({(each.graph, each.label) for each in found}) == len(found)
    assert len(set(map(literal, Layout(found, Roles()).names().values()))) == len(found)
    return sorted([int(run.folder.name) for run in each.runs] for each in found)


def labels():
    return [each.label for each in group_runs(find_runs(["runs"]))]


def bowls(centre):
    class Bowl:
        dim = 2

        def __init__(self, agent, agents):
            self.centre = centre + agent

        def value(self, x):
            return float(np.sum((x - self.centre) ** 4))

        def gradient(self, x):
            return 4 * (x - self.centre) ** 3

    return Bowl


def lazy(share):
    return (1 - share) * np.eye(4) + share / 4


DIFFERENT = {
    "data": ({"data": random_data(4, seed=0)}, {"data": random_data(4, seed=1)}),
    "test data": tuple({"dim": 4, "test_data": random_data(1, seed=seed)[0]} for seed in (0, 1)),
    "graph": ({"topology": nx.path_graph(4)}, {"topology": nx.star_graph(3)}),
    "weights": tuple({"topology": "complete", "weights": lazy(share)} for share in (0.3, 0.6)),
    "objective": ({"problem": bowls(1)}, {"problem": bowls(2)}),
    "close steps": ({"step_size": 1e-4}, {"step_size": 1.0000001e-4}),
    "long names": ({"name": "x" * 80 + "a"}, {"name": "x" * 80 + "b"}),
    "a name like a method": ({}, {"name": "lu-gt"}),
}


@pytest.mark.parametrize("respect", DIFFERENT)
def test_runs_that_computed_different_things_are_not_seeds_of_each_other(respect):
    for seed in range(4):
        solve(seed=seed, **DIFFERENT[respect][seed % 2])
    assert series() == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    "options",
    [
        {"topology": "erdos-renyi", "agents": 9, "problem": "logistic", "test_fraction": 0.2},
        {"topology": [nx.path_graph(9), "random-regular:4"], "agents": 9},
        {"data": random_data(1, rows=60)[0], "partition": "dirichlet:1", "test_fraction": 0.2, "standardize": True},
    ],
)
def test_seeds_are_one_series_although_they_change_data_and_graphs(options):
    for seed in range(3):
        solve(seed=seed, **options)
    assert series() == [[0, 1, 2]]


def test_a_file_is_known_by_its_content():
    for seed, (name, content) in enumerate([("a.npz", 0), ("copy.npz", 0), ("a.npz", 1)]):
        features, targets = random_data(1, rows=40, seed=content)[0]
        np.savez(name, A=features, b=targets)
        solve(data=name, seed=seed)
    assert series() == [[0, 1], [2]]
    assert labels() == ["data a.npz #1", "data a.npz #2"]


def test_given_parameters_and_code_tell_methods_apart_but_searched_parameters_do_not():
    record = read_result(solve())
    changes = [
        *({"config": record["config"] | {"param": {"momentum": value}}} for value in (0.3, 0.9)),
        {"fingerprint": record["fingerprint"] | {"method's file": 7}},
        {"config": record["config"] | {"seed": 1}, "parameters": {"momentum": 0.47}},
    ]
    for index, change in enumerate(changes, 1):
        shutil.copytree("runs/00", f"runs/0{index}")
        Path(f"runs/0{index}/result.json").write_text(json.dumps(record | change))
    assert labels() == ["lu-gt #1", "lu-gt #1, momentum = 0.3", "lu-gt #1, momentum = 0.9", "lu-gt #2"]
    assert series() == [[0, 4], [1], [2], [3]]


def test_one_seed_that_gave_other_data_is_a_variant():
    solve()
    record = read_result(again := solve())
    record["fingerprint"]["objective"][1] *= 2
    Path(again, "result.json").write_text(json.dumps(record))
    assert labels() == ["lu-gt", "variant 2"]

import bz2
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import least_squares_solution, random_data

from lugt_mpi import InputError, resume, solve
from lugt_mpi.data.partition import partition
from lugt_mpi.data.readers.any_file import read_rows
from lugt_mpi.data.readers.table import TableOptions

CLEAN = "a,b,y\n1.5,-2,0\n0.25,30.5,1\n7,0.125,1\n"
FEATURES, LABELS = [[1.5, -2], [0.25, 30.5], [7, 0.125]], [0, 1, 1]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_rows(str(tmp_path / name), TableOptions(**options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "   "),
        CLEAN.replace("\n", ",\n"),
        "a,b,y\n" + CLEAN[6:].replace("\n", ",\n"),
        CLEAN.rstrip(),
        CLEAN[6:],
        CLEAN[6:].replace("-", "−"),
        CLEAN.replace("a", "Größe").encode("cp1252"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace(",0\n", ",False\n").replace(",1\n", ",TRUE\n"),
        CLEAN[6:].replace("\n", ",\n"),
        ",a,b,y\n0,1.5,-2,0\n1,0.25,30.5,1\n2,7,0.125,1\n",
        '"a" "b" "y"\n"1" 1.5 -2 0\n"2" 0.25 30.5 1\n"3" 7 0.125 1\n',
        "# made today\n# a,b,y\n" + CLEAN[6:].replace("\n7", "\n# a pause\n7"),
        "Exported,today\nRows,3\n\n" + CLEAN,
        "a,b,y\nkg,m,\n" + CLEAN[6:],
        SEMICOLONS,
        "Readings, 2024\n\n" + SEMICOLONS[6:],
        SEMICOLONS[6:],
        "Readings, 2024\n\n" + CLEAN,
        "Readings;;\n;;\n" + SEMICOLONS + ";;\n",
        "Readings\n" + CLEAN[6:],
        "sep=;\n" + SEMICOLONS,
        "\n" + CLEAN.replace("\n", "\n\n") + " \n,,\n",
        '"a","b","y"\n"1,5","-2","0"\n"0,25","30,5","1"\n"7","0,125","1"\n',
    ],
)
def test_tables_as_people_save_them(read, text):
    rows = read(text)
    assert_array_equal(rows.features, FEATURES)
    assert_array_equal(rows.targets, LABELS)


@given(st.integers(0, 10_000), st.sampled_from([",.", ";,", "\t,", "\t.", ";.", " ."]), st.booleans())
def test_numbers_survive_any_dialect(tmp_path_factory, seed, marks, header):
    table = np.random.default_rng(seed).standard_normal((70, 3)) * [1e-7, 1, 1e9]
    lines = [["a", "b", "c"]] * header + [[repr(cell).replace(".", marks[1]) for cell in row] for row in table.tolist()]
    path = tmp_path_factory.mktemp("tables") / "table.csv"
    path.write_text("\n".join(map(marks[0].join, lines)))
    rows = read_rows(str(path), TableOptions())
    assert_allclose(np.column_stack(rows[:2]), table, rtol=1e-12)  # pandas before 3.1 stops at the 16th decimal


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("30.5", "?"), r"row 3, column 2 \(b\): '\?'.*--missing drop"),
        ("Title\n\n" + CLEAN.replace("30.5", ""), r"row 5, column 2 \(b\): the cell is empty"),
        (CLEAN[6:].replace("1.5", "?"), r"row 1, column 1"),
        (CLEAN[6:].replace("1.5", "x"), r"row 1 could be a header or data"),
        (CLEAN.replace(",1\n7", ",NA\n7"), r"row 3, column 3"),
        (CLEAN.replace("7", "inf"), r"row 4, column 1"),
        (CLEAN + "1,2\n", r"row 5, column 3"),
        (CLEAN + "1,2,3,4\n", r"row 5: 4 cells"),
        (CLEAN + "1,2,0\n" * 100 + "1,2,3,4\n", r"row 105"),
        (CLEAN + "1,2,0\n" * 300 + "1,2,3,4\n", r"line 305"),
        ("0,1,2\n" + CLEAN[6:], "--header"),
        (",a,y\n0.5,1.5,1\n1,2.5,0\n", "--ignore-columns 1"),
        ("a;y\n1,234;0\n2,500;1\n", "--decimal comma"),
        ("a,b,y\n1,,0\n2,,1\n", "--ignore-columns 2"),
        ('"a" "b" "y"\n"u" 0.5 2 0\n"v" 1.5 3 1\n', "row numbers included"),
        ("400,410,class\n" + "1,2,cat\n3,4,dog\n" * 3, "--header"),
        ("?,2\n" + CLEAN[6:], "row 1: 2 cells"),
        ("a,b,y\n", "no rows"),
        ("1\n2\n", "two columns"),
        ("", "empty"),
        (CLEAN.replace("30.5", "30\0.5"), "NUL"),
        (CLEAN.replace("-2", "(2)"), r"row 2, column 2 \(b\): '\(2\)' is not written as a plain number"),
        (SEMICOLONS.replace("30,5", "30.5"), "row 3.*one decimal mark"),
        ("site,a,y\nx,1,2\nx,3,4\nTotal,4,6\n", "row called Total"),
        ("a,b,y\nnone,none,none\n" + CLEAN[6:], "row 2, column 1"),
        ("2019,2020,2021\n1500,2300,1800\n900,3100,2500\n", "--header"),
        ("400,420,450\n" + CLEAN[6:], "--header"),
        (",0,1\n0,1.5,1\n1,2.5,0\n", "--header"),
        ('[{"a": 1, "y": 2}]', "JSON"),
        ("% iris\n@RELATION iris\n", "ARFF"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 0.5\n2 2 1.5\n", "Matrix Market"),
        ("%%MatrixMarket matrix array real general\n1 2\n0.5\n1.5\n", "Matrix Market"),
        ("# Created by Octave\n# name: A\n# type: sparse matrix\n# nnz: 2\n1 1 0.5\n2 2 1.5\n", "Octave"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old Excel"),
        (b"\x89HDF\r\n", "HDF5"),
    ],
)
def test_an_ambiguous_table_gets_a_message_that_names_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_options_that_the_messages_suggest(read):
    gap = CLEAN.replace("30.5", "?")
    assert_array_equal(read(gap, missing="drop").features, [FEATURES[0], FEATURES[2]])
    assert read(gap, missing="mean").features[1, 1] == (-2 + 0.125) / 2
    assert_array_equal(read("0,1,2\n" + CLEAN[6:], header="yes").features, FEATURES)
    assert read("a;y\n1,234;0\n2,500;1\n", decimal="comma").features[0, 0] == 1.234
    rows = read("kind,id,a\ncat,u,1\ndog,v,2\n", label_column="kind", ignore_columns="id")
    assert (rows.features.tolist(), rows.targets.tolist()) == ([[1], [2]], ["cat", "dog"])
    assert read('a,note,y\n1,"two\n# lines",3\n2,"x",1\n', ignore_columns="note").size == 2
    assert read("a,y\n1,+\n2,-\n").targets.tolist() == ["+", "-"]
    assert read("1,2,cat\n3,4,dog\n").size == 2


def test_libsvm_files_stay_sparse_and_may_be_compressed(read):
    text = "\ufeff# two rows\r\n+1 1:0.5 3:2 \r\n\r\n-1 \r\n"
    for rows in (read(text, "heart"), read(bz2.compress(text.encode()), "heart.bz2")):
        assert (rows.features.toarray().tolist(), rows.targets.tolist()) == ([[0, 0.5, 0, 2], [0] * 4], [1, -1])
    with pytest.raises(InputError, match="LIBSVM"):
        read("1 1:2\n1 1:x\n", "bad")


def test_agents_agree_on_classes_and_width_whatever_each_holds(tmp_path):
    for agent, text in enumerate(["2 1:1 3:2\n2 2:1\n", "1 2:-1\n", "1 1:-2\n2 2:3\n"]):
        (tmp_path / f"part{agent}").write_text(text)
    pooled = np.array([[1, 0, 2], [0, 1, 0], [0, -1, 0], [-2, 0, 0], [0, 3, 0]]), [1, 1, -1, -1, 1]
    options = {"problem": "logistic", "regularizer": "l2", "rho": 0.1, "tol": 1e-20}
    assert_allclose(
        solve(tmp_path / "part{agent}", **options).x_mean, solve(pooled, agents=1, **options).x_mean, atol=1e-8
    )


def test_one_npz_for_each_agent_with_uneven_and_empty_ones(tmp_path):
    data = [*random_data(3), (np.empty((0, 4)), np.empty(0))]
    for agent, (features, targets) in enumerate(data):
        np.savez(tmp_path / f"part{agent:02d}.npz", A=features, b=targets)
    pattern = tmp_path / "part{agent:02d}.npz"
    result = solve(pattern, regularizer="none", tol=1e-20)
    assert_allclose(result.x, [least_squares_solution(data)] * 4, atol=1e-8)
    (tmp_path / "part01.npz").unlink()
    with pytest.raises(InputError, match=r"cannot read .*part01"):
        solve(pattern)


@given(st.integers(1, 60), st.integers(1, 9), st.sampled_from(["iid", "sorted", "dirichlet:0.01", "dirichlet:50"]))
def test_a_partition_uses_each_row_once(rows, agents, rule):
    targets = np.arange(rows) % 3
    order, counts = partition(targets, agents, rule, 0)
    assert (sorted(order), counts.sum(), len(counts)) == (list(range(rows)), rows, agents)
    if rule == "sorted":
        assert (np.diff(targets[order]) >= 0).all()


@given(st.integers(2, 40), st.integers(1, 5), st.integers(0, 99))
def test_a_dirichlet_split_moves_only_the_rows_that_small_agents_lack(agents, least, seed):
    targets = np.arange(200) % 4

    def owners(least):
        order, counts = partition(targets, agents, "dirichlet:0.05", seed, least)
        return np.repeat(np.arange(agents), counts)[np.argsort(order)], counts

    (before, drawn), (after, counts) = owners(0), owners(least)
    assert counts.min() >= least
    assert (before != after).sum() == np.maximum(least - drawn, 0).sum()


def test_no_agent_is_empty_by_default():
    def empty(**options):
        result = solve("sklearn:iris", problem="softmax", partition="dirichlet:0.1", rounds=0, step_size=1, **options)
        return result.record["problem"]["agents_without_rows"]

    assert empty() == 0 < empty(least_rows=0)


def test_a_checkpoint_of_format_1_resumes_with_its_empty_agents(tmp_path):
    result = resume(shutil.copytree(Path(__file__).parent / "format-1-dirichlet", tmp_path / "run"))
    options = {"agents": 12, "partition": "dirichlet:0.1", "batch_size": 3, "step_size": 0.01, "rounds": 12}
    assert result.record["problem"]["agents_without_rows"] == 7
    assert_allclose(result.x, solve("sklearn:iris", problem="softmax", least_rows=0, **options).x, atol=1e-14)


@given(st.integers(5, 30), st.integers(2, 10), st.integers(0, 99))
def test_each_agent_gets_so_many_classes_and_each_class_as_many_agents(agents, each, seed):
    targets = np.arange(600) % 10
    order, counts = partition(targets, agents, f"classes:{each}", seed, 1)
    held = [np.unique(some) for some in np.split(targets[order], np.cumsum(counts)[:-1])]
    assert sorted(order) == list(range(600))
    assert {len(classes) for classes in held} == {each}
    assert np.ptp(np.bincount(np.concatenate(held))) <= 1


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((np.ones((3, 2)), np.ones(3)), {}, "too few for 25 agents"),
        ((np.ones((30, 2)), np.ones(29)), {}, "shapes"),
        ((np.ones((30, 2)), np.ones(30)), {"problem": "logistic"}, "only label"),
        ((np.ones((30, 2)), np.arange(30) % 3), {"problem": "logistic"}, "softmax"),
        ((np.ones((30, 2)), np.arange(30) / 7), {"problem": "softmax"}, "not classes"),
        ((np.ones((30, 2)), ["a", "b"] * 15), {}, "words"),
        ((np.full((30, 2), 1e200), np.ones(30)), {}, "not finite"),
        ([(np.ones((3, 2)), np.ones(3)), (np.ones((3, 4)), np.ones(3))], {}, "number of features differs"),
        (([[1, 2], [3]], [1, 2]), {}, "not valid"),
        ("sklearn:iris", {"partition": "classes:4"}, "give each from 1 to 3"),
        ("sklearn:iris", {"partition": "classes:1", "agents": 2}, "give each from 2 to 3"),
        ("sklearn:iris", {"partition": "classes:1", "agents": 4, "least_rows": 30}, "leaves an agent 25 rows"),
        ("sklearn:iris", {"partition": "dirichlet:1", "least_rows": 7}, "lower --least-rows to 6"),
        (random_data(3), {"least_rows": 2}, "each agent has its own data"),
        (random_data(3), {"agents": 4}, "data for 3 agents"),
    ],
)
def test_unusable_data_is_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        solve(data, **options)


def test_numbers_among_objects_or_as_text_are_ordered_as_numbers():
    for labels, classes in ((np.array([2, 10] * 15, object), [2, 10]), (["+1", "-1"] * 15, [-1, 1])):
        assert solve((np.eye(30), labels), problem="logistic", rounds=1).record["problem"]["classes"] == classes

import re
import sys
from pathlib import Path

import numpy as np
import programs
import pytest
import torch
from launching import launch, mpirun, run_product
from numpy.testing import assert_allclose, assert_array_equal
from programs import BATCH, IMAGES, LABELS, SGD, STEPS, awkward, dataset, flat, plain, train
from scipy import sparse
from torch import nn
from torch.optim import lr_scheduler
from torch.utils.data import Dataset, Subset, TensorDataset

import lugt_mpi
from lugt_mpi import InputError, load, resume, solve, sweep
from lugt_mpi.methods import METHODS
from lugt_mpi.problems.batches import Sampler

pytestmark = pytest.mark.torch

DATA, ROWS = (IMAGES, LABELS), IMAGES.reshape(90, 16)
QUICK = {"agents": 3, "step_size": 0.1, "rounds": 4, "batch_size": BATCH}
LIKE_SGD = {"method": "dsgd-momentum", "step_size": SGD["lr"], "param": {"momentum": SGD["momentum"]}}
LIKE_SGD |= {"rounds": STEPS, "batch_size": BATCH}
EXAMPLES = Path(__file__).parents[2] / "examples/digit_images.py"


def batches_of(agents):
    """As (steps, agents, rows), when each agent has one block of the rows."""
    sampler = Sampler(np.full(agents, 90 // agents), BATCH, range(agents), 0)
    return np.array([sampler.rows(draw).reshape(agents, -1) for draw in range(STEPS)])


@pytest.mark.parametrize(
    ("schedule", "scheduler"),
    [
        ("constant", lambda optimizer: lr_scheduler.ConstantLR(optimizer, 1.0)),
        ("cosine", lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, STEPS)),
        ("steps:5,15", lambda optimizer: lr_scheduler.MultiStepLR(optimizer, [5, 15])),
    ],
)
def test_one_agent_with_momentum_is_pytorchs_sgd(schedule, scheduler):
    module = plain()
    before = flat(module)
    result = solve([DATA], model=module, schedule=schedule, regularizer="l2", rho=0.01, **LIKE_SGD)
    assert_array_equal(flat(module), before)
    optimizer = torch.optim.SGD(module.parameters(), weight_decay=0.01, **SGD)
    assert_allclose(result.x_mean, train(module, batches_of(1)[:, 0], optimizer, scheduler(optimizer).step), atol=1e-6)


def test_the_complete_graph_is_pytorchs_distributed_data_parallel(here):
    np.save("batches.npy", batches_of(3))
    launch([*mpirun(3), sys.executable, programs.__file__, here], env={"GLOO_SOCKET_IFNAME": "lo"})
    blocks = [Subset(dataset(), range(first, first + 30)) for first in (0, 30, 60)]
    result = solve(blocks, model=plain, topology="complete", **LIKE_SGD)
    assert_allclose(result.x, [np.load(f"trained{rank}.npy") for rank in range(3)], atol=1e-6)
    assert result.history["objective"][-1] < 0.9 * result.history["objective"][0]


@pytest.mark.parametrize(("problem", "outputs"), [("softmax", 3), ("logistic", 1), ("least-squares", 1)])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_linear_layer_is_the_built_in_problem(problem, outputs, form):
    data = form(ROWS), {"softmax": np.array(["c", "a", "b"])[LABELS], "logistic": 5 + LABELS % 2}.get(problem, LABELS)
    options = QUICK | {"problem": problem, "partition": "dirichlet:0.5", "test_fraction": 0.2, "record_every": 1}
    options |= {"regularizer": "l2", "intercept": True, "standardize": True, "sampling": "with-replacement"}
    built_in = solve(data, **options)
    layer = solve(data, model=nn.Linear(17, outputs, bias=False).double(), x0=np.zeros(17 * outputs), **options)
    assert_allclose(layer.x, built_in.x, atol=1e-12)
    for column in {"objective", "stationarity", "passes", "test_loss", "test_accuracy"} & built_in.history.keys():
        assert_allclose(layer.history[column], built_in.history[column], rtol=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_in_float32_or_says_that_it_needs_more_than_gradients(method):
    options = QUICK | {"method": method, "topology": "complete", "schedule": "sqrt", "rounds": 6}
    if method in ("newton", "admm"):
        with pytest.raises(InputError, match="Hessian"):
            solve(DATA, model=plain, **options)
        return
    result = solve(DATA, model=plain, **options)
    assert result.x.dtype == np.float32
    assert result.history["objective"][-1] < result.history["objective"][0]


@pytest.mark.parametrize(
    "options",
    [{"compress": "quantize:8"}, {"compress": "top-k:20"}, {"compress": "float16"}, {"variance_reduction": "svrg"}],
    ids=str,
)
def test_compression_and_variance_reduction(options):
    plainly, result = (solve(DATA, model=awkward, **QUICK | {"rounds": 30} | each) for each in ({}, options))
    assert result.x.dtype == np.float32
    assert result.history["objective"][-1] == pytest.approx(plainly.history["objective"][-1], rel=0.15)
    assert (result.record["agent_bytes"] < 0.51 * plainly.record["agent_bytes"]) == ("compress" in options)


def test_messages_have_the_models_dtype():
    single, double = (solve(DATA, model=module, **QUICK).record for module in (plain(), plain().double()))
    assert (
        2 * single["agent_bytes"] == double["agent_bytes"] == 8 * 69 * single["exchanges"] * single["network"]["arcs"]
    )


def test_the_result_loads_back_with_its_frozen_parameters_and_statistics():
    result = solve(DATA, model=awkward, test_data=DATA, **QUICK | {"agents": 1, "batch_size": 90})
    torch.manual_seed(0)
    first = awkward()
    module, (inputs, targets) = result.load_into(awkward()).eval(), dataset().tensors
    assert_array_equal(flat(module), result.x_mean)
    assert torch.equal(module[0].weight, first[0].weight)
    with torch.no_grad():
        assert_allclose(module[2].running_mean, module[:2](inputs).mean((0, 2, 3)), atol=1e-6)
        assert_allclose(module[2].running_var, module[:2](inputs).var((0, 2, 3)), atol=1e-6)
        loss, hits = nn.functional.cross_entropy(module(inputs), targets), module(inputs).argmax(1) == targets
    assert result.history["test_loss"][-1] == pytest.approx(loss.item())
    assert result.history["test_accuracy"][-1] == pytest.approx(hits.double().mean().item())


def test_dropout_follows_the_seed_and_leaves_the_callers_generator_alone():
    def ends_at(rate, seed):
        module = nn.Sequential(nn.Dropout(rate), nn.Linear(16, 3))
        state = torch.get_rng_state()
        result = solve(
            [(ROWS, LABELS)], model=module, x0=np.zeros(51), step_size=0.1, rounds=2, batch_size=90, seed=seed
        )
        assert torch.equal(torch.get_rng_state(), state)
        return result.x_mean.tolist()

    assert ends_at(0.5, 0) == ends_at(0.5, 0) != ends_at(0.5, 1)
    assert ends_at(0, 0) == ends_at(0, 1)


def test_ranks_change_nothing_but_rounding(here):
    np.savez("images.npz", X=IMAGES, y=LABELS)
    options = {"data": "images.npz", "model": f"{programs.__file__}:awkward", "test_fraction": 0.2, "agents": 5}
    options |= {"topology": "ring", "partition": "dirichlet:0.1", "batch_size": 4, "rounds": 4, "monitor_rows": 40}
    run_product("three", mpirun(3), 120, **options)
    three, one = load("three"), solve(**options)
    assert three.step_size == one.step_size
    assert_allclose(three.x, one.x, atol=1e-5)
    assert_allclose(three.history["test_loss"], one.history["test_loss"], rtol=1e-4)
    assert_allclose(*(each.load_into(awkward())[2].running_var for each in (three, one)), rtol=1e-4)


@pytest.mark.parametrize("step", ["auto", 0.1], ids=["in the search", "in the run"])
def test_a_run_resumes_bit_for_bit(here, stop_after, step):
    options = {"model": awkward, "agents": 2, "batch_size": BATCH, "rounds": 14, "schedule": "cosine"}
    whole = solve(DATA, step_size=step, **options)
    stop_after(13)
    stopped = solve(DATA, step_size=step, out="run", no_plot=True, **options)
    assert (stopped.status, stopped.step_size is None) == ("interrupted", step == "auto")
    with pytest.raises(InputError, match="the model changed"):
        resume("run", data=DATA, model=lambda: awkward().append(nn.Tanh()))
    resumed = resume("run", data=DATA, model=awkward)
    assert_array_equal(resumed.x, whole.x)
    assert resumed.weights == whole.weights


def test_a_dataset_is_split_as_arrays_are(cli):
    class Items(Dataset):
        def __len__(self):
            return 90

        def __getitem__(self, place):
            return IMAGES[place, None], int(LABELS[place])

    options = QUICK | {"model": plain, "partition": "classes:2", "test_fraction": 0.2}
    arrays = solve(DATA, **options)
    for data in (Items(), dataset(), f"{programs.__file__}:dataset"):
        result = solve(data, **options)
        assert_array_equal(result.x, arrays.x)
        assert_array_equal(result.history["test_accuracy"], arrays.history["test_accuracy"])


@pytest.mark.parametrize("outputs", [1, 2])
def test_an_own_loss(outputs):
    inputs, targets = torch.tensor(ROWS), torch.tensor(ROWS[:, :outputs] ** 2)
    data = TensorDataset(inputs, targets) if outputs > 1 else (ROWS, ROWS[:, 0] ** 2)
    module, options = nn.Linear(16, outputs).double(), {"method": "dgd", "agents": 1, "rounds": 1, "batch_size": 90}
    result = solve(data, model=module, problem="least-squares", model_loss=nn.L1Loss(), step_size=0.1, **options)
    (module(inputs) - targets).abs().mean().backward()
    torch.optim.SGD(module.parameters(), 0.1).step()
    assert_allclose(result.x_mean, flat(module), atol=1e-12)


def test_indices_for_an_embedding_and_an_agent_with_one_row():
    def words():
        return nn.Sequential(nn.Embedding(3, 4, sparse=True), nn.Flatten(), nn.BatchNorm1d(8), nn.Linear(8, 3))

    tokens = np.column_stack([LABELS, LABELS[::-1]])
    result = solve([(tokens[:1], LABELS[:1]), (tokens, LABELS)], model=words, step_size=0.1, rounds=10)
    assert result.history["objective"][-1] < result.history["objective"][0] / 3


def test_a_lazy_convolution_and_agents_with_no_rows():
    def lazy():
        return nn.Sequential(nn.LazyConv2d(3, 2), nn.BatchNorm2d(3), nn.Flatten(), nn.LazyLinear(3))

    options = QUICK | {"agents": 9, "partition": "dirichlet:0.01", "least_rows": 0, "test_fraction": 0.2}
    result = solve(DATA, model=lazy, **options | {"step_size": 0.01})
    assert result.record["problem"]["agents_without_rows"]
    assert len(result.x_mean) == 3 * 5 + 2 * 3 + 3 * 28
    assert result.history["objective"][-1] < result.history["objective"][0]


def test_the_search_finds_a_step_for_inputs_of_any_scale():
    result = solve((300 * IMAGES, LABELS), model=plain, agents=2, rounds=40)
    assert result.step_size < 0.01
    assert result.history["objective"][-1] < 0.5  # a network that has died has about log 3


def test_the_command_line_trains_the_example_and_starts_again_from_it(cli):
    words = ["--model", f"{EXAMPLES}:tiny", "--data", "sklearn:digits", "--test-fraction", 0.2, "--agents", 4]
    words += ["--partition", "dirichlet:0.1", "--no-plot"]
    cli(*words, "--epochs", 20, "--out", "first")
    first = load("first")
    assert first.history["test_accuracy"][-1] > 0.93
    for _ in range(2):
        cli(*words, "--x0", "first", "--rounds", 0, "--step-size", 0.1, "--out", "second", "--overwrite")
    assert load("second").history["test_loss"][0] == pytest.approx(first.history["test_loss"][-1], rel=1e-5)
    torch.save(torch.load("second/model.pt"), "second/model.pt")
    assert "did not write" in cli(*words, "--out", "second", "--overwrite", code=2)


def test_a_sweep_tells_modules_of_one_shape_apart():
    modules = {"first": plain(), "second": plain()}
    swept = sweep(dataset(), model=modules, no_plot=True, **QUICK)
    for module, result in zip(modules.values(), swept.results, strict=True):
        assert_array_equal(result.x, solve(dataset(), model=module, **QUICK).x)


def test_the_simulated_clock_times_a_modules_steps_and_changes_no_iterate():
    result = solve(DATA, model=awkward, clock="simulated", latency="1s", schedule="sqrt", **QUICK)
    assert_array_equal(result.x, solve(DATA, model=awkward, schedule="sqrt", **QUICK).x)
    assert 8 < result.history["seconds"][-1] < 9  # two exchanges in each of four rounds, and the steps


@pytest.mark.parametrize("fault", ["loss", "absent"])
def test_training_survives_lost_messages_and_absent_agents(fault):
    options = QUICK | {"rounds": 40, "topology": "ring", "schedule": "cosine"}
    whole, result = solve(DATA, model=plain, **options), solve(DATA, model=plain, **options, **{fault: 0.2})
    assert result.x.dtype == np.float32
    assert not np.allclose(result.x, whole.x)
    assert np.ptp(result.history["objective"]) > 0.7 * np.ptp(whole.history["objective"])
    assert result.history["objective"][-1] < result.history["objective"][0]


def test_a_constraint_holds_in_the_module():
    result = solve(DATA, model=plain, constraint="box:-0.1:0.1", **QUICK)
    assert result.x.dtype == np.float32
    assert_allclose(result.x_mean, result.x.mean(axis=0), atol=1e-7)
    assert np.abs(flat(result.load_into(plain()))).max() <= np.float32(0.1)


def test_too_large_a_step_diverges():
    options = QUICK | {"problem": "least-squares", "step_size": 1e3}
    assert solve((ROWS, LABELS), model=nn.Linear(16, 1), test_fraction=0.2, **options).status == "diverged"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": lambda: 3}, "returns a torch.nn.Module"),
        ({"model": nn.Linear}, "cannot make the model: TypeError"),
        ({"model": lambda: plain().requires_grad_(False)}, "nothing to train"),
        ({"model": lambda: plain().half()}, "all float32 or all float64"),
        ({"model": lambda: nn.Linear(5, 3)}, "(?s)does not take the data's rows.*As 16: RuntimeError"),
        ({"model": lambda: nn.Linear(16, 2)}, "2 outputs, but there are 3 classes"),
        ({"model": lambda: nn.Linear(4, 3)}, "rows × scores"),
        ({"problem": "least-squares"}, "one output"),
        ({"model_loss": nn.CrossEntropyLoss(reduction="none")}, "fails on a batch"),
        ({"model_loss": nn.CrossEntropyLoss}, "a function of"),
        ({"problem": lambda agent, agents: None}, "use --model-loss"),
        ({"rho": 0.1}, "without --regularizer"),
        ({"precondition": "diagonal"}, "too many gradients"),
        ({"data": (IMAGES, IMAGES[:, 0, 0])}, "--problem least-squares"),
        ({"data": dataset(), "model": None}, "needs --model"),
        ({"data": dataset(), "test_data": DATA}, "all must be"),
        ({"data": TensorDataset(torch.ones(9, 2))}, "must be a pair"),
        ({"data": TensorDataset(dataset().tensors[0], torch.tensor(LABELS + 1))}, "from 0 to 2"),
    ],
)
def test_what_cannot_be_trained_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        solve(**{"data": DATA, "model": plain, **QUICK, **options})


def test_accuracy_of_a_model_that_gives_probabilities():
    a = np.random.default_rng(0).normal(size=(120, 4))
    b, module = (a[:, 0] > 0) * 1, nn.Sequential(nn.Linear(4, 1), nn.Sigmoid(), nn.Flatten(0))
    options = {"problem": "logistic", "model_loss": nn.BCELoss(), "agents": 3, "rounds": 20, "step_size": 0.5}
    result = lugt_mpi.solve((a, b), model=module, test_data=(a, b), **options)
    right = (result.load_into(module)(torch.tensor(a, dtype=torch.float32)) > 0.5).numpy() == b
    assert result.history["test_accuracy"][-1] == pytest.approx(right.mean())
    assert right.mean() > 0.9


def test_a_layer_that_was_put_in_eval_keeps_its_statistics():
    module = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3).eval().requires_grad_(False), nn.Linear(3, 2))
    module[1].running_mean.fill_(3.0)
    a = np.random.default_rng(0).normal(size=(60, 4))
    result = lugt_mpi.solve((a, (a[:, 0] > 0) * 1), model=module, agents=2, rounds=2, step_size=0.1)
    module[1].running_mean.zero_()
    assert result.load_into(module)[1].running_mean.tolist() == [3, 3, 3]


def test_a_report_ranks_sparse_records_fairly_and_calls_models_by_their_names(cli, here):
    a = np.random.default_rng(0).normal(size=(270, 13))
    models = {"narrow": lambda: nn.Linear(13, 2), "wide": lambda: nn.Sequential(nn.Linear(13, 4), nn.Linear(4, 2))}
    options = {"agents": 3, "test_fraction": 0.3, "epochs": 5, "step_size": 0.3, "out": "s"}
    found = lugt_mpi.sweep((a, (a[:, 0] > 0) * 1), model=models, method=["lu-gt", "local-dgd"], **options)
    assert all(len(result.history["round"]) == 2 for result in found.results)
    printed = cli("report", "s")
    assert "narrow" in printed.lower()
    assert "regression" not in printed
    finals = {f"{result.history['test_accuracy'][-1]:.1%}" for result in found.results}
    assert set(re.findall(r"\d+\.\d%", printed)) == finals

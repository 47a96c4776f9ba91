import os
import shutil
import sys
from pathlib import Path

import numpy as np
import numpy.random as legacy
import pytest
from launching import PRODUCT, flags, launch, mpirun, read_result
from numpy.testing import assert_allclose
from scipy import sparse

import lugt_mpi
from lugt_mpi import InputError, solve
from lugt_mpi.methods import METHODS, Needs
from lugt_mpi.methods.dgd import DGD, Iterate

SMALL = {"agents": 6, "samples": 15, "dim": 7, "step_size": 0.002, "rounds": 15, "tol": 0, "topology": "ring"}


def assert_same_both_ways(**options):
    arrays, compiled = solve(**options, jit="off"), solve(**options, jit="on")
    assert [run.record["compiled"]["from_round"] for run in (arrays, compiled)] == [None, 0]
    assert_allclose(compiled.x, arrays.x, rtol=0, atol=1e-12)
    for column in arrays.history.keys() - {"seconds"}:
        assert_allclose(compiled.history[column], arrays.history[column], rtol=1e-9, atol=1e-12)
    return arrays, compiled


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("newton", "admm", "lt-admm")])
def test_every_linear_method_compiles_to_the_same_iterates(method):
    schemes = {Needs.AVERAGE: ["exact"], Needs.ROW_AND_COLUMN: ["single"]}
    for gossip in schemes.get(METHODS[method].needs, ["single", "chebyshev", "exact"]):
        assert_same_both_ways(**SMALL, method=method, gossip=gossip)


@pytest.mark.parametrize("regularizer", ["nonconvex", "l2", "none"])
@pytest.mark.parametrize("problem", ["least-squares", "logistic", "softmax"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_every_objective_compiles_to_the_same_iterates(problem, regularizer, form):
    random = np.random.default_rng(0)
    features = random.standard_normal((40, 30)) * (random.random((40, 30)) < 0.3)
    data = form(features), random.integers(2 if problem == "logistic" else 3, size=40)
    options = {"agents": 6, "partition": "dirichlet:0.2", "topology": "one-peer-exponential", "every_iteration": True}
    assert_same_both_ways(data=data, problem=problem, regularizer=regularizer, step_size=0.02, rounds=10, **options)


@pytest.mark.parametrize("sampling", ["without-replacement", "with-replacement"])
@pytest.mark.parametrize("problem", ["least-squares", "logistic", "softmax"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_minibatches_compile_to_the_same_iterates(problem, sampling, form):
    """Some agents have fewer rows than a batch, and the run outlasts several groups of draws."""
    random = np.random.default_rng(0)
    features = random.standard_normal((300, 9)) * (random.random((300, 9)) < 0.5)
    data = form(features), random.integers(2 if problem == "logistic" else 3, size=300)
    options = {"agents": 6, "topology": "ring", "partition": "dirichlet:0.2", "batch_size": 35, "sampling": sampling}
    assert_same_both_ways(data=data, problem=problem, step_size=0.02, rounds=25, **options)


@pytest.mark.parametrize(
    "options",
    [
        *({"compress": f"quantize:{bits}", "dim": dim} for bits, dim in ((2, 7), (4, 1), (5, 129), (16, 300))),
        {"compress": "quantize:4", "method": "led", "consensus_step": 0.5},
        {"compress": "quantize:4", "method": "diging", "topology": "one-peer-exponential"},
        {"compress": "quantize:4", "method": "k-gt", "batch_size": 4},
        {"compress": "quantize:16", "gossip": "exact", "rounds": 4},
    ],
    ids=str,
)
def test_quantized_messages_compile_to_the_same_iterates_and_bytes(options):
    assert_same_both_ways(**SMALL | options)


@pytest.mark.parametrize("method", ["lu-gt", "diging", "next", "k-gt", "led", "extra", "scaffnew", "momentum-tracking"])
def test_lost_messages_compile_to_the_same_iterates_and_counts(method, monkeypatch):
    monkeypatch.setattr("lugt_mpi.network.faults.COINS_AT_ONCE", 50)
    options = SMALL | {"method": method, "loss": 0.3, "every_iteration": True}
    arrays, compiled = assert_same_both_ways(**options)
    assert compiled.record["faults"] == arrays.record["faults"]


@pytest.mark.parametrize("feature", [{"loss": 0.2}, {"compress": "quantize:4"}, {"batch_size": 4}], ids=str)
def test_a_compiled_search_finds_the_same_step(feature):
    assert_same_both_ways(**SMALL | feature | {"step_size": "auto"})


@pytest.mark.parametrize(
    "feature",
    [
        {"absent": 0.1},
        {"loss": 0.1, "on_loss": "stale"},
        {"compress": "stochastic:4"},
        {"batch_size": 4, "variance_reduction": "svrg"},
    ],
    ids=str,
)
def test_a_feature_that_the_kernel_lacks_is_named(feature):
    with pytest.raises(InputError, match=r"runs? in NumPy"):
        solve(**SMALL, **feature, jit="on")


def test_it_turns_itself_on_only_for_a_long_job():
    assert solve().record["compiled"]["from_round"] is None
    assert solve(**{**SMALL, "rounds": 30_000}).record["compiled"]["from_round"] == 0
    assert solve(**SMALL | {"rounds": 6000}).record["compiled"]["from_round"] is None
    assert solve(**SMALL | {"rounds": 6000, "batch_size": 4}).record["compiled"]["from_round"] == 0
    midway = solve(topology="ring", step_size=2e-7).record["compiled"]["from_round"]
    assert 0 < midway < 3000


def test_a_nonlinear_method_stays_in_numpy():
    class Clipped(DGD):
        def communicate(self, state, grad, mix):
            return Iterate(mix(state.x) - self.step * np.clip(grad(state.x), -1, 1))

    compiled = solve(**{**SMALL, "rounds": 40_000, "record_every": 1000}, method=Clipped).record["compiled"]
    assert compiled == {"from_round": None, "obstacle": "the method is not linear in its state and gradients"}
    with pytest.raises(InputError, match="not linear"):
        solve(**SMALL, method=Clipped, jit="on")


@pytest.mark.launches
@pytest.mark.slow
def test_ranks_start_together_on_a_cold_cache(here):
    command = [*mpirun(4), *PRODUCT, *flags(**SMALL, jit="on", out="run", no_plot=True)]
    launch(command, env={"NUMBA_CACHE_DIR": str(here / "cache")})
    assert read_result("run")["compiled"]["from_round"] == 0
    assert len(list(here.glob("cache/*/*.nbc"))) == 1


@pytest.mark.slow
def test_it_compiles_with_nowhere_to_write_a_cache():
    # Root can write anywhere, so leave Numba one place to try and put that beneath a file.
    nowhere = {"NUMBA_CACHE_DIR": f"{os.devnull}/cache", "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    program = """import lugt_mpi
assert lugt_mpi.solve(jit="on").converged
from lugt_mpi.engine.compiled.kernel import play
print(play.stats.cache_path)"""
    assert launch([sys.executable, "-c", program], env=nowhere).stdout.strip() == "None"


GENERATOR, CALLS = np.random.default_rng(0), []


class RarelyDrawing(DGD):
    def communicate(self, state, grad, mix):
        return Iterate(mix(state.x) - self.step * (1 if GENERATOR.uniform() < 0.999 else 0) * grad(state.x))


class CountingElsewhere(DGD):
    def communicate(self, state, grad, mix):
        return Iterate(mix(state.x) - self.step * late() * grad(state.x))


def late():
    CALLS.append(1)
    return 1 if len(CALLS) < 1000 else 0.5


class ByAModule(DGD):
    def communicate(self, state, grad, mix):
        return Iterate(mix(state.x) - self.step * (1 if legacy.uniform() < 0.999 else 0) * grad(state.x))  # noqa: NPY002


class TellingSymbols(DGD):
    def communicate(self, state, grad, mix):
        return Iterate(mix(state.x) - self.step * (1 if isinstance(state.x, np.ndarray) else 2) * grad(state.x))


class ByIteration(DGD):
    def communicate(self, state, grad, mix):
        return Iterate(mix(state.x) - self.step / grad.iteration * grad(state.x))


OWN = Path(__file__).parent / "cases/own_methods.py"


@pytest.mark.parametrize(
    "method",
    [
        *(f"{OWN}:{name}" for name in ("Masked", "Counting", "Drawing")),
        RarelyDrawing,
        CountingElsewhere,
        ByAModule,
        TellingSymbols,
        ByIteration,
    ],
)
def test_a_method_that_no_tape_can_stand_for_is_run_as_written(method, monkeypatch):
    with pytest.raises(InputError, match="cannot compile the steps"):
        solve(**SMALL, method=method, jit="on")

    def run(jit):
        np.random.seed(0)  # noqa: NPY002
        GENERATOR.bit_generator.state = np.random.default_rng(0).bit_generator.state
        return solve(**SMALL, method=method, jit=jit)

    monkeypatch.setattr("lugt_mpi.engine.compiled.switch.IMPORT_SECONDS", 0)
    automatic = run("auto")
    assert automatic.record["compiled"]["obstacle"]
    assert (automatic.x == run("off").x).all()


def test_rescaled_gradients_compile_and_equal_the_method_on_rescaled_variables():
    random = np.random.default_rng(0)
    features, targets = random.standard_normal((60, 3)) * [1e-3, 1, 1e4], random.standard_normal(60)
    options = {"agents": 4, "regularizer": "none", "step_size": 0.05, "rounds": 15, "tol": 0}
    sizes = np.sqrt((features**2).mean(axis=0))
    by_hand = solve((features / sizes, targets), **options).x / sizes
    for jit in ("off", "on"):
        assert_allclose(solve((features, targets), precondition="diagonal", jit=jit, **options).x, by_hand, rtol=1e-10)


@pytest.mark.slow
def test_the_cache_follows_the_formulas_and_survives_damage(here):
    shutil.copytree(Path(lugt_mpi.__file__).parent, "lugt_mpi", ignore=shutil.ignore_patterns("__pycache__"))
    formulas, cache = here / "lugt_mpi/problems/formulas.py", {"NUMBA_CACHE_DIR": str(here / "cache")}
    command = [*PRODUCT, *flags(**SMALL, regularizer="l2", jit="on", out="run", overwrite=True, no_plot=True)]
    launch(command, env=cache)
    before = lugt_mpi.load("run").x
    for path in here.glob("cache/*/*.nbc"):
        path.write_bytes(path.read_bytes()[:5000] + bytes(20_000) + path.read_bytes()[25_000:])
    launch(command, env=cache)
    assert (lugt_mpi.load("run").x == before).all()

    formulas.write_text(formulas.read_text().replace("return rho * x", "return 100 * rho * x"))
    launch(command, env=cache)
    assert_allclose(lugt_mpi.load("run").x, solve(**SMALL, regularizer="l2", rho=1, jit="off").x, atol=1e-12)


def test_the_kernels_exponential_is_numpys_to_rounding():
    import numba

    from lugt_mpi.engine.compiled import native

    exp = numba.njit(native.exp.py_func)
    points = np.concatenate([np.linspace(-708, 709, 5001), np.logspace(-20, 0, 200), [0, np.nan]])
    assert_allclose([exp(x) for x in points], np.exp(points), rtol=5e-16)
    assert 0 <= exp(-np.inf) < 1e-307


def test_a_resume_with_jit_on_compiles_at_once(here, stop_after):
    stop_after(15)
    stopped = solve(**SMALL | {"rounds": 40}, jit="off", out="run", no_plot=True).record["rounds"]
    assert lugt_mpi.resume("run", jit="on").record["compiled"]["from_round"] == stopped


def test_a_sweep_with_jit_on_leaves_out_what_does_not_compile():
    table = lugt_mpi.sweep(**SMALL, method=["admm", "led"], jit="on").table()
    assert dict(zip(table.method, table.status, strict=True)) == {"admm": "not run", "led": "max-rounds"}


def test_a_nan_that_only_the_kernel_gives_fails_the_proof():
    from lugt_mpi.engine.compiled.proof import _is_close

    scale, finite, partly = np.ones(2), np.array([1.0, 2.0]), np.array([1.0, np.nan])
    assert not _is_close(partly, finite, scale)
    assert _is_close(finite, partly, scale)


LAZY_METHOD = """
lazy import math, not_installed, secrets
from lugt_mpi.methods.dgd import DGD, Iterate

class Scaled(DGD):
    def local(self, state, grad):
        return Iterate(state.x - self.step * {} * grad(state.x))
"""


def test_a_lazy_import_is_judged_by_what_it_names(here):
    def scaled_by(factor):
        Path("scaled.py").write_text(LAZY_METHOD.format(factor))
        return "scaled.py:Scaled"

    assert_same_both_ways(method=scaled_by("math.sqrt(0.25)"), **SMALL)
    for name, factor in {"secrets": "secrets.randbits(1)", "not_installed": "(1 if grad else not_installed.x)"}.items():
        with pytest.raises(InputError, match=f"uses `{name}`, which can change"):
            solve(method=scaled_by(factor), **SMALL, jit="on")

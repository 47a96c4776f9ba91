import math

import networkx as nx
import numpy as np
import own_methods
import pytest
from check_kills import outcome
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import least_squares_solution, next_case, random_data

import lugt_mpi
from lugt_mpi import InputError, solve
from lugt_mpi.methods import METHODS, Needs
from lugt_mpi.network.codecs import Float16, Float32, Quantize, RandomK, Sign, TopK

DATA, RING = random_data(6, dim=12, rows=30), nx.cycle_graph(6)
PROBLEM = {"topology": RING, "regularizer": "none"}
SOLUTION = np.tile(least_squares_solution(DATA), (6, 1))
EACH_KIND = ["float32", "float16", "quantize:2", "stochastic:2", "sign", "top-k:3", "random-k:4"]


def through(codec, vectors, seed=0):
    random = np.random.default_rng(seed)
    drawn = {False: random.random(vectors.shape), True: random.random((1, 1, vectors.shape[-1]))}
    message = codec.encode(vectors, drawn.get)
    assert message.dtype == np.uint8
    return message.shape[-1], codec.decode(message, vectors.shape[-1], drawn.get)


@given(st.integers(1, 300), st.integers(2, 16), st.integers(1, 40), st.integers(-25, 25), st.integers(0, 99))
def test_codecs_follow_their_rules_in_the_stated_number_of_bytes(m, bits, k, power, seed):
    v = np.random.default_rng(seed).standard_normal((3, 2, m)) * 10.0**power
    v[0] = 0
    largest = np.abs(v).max(axis=-1, keepdims=True)

    size, q = through(Quantize(bits), v)
    assert size == math.ceil(bits * m / 8) + 4 * math.ceil(m / 128)
    assert (np.abs(q - v) <= 0.51 * largest / (2 ** (bits - 1) - 1)).all()
    assert (np.abs(through(Quantize(bits, True), v)[1] - v) <= 1.01 * largest / (2 ** (bits - 1) - 1)).all()

    size, q = through(Sign(), v)
    assert size == math.ceil(m / 8) + 4
    assert_allclose(q, np.sign(v) * np.abs(v).mean(axis=-1, keepdims=True), rtol=1e-6)

    k, (size, q) = min(k, m), through(TopK(k), v)
    assert size == 4 * k + math.ceil(k * max(1, math.ceil(math.log2(m))) / 8)
    assert_allclose(q, np.where(np.abs(v) >= np.sort(np.abs(v))[..., [-k]], v, 0), rtol=1e-6)

    size, q = through(RandomK(k), v)
    assert (size, np.count_nonzero(q[1, 0])) == (4 * k, k)
    assert_allclose(q, v * (q[1, 0] != 0), rtol=1e-6)

    for codec, expected, accuracy in ((Float32(), 4 * m, 1e-7), (Float16(), 2 * m + 4, 5e-4)):
        size, q = through(codec, v)
        assert size == expected
        assert (np.abs(q - v) <= accuracy * largest).all()


@pytest.mark.parametrize("codec", [Quantize(2, stochastic=True), RandomK(2, unbiased=True)])
def test_the_unbiased_codecs_are(codec):
    v = np.array([[[1.0, -0.3, 0.05, 0.6]]])
    assert_allclose(np.mean([through(codec, v, seed)[1] for seed in range(3000)], axis=0), v, atol=0.06)


@pytest.mark.parametrize("compressor", ["top-k", "sign"])
@pytest.mark.parametrize("name", ["choco-sgd", "beer"])
def test_the_wrapper_gives_choco_sgd_and_beer(name, compressor):
    class Beer(METHODS["diging"]):
        starts_silent = True

    options, given, x = next_case(f"{name}/{compressor}")
    options |= {"method": Beer if name == "beer" else "local-dgd", "local_steps": 1, "step_size": given["a"]}
    compress = "sign" if compressor == "sign" else f"top-k:{given['k']}"
    assert_allclose(solve(**options, compress=compress, consensus_step=given["g"]).x, x, atol=2e-6)  # float32


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if not method.biased])
def test_every_exact_method_stays_exact_with_four_bits_and_sends_far_less(name):
    options = {**PROBLEM, "method": name, "tol": 1e-18}
    options |= {"topology": "complete"} if METHODS[name].needs is Needs.AVERAGE else {}
    plain, result = solve(DATA, **options), solve(DATA, compress="quantize:4", **options)
    assert_allclose(result.x, SOLUTION, atol=1e-7)
    per_exchange = [each.record["agent_bytes"] / each.record["exchanges"] for each in (plain, result)]
    assert per_exchange[0] / per_exchange[1] >= 9.5  # 96 bytes against 10
    assert name == "newton" or result.rounds_to_tol <= 1.5 * plain.rounds_to_tol + 5


@pytest.mark.parametrize("compress", EACH_KIND)
@pytest.mark.parametrize("method", ["lu-gt", "exact-diffusion"])
def test_a_pair_converges_or_is_refused_for_one_that_does(method, compress):
    options = {**PROBLEM, "method": method, "local_steps": 1}
    if method == "exact-diffusion" and compress in ("sign", "top-k:3"):
        with pytest.raises(InputError, match=r"quantize:4 or (quantize:2|random-k:3)"):
            solve(DATA, compress=compress, **options)
    else:
        assert_allclose(solve(DATA, compress=compress, **options).x, SOLUTION, atol=1e-4)


@pytest.mark.parametrize("gossip", ["chebyshev", "exact"])
def test_deep_gossip_names_the_bits_that_it_needs(gossip):
    options = {"method": "exact-diffusion", "topology": "ring", "gossip": gossip}
    with pytest.raises(InputError, match=r"use --compress quantize:\d+") as refusal:
        solve(compress="quantize:4", **options)
    named = str(refusal.value).partition("--compress ")[2].partition(",")[0]
    assert solve(compress=named, **options).rounds_to_tol <= 2 * solve(**options).rounds_to_tol


@pytest.mark.parametrize("topology", ["directed-ring", "ring+star"])
def test_directed_and_changing_graphs(topology):
    result = solve(DATA, topology=topology, regularizer="none", compress="quantize:4", tol=1e-18)
    assert_allclose(result.x, SOLUTION, atol=1e-7)


def test_the_tracker_keeps_its_mean_under_the_coarsest_compressor():
    result = solve(DATA, compress="top-k:1", step_size=1e-3, rounds=200, tol=0, **PROBLEM)
    assert result.history["tracking_drift"].max() < 1e-12
    assert result.record["agent_bytes"] == 400 * 12 * 5


@pytest.mark.parametrize(
    ("method", "compress", "jit"),
    [
        ("lu-gt", "stochastic:3", "off"),
        ("led", "random-k:4", "off"),
        ("admm", "float16", "off"),
        ("lu-gt", "quantize:4", "on"),
        ("k-gt", "quantize:5", "on"),
    ],
)
def test_a_run_resumes_bit_for_bit(here, stop_after, method, compress, jit):
    options = {**PROBLEM, "method": method, "compress": compress, "step_size": 0.01, "rounds": 12, "no_plot": True}
    options["jit"] = jit
    solve(DATA, out="whole", **options)
    stop_after(6)
    assert solve(DATA, out="parts", **options).status == "interrupted"
    lugt_mpi.resume("parts", data=DATA, topology=RING)
    assert outcome(here / "parts") == outcome(here / "whole")


@pytest.mark.parametrize(
    "compress", ["quantize", "quantize:1", "quantize:17", "top-k:0", "top-k:0.1", "gzip", "sign:2"]
)
def test_a_compressor_that_does_not_exist(compress):
    with pytest.raises(InputError, match="--compress must be float32"):
        solve(compress=compress)


def test_coarse_compression_on_a_directed_graph():
    assert solve(DATA, method="diging", topology="directed-ring", regularizer="none", compress="sign").converged


def test_newton_is_sent_to_a_compressor_that_keeps_small_entries():
    options = {"problem": "logistic", "regularizer": "l2", "partition": "sorted", "method": "newton", "agents": 6}
    with pytest.raises(InputError, match="use --compress float32"):
        solve("sklearn:breast_cancer", compress="quantize:12", **options)
    assert solve("sklearn:breast_cancer", compress="float32", rounds=25, **options).converged


def test_momentum_is_searched_under_a_coarse_compressor():
    options = {"method": "heavy-ball", "topology": "star", "regularizer": "none", "compress": "random-k:6"}
    without = solve(DATA, param={"momentum": 0}, **options).rounds_to_tol
    assert solve(DATA, **options).rounds_to_tol <= 1.1 * without


def test_an_own_method_that_swaps_is_refused_a_coarse_compressor():
    with pytest.raises(InputError, match="swap cannot work"):
        solve(DATA, method=own_methods.ADMM, compress="top-k:2", **PROBLEM)

"""Time the product beside the bare exchanges, the plain program and its peers, and print ratios from this one run.

Run it with the Python of the environment whose MPI you want to measure, on an otherwise idle machine.
"""

import argparse
import compileall
import itertools
import os
import statistics
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from launching import PRODUCT, flags, launch, mpirun, run_product
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import lugt_mpi
from lugt_mpi.methods import METHODS, Needs
from lugt_mpi.problems.formulas import LOSSES, REGULARIZERS
from lugt_mpi.problems.linear import LinearModel
from lugt_mpi.problems.objective import Objective

BASELINES = Path(__file__).parent / "baselines"
PEERS = ("disropt==0.1.9", "tvopt==0.2.7", "mpi4py")
PEERS_PYTHON = "python3.14"  # DISROPT needs cvxopt and osqp, which have no wheels for 3.15
RANKS = 25
BARE_START = [sys.executable, "-c", "import numpy; from mpi4py import MPI"]


class Bench:
    def __init__(self, scratch, repeats, peers):
        self.scratch, self.repeats, self.peers = scratch, repeats, peers

    def product(self, ranks=1, **options):
        return run_product(self.scratch / "run", mpirun(ranks), **options)

    def timed(self, ranks, rounds, **options):
        """A run of so many rounds, each recorded."""
        return self.product(ranks, rounds=rounds, tol=0, **options)

    def baseline(self, ranks, name, *arguments, python=sys.executable, env=None):
        return float(launch([*mpirun(ranks), python, BASELINES / f"{name}.py", *arguments], 600, env=env).stdout)

    def floor(self, ranks, topology, rounds, numbers=20):
        """In the quicker of two ways to wait."""
        styles = ("blocking", "yielding" if ranks > os.cpu_count() else "polling")
        return lambda: min(self.baseline(ranks, "floor", topology, rounds // 2, numbers, style) for style in styles)

    def peer(self, ranks, name, rounds):
        # The peers' mpi4py finds this environment's MPI wheel, if there is one, so that both use one library.
        wheel = sorted(Path(sys.prefix, "lib").glob("libmpi.so.*"))
        env = {"MPI4PY_LIBMPI": str(wheel[0])} if wheel else {}
        return self.baseline(ranks, name, rounds, python=self.peers / "bin/python", env=env)

    def medians(self, *measures):
        """In turns, so that a slow minute falls on all of them."""
        turns = [[measure() for measure in measures] for _ in range(self.repeats)]
        return [np.median(values, axis=0) for values in zip(*turns, strict=True)]


def per_round(result, part="loop"):
    return result["seconds"][part] / result["rounds"]


def peak(result, first_rank=0):
    return max(int(row["peak_memory"]) for row in result["rows"][first_rank:])


def show(what, ours, theirs, unit, goal=""):
    scaled = (value * {"µs": 1e6, "ms": 1e3, "s": 1, "MB": 1e-6}[unit] for value in (ours, theirs))
    measured = " / ".join(f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in scaled)
    print(f"| {what} | {measured} {unit} | {ours / theirs:.3g} | {goal} |", flush=True)


def rounds(bench):
    """25 ranks at the paper's sizes."""
    for topology, steps, count, goal in (
        ("ring", 1, 10_000, 1.25),
        ("ring", 50, 6000, 1.5),
        ("complete", 1, 2000, 1.25),
    ):
        case, options = (
            f"{topology}, T_o = {steps}",
            {"topology": topology, "local_steps": steps, "step_size": 2e-5 / steps},
        )

        def ours(count=count, options=options, jit="on"):
            result = bench.timed(RANKS, count, jit=jit, **options)
            return per_round(result), per_round(result, "monitor")

        others = {}
        if topology == "ring":
            others["plain program"] = lambda steps=steps: bench.baseline(RANKS, "plain", 300, steps)
        if bench.peers and (topology, steps) == ("ring", 1):
            others["DISROPT"] = lambda: bench.peer(RANKS, "peer_disropt", 100)
        (loop, monitor), floor, *rest = bench.medians(ours, bench.floor(RANKS, topology, count // 2), *others.values())
        show(f"{case}: round / floor", loop, floor, "µs", f"≤ {goal}")
        show(f"{case}: monitor / round", monitor, loop, "µs", "≤ 0.15")
        for name, seconds in zip(others, rest, strict=True):
            show(
                f"{case}: {name} / round",
                seconds,
                loop,
                "µs",
                f"≥ {40 if name == 'DISROPT' else 5 if steps == 1 else 20}",
            )
        if (topology, steps) == ("ring", 1):
            ((uncompiled, _),) = bench.medians(lambda: ours(2000, jit="off"))
            show(f"{case}: plain program / round without Numba", rest[0], uncompiled, "µs")


def start_up(bench):
    """The default command."""

    def ours():
        result = bench.product(RANKS)
        return result["wall"], peak(result, first_rank=1)

    (wall, memory), bare = bench.medians(ours, lambda: launch([*mpirun(RANKS), *BARE_START]).seconds)
    show("default command / bare launch", wall, bare, "s", "≤ 1.6")
    show("default command: largest rank but 0 / 80 MB", memory, 80e6, "MB", "≤ 1")


def one_process(bench):
    """25 agents with no launcher."""
    options = {"topology": "ring", "local_steps": 1, "step_size": 2e-5}
    if bench.peers:
        ours, theirs = bench.medians(
            lambda: per_round(bench.timed(1, 200_000, **options)), lambda: bench.peer(1, "peer_tvopt", 2000)
        )
        show("one process: tvopt / iteration", theirs, ours, "µs", "≥ 40")
    long, short = (peak(bench.timed(1, count, jit="on", **options)) for count in (1_000_000, 10_000))
    show("memory: 10⁶ rounds / 10⁴ rounds", long, short, "MB", "≈ 1")
    imports = [sys.executable, "-c", "import numpy, networkx, scipy.sparse, matplotlib.pyplot"]
    paper = [*PRODUCT, "paper", "--out", bench.scratch / "paper", "--overwrite"]
    show(
        "paper / importing the libraries",
        *bench.medians(lambda: launch(paper, 900).seconds, lambda: launch(imports).seconds),
        "s",
        "≤ 120",
    )


def many_agents(bench):
    """Blocks of agents on 2 ranks."""
    options = {"step_size": 1e-5, "local_steps": 1, "jit": "on"}
    for topology in ("grid", "ring"):
        ours, bare = bench.medians(
            lambda topology=topology: bench.timed(2, 1, agents=10_000, topology=topology, step_size=1e-5)["wall"],
            lambda: launch([*mpirun(2), *BARE_START]).seconds,
        )
        show(f"10,000 agents, {topology}: set-up / bare start", ours, bare, "s", "≤ 10")
    brief = {"samples": 30, "step_size": 1e-4, "local_steps": 1}
    large, small = bench.medians(
        *(lambda agents=agents: per_round(bench.timed(2, 200, agents=agents, **brief)) for agents in (10_201, 1024))
    )
    show("10,201 / 1,024 agents, 200 rounds, default --jit: round", large, small, "ms", "≤ 15")
    results = [bench.timed(2, 2_000_000 // agents, agents=agents, **options) for agents in (1000, 10_000, 100_000)]
    for small, large in itertools.pairwise(results):
        case = f"{large['agents']:,} / {small['agents']:,} agents"
        show(f"{case}: round", per_round(large), per_round(small), "ms", "≈ 10")
        show(f"{case}: memory", peak(large), peak(small), "MB", "≤ 10")


def sparse_rows(rows, width, per_row):
    random = np.random.default_rng(0)
    places = np.repeat(np.arange(rows), per_row), random.integers(width, size=rows * per_row)
    features = sparse.csr_array((np.ones(rows * per_row), np.array(places, dtype=np.int32)), shape=(rows, width))
    return features, np.sign(features @ random.standard_normal(width) + random.standard_normal(rows))


def sparse_file(bench, *size):
    dump_svmlight_file(*sparse_rows(*size), str(bench.scratch / "rows.libsvm"))
    return {"data": bench.scratch / "rows.libsvm", "problem": "logistic", "step_size": 0.01, "local_steps": 1}


def long_vectors(bench):
    """2 ranks, m = 1,000,000."""
    options = sparse_file(bench, 20_000, 1_000_000, 20)

    def ours():
        result = bench.timed(2, 40, jit="off", **options)
        exchanges = result["exchange_seconds"]["median"] * 2
        return exchanges, per_round(result, "communication"), peak(result, first_rank=1)

    (median, total, memory), floor, cold = bench.medians(
        ours, bench.floor(2, "ring", 100, 1_000_000), lambda: bench.baseline(2, "floor", "ring", 30, 1_000_000, "cold")
    )
    show("m = 10⁶: exchanges / bare ones that resend a cached buffer", median, floor, "ms", "≤ 1.2")
    show("m = 10⁶: exchanges / bare ones of freshly written data", median, cold, "ms", "≤ 1.2")
    show("m = 10⁶: the same as a mean, with waits for the other rank", total, cold, "ms")
    empty = peak(bench.timed(2, 5, jit="off", **sparse_file(bench, 100, 100, 20)), first_rank=1)
    show("m = 10⁶: memory beyond a tiny run's / x, y and g", memory - empty, 3 * 8e6, "MB")


def sparse_data(bench):
    """Logistic regression at the size of LIBSVM's w8a, and at ten times it."""
    tiny, small, large = (
        bench.timed(1, 100, jit="off", **sparse_file(bench, rows, 300, 12)) for rows in (100, 50_000, 500_000)
    )
    show("6 / 0.6 million nonzeros: round", per_round(large), per_round(small), "ms", "≈ 10")
    show(
        "6 / 0.6 million nonzeros: memory beyond a tiny run's",
        peak(large) - peak(tiny),
        peak(small) - peak(tiny),
        "MB",
        "≈ 10",
    )
    for rows, agents in itertools.product((50_000, 500_000), (1, 25)):
        features, targets = sparse_rows(rows, 300, 12)
        model = LinearModel(LOSSES["logistic"], features, targets[:, None], np.full(agents, rows // agents), 1 / rows)
        objective, transposed = Objective(model, REGULARIZERS["l2"], 0.01, np.full(300, 0.1)), features.T
        x = objective.starting_points(1)
        calls = lambda: objective.gradient(x), lambda: transposed @ (features @ x[0, 0])  # noqa: B023
        turns = [[timeit.timeit(call, number=3) / 3 for call in calls] for _ in range(25)]
        show(
            f"{rows:,} rows, {agents} on the rank: gradient / two products",
            *map(statistics.median, zip(*turns, strict=True)),
            "ms",
            "≤ 1.5",
        )


def monitor(bench):
    """Its share where rounds are cheapest, and where it takes more gradients than the method."""
    like_a1a = sparse_file(bench, 1605, 119, 14) | {"method": "exact-diffusion"}
    paper = {"local_steps": 1, "step_size": 2e-5, "jit": "on"}
    for case, ranks, count, options, goal in (
        ("2 ranks, 2 agents", 2, 300_000, paper, 0.2),
        ("2 ranks, 2 agents, --record-every 10", 2, 300_000, paper | {"record_every": 10}, 0.2),
        ("2 ranks, 2 agents, --jit off", 2, 20_000, paper | {"jit": "off"}, 0.2),
        ("2 ranks, 25 agents", 2, 100_000, paper | {"agents": 25}, 0.2),
        ("1,605 sparse rows, Exact Diffusion, --jit on", 1, 10_000, like_a1a | {"jit": "on"}, 0.25),
        ("1,605 sparse rows, Exact Diffusion, --jit off", 1, 10_000, like_a1a | {"jit": "off"}, 0.25),
    ):

        def parts(ranks=ranks, count=count, options=options):
            result = bench.timed(ranks, count, **options)
            return per_round(result, "monitor"), per_round(result)

        show(f"{case}: monitor / round", *bench.medians(parts)[0], "µs", f"≤ {goal}")


def steps(bench):
    """A local step in one process, against its two matrix products in the quickest layout."""
    for problem, agents, rows, dim, batch in (
        ("softmax", 25, 500, 100, None),
        ("softmax", 4, 5000, 400, None),
        ("logistic", 25, 500, 20, 16),
        ("logistic", 10, 5000, 100, 64),
        ("softmax", 8, 2000, 700, 128),
    ):
        classes, random = 3 if problem == "softmax" else 1, np.random.default_rng(0)
        features, x = random.standard_normal((agents, rows, dim)), np.ones((agents, dim, classes))

        def products(features=features, x=x, batch=batch, random=random):
            """A batch's rows have to be fetched, too."""
            places = random.integers(features.shape[1], size=(len(features), batch or 1))
            places += np.arange(len(features))[:, None] * features.shape[1]
            some = features.reshape(-1, features.shape[2]).take(places, axis=0) if batch else features
            return (some @ x).swapaxes(1, 2) @ some

        job = {"problem": problem, "agents": agents, "samples": rows, "dim": dim} | (
            {"batch_size": batch} if batch else {}
        )
        count = min(100, 1 + 5_000_000 // (agents * (batch or rows) * dim))  # rounds of 100 steps

        def ours(jit, job=job, count=count):
            result = bench.timed(1, count, local_steps=100, step_size=1e-7, reference="none", jit=jit, **job)
            return per_round(result, "compute") / 100

        def bare(products=products, steps=100 * count):
            return timeit.timeit(products, number=steps) / steps

        *taken, floor = bench.medians(partial(ours, "on"), partial(ours, "off"), bare)
        case = f"{problem}, {agents} agents of {rows:,} × {dim}" + f", batches of {batch}" * bool(batch)
        for jit, step in zip(("on", "off"), taken, strict=True):
            show(f"{case}, --jit {jit}: step / products", step, floor, "µs", "≤ 1.5")


def wrappers(bench):
    """A round of 8 agents on 2 ranks with a feature, against the same without."""
    for dim, samples, count, goal in ((20, 500, 3000, 3), (100_000, 4, 12, 1.5)):
        job = {"agents": 8, "topology": "ring", "dim": dim, "samples": samples, "step_size": 1e-8, "reference": "none"}
        for jit in ("auto", "off") if dim == 20 else ("auto",):
            added = [{}, {"compress": "quantize:4"}, {"loss": 0.05}, {"l1": 0.1}]
            rounds = count * 10 if jit == "auto" and dim == 20 else count
            plain, *others = bench.medians(
                *(
                    lambda more=job | each, r=rounds, j=jit: per_round(bench.timed(2, r, jit=j, **more))
                    for each in added
                )
            )
            for each, seconds in zip(added[1:], others, strict=True):
                show(
                    f"m = {dim:,}, --jit {jit}: {' '.join(flags(**each))} / without", seconds, plain, "µs", f"≤ {goal}"
                )


def search(bench):
    """The default command on 2 ranks, against the same with its step given."""
    for job in (
        {"agents": 400},
        {"agents": 2500, "samples": 30, "method": "led"},
        {"agents": 1024, "topology": "hypercube"},
    ):

        def both(job=job):
            searched = bench.product(2, **job)
            return searched["wall"], bench.product(2, **job, step_size=searched["step_size"])["wall"]

        show(f"{' '.join(flags(**job))}: default / step given", *bench.medians(both)[0], "s", "≤ 1.3")


def breadth(bench):
    """Each feature's whole command, against the same job without the feature. It has no goals: it shows the gaps."""
    for size, job in (("small", {"agents": 12, "dim": 8}), ("large", {"agents": 256, "dim": 90, "samples": 120})):
        job |= {"topology": "torus", "step_size": 1e-6, "rounds": 300, "tol": 0}
        for ranks in (1, 2):
            plain = bench.product(ranks, **job)["wall"]
            features = [
                {"method": name, "gossip": "exact" if method.needs is Needs.AVERAGE else "single"}
                for name, method in METHODS.items()
                if name != "newton" or size == "small"  # which sends m²/2 numbers, dozens of times a round
            ]
            features += [{"problem": "logistic"}, {"problem": "softmax"}, {"batch_size": 16}, {"gossip": "chebyshev"}]
            features += [
                {"every_iteration": True},
                {"checkpoint_every": "1us"},
                {"timeline": True},
                {"step_size": "auto"},
                {"compress": "quantize:4"},
                {"batch_size": 16, "variance_reduction": "svrg"},
                {"l1": 0.1},
                {"constraint": "ball:1"},
                {"loss": 0.05},
                {"absent": 0.05},
                {"clock": "simulated", "latency": "1ms"},
                {"asynchronous": True, "clock": "simulated", "latency": "1ms", "gradient_time": "1ms"},
                {"schedule": "cosine"},
                {"compress": "top-k:2"},
            ]
            for feature in features:
                show(
                    f"{size}, {ranks} ranks: {' '.join(flags(**feature))}",
                    bench.product(ranks, **job | feature)["wall"],
                    plain,
                    "s",
                )

    for rows in (1000, 200_000):
        table = np.random.default_rng(0).standard_normal((rows, 31)).round(6)
        files = [bench.scratch / f"rows.{kind}" for kind in ("npz", "csv", "libsvm")]
        np.savez(files[0], A=table[:, 1:], b=table[:, 0])
        np.savetxt(files[1], table, "%.6f", ",")
        dump_svmlight_file(table[:, 1:], table[:, 0], str(files[2]))
        binary, *texts = (bench.timed(2, 1, data=file, step_size=0.1)["wall"] for file in files)
        for file, seconds in zip(files[1:], texts, strict=True):
            show(f"{rows:,} rows: {file.suffix} / .npz", seconds, binary, "s")

    one = bench.product()["wall"]
    program = [sys.executable, "-c", "import lugt_mpi; lugt_mpi.solve()"]
    show("the default job: Python / command line", launch(program).seconds, one, "s")
    for seeds in (2, 100):
        folder = bench.scratch / f"sweep{seeds}"
        sweep = launch([*PRODUCT, "sweep", *flags(seed=list(range(seeds)), out=folder)], 600)
        show(f"sweep of {seeds} seeds / one run", sweep.seconds, one, "s")
        show(f"report on {seeds} runs / one run", launch([*PRODUCT, "report", folder]).seconds, one, "s")


CASES = {
    case.__name__.replace("_", "-"): case
    for case in (
        rounds,
        start_up,
        one_process,
        many_agents,
        long_vectors,
        sparse_data,
        monitor,
        steps,
        wrappers,
        search,
        breadth,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--peers", type=Path, metavar="DIR", help="an environment for DISROPT and tvopt, made if missing"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    if arguments.peers:
        if not arguments.peers.exists():
            launch([PEERS_PYTHON, "-m", "venv", arguments.peers])
        launch([arguments.peers / "bin/pip", "install", *PEERS], 900)
    compileall.compile_dir(Path(lugt_mpi.__file__).parent, quiet=1)  # as pip does when it installs
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments.repeats, arguments.peers)
        about = bench.product(2, rounds=1, step_size=1e-5, jit="on")["environment"]
        print(f"{about['mpi_library']}, {about['cores']} cores, {about['platform']}\n")
        print("| Case | Measured | Ratio | Goal |\n|---|---|---|---|")
        for name in arguments.cases or CASES:
            CASES[name](bench)

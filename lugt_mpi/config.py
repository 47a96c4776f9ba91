"""Every option of a run, once: the command line, TOML files and the Python API all come through here."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal
lazy from difflib import get_close_matches

from lugt_mpi.base import values as check
from lugt_mpi.base.errors import InputError, UnsuitedError

PYTHON_OBJECT = "<given from Python>"
NETWORK, METHOD, PROBLEM, TABLES, STOPPING, TIME, JOB = (
    "network",
    "method",
    "problem",
    "tables",
    "stopping and recording",
    "time",
    "job",
)
MOST_ROUNDS, ROUNDS_WITHOUT_TOLERANCE = 1_000_000, 1000
MODEL_BATCH = 32
# These do not change what is computed, so they may differ between the launches of one run.
LAUNCH_OPTIONS = ("out", "overwrite", "no_plot", "quiet", "checkpoint_every", "max_time", "timeout")


def option(default: Any, parse: check.Check, group: str, placeholder: str, meaning: str) -> Any:
    return field(default=default, metadata={"parse": parse, "group": group, "as": placeholder, "help": meaning})


def switch(group: str, meaning: str) -> Any:
    return option(False, check.flag, group, "", meaning)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Config:
    """None means that the default depends on other options; the help text says how."""

    # fmt: off
    agents: int | None = option(None, check.whole(1, 10**9), NETWORK, "N",
        "number of agents (default: what the files imply; else one per rank; 25 in one process)")
    topology: Any = option("grid", check.name_or_object, NETWORK, "T",
        "grid, ring, star, complete, path, torus, hypercube, exponential, directed-ring, directed-exponential, "
        "one-peer-exponential, erdos-renyi, random-regular, random-geometric, small-world, or a graph file; "
        "A+B alternates between A and B")
    directed: bool = switch(NETWORK, "read each line of an edge list as one arc, from sender to receiver")
    largest_part: bool = switch(NETWORK, "keep only the largest connected part of a graph")
    weights: Any = option("metropolis", check.name_or_object, NETWORK, "W",
        "metropolis, lazy, best-constant, or a file with the matrix")
    gossip: str = option("single", check.one_of("single", "chebyshev", "exact", such_as="chebyshev:DEPTH",
        otherwise=check.with_parameter("chebyshev", check.whole(1, 10**5))), NETWORK, "G",
        "how an average is taken: single (one exchange), or several, by chebyshev, chebyshev:DEPTH or exact")

    method: Any = option("lu-gt", check.name_or_object, METHOD, "M",
        "lu-gt, atc-gt, diging, next, dgd, local-dgd, extra, exact-diffusion, nids, k-gt, led, scaffnew, "
        "push-pull, local-gd, scaffold, fedlin, s-local-gd, apapc, heavy-ball, newton, admm, lt-admm, dsgd-momentum, "
        "quasi-global-momentum, momentum-tracking, or your own as file.py:name")
    local_steps: int | None = option(None, check.whole(1, 10**6), METHOD, "T",
        "T_o, the gradient steps in a round (default: 5; 1 for a method without local steps)")
    step_size: float | str = option("auto", check.one_of("auto", "theory", otherwise=check.positive,
        such_as="a positive number"), METHOD, "S",
        "the step of one iteration: a number, auto (searched), or theory (what Theorem 1 allows)")
    eta: float | None = option(None, check.positive, METHOD, "E", "the paper's η; with --alpha, the step is ηα")
    alpha: float | None = option(None, check.positive, METHOD, "A", "the paper's α; with --eta, the step is ηα")
    param: dict[str, float] | None = option(None, check.assignments, METHOD, "NAME=VALUE",
        "a parameter of the method, once for each (default: its own, or searched)")
    precondition: str = option("auto", check.one_of("auto", "diagonal", "none"), METHOD, "HOW",
        "rescale the variables by the Hessian's diagonal: diagonal, none, or auto (if the step is searched and the "
        "scales need it)")
    batch_size: int | None = option(None, check.whole(1), METHOD, "B",
        "rows in each agent's minibatch (default: all; 32 with --model)")
    sampling: str = option("without-replacement", check.one_of("without-replacement", "with-replacement"), METHOD,
        "HOW", "how a minibatch's rows are drawn: without-replacement or with-replacement")
    schedule: str = option("constant", check.one_of("constant", "sqrt", "inverse", "cosine", such_as="steps:R,R",
        otherwise=check.with_parameter("steps", check.rounds_in_order)), METHOD, "HOW",
        "how the step falls: constant, sqrt, inverse, cosine, or steps:R,R (to a tenth after each of these rounds)")
    x0: object = option(None, check.name_or_object, METHOD, "FILE",
        "the start: an .npy, or a run's folder (default: 0, or what your objective or model starts with)")
    variance_reduction: str | None = option(None, check.none_or(check.one_of("svrg", "none")), METHOD, "HOW",
        "svrg, so that minibatches reach the tolerance; or none")
    compress: str | None = option(None, check.none_or(check.one_of("float32", "float16", "sign", otherwise=check.any_of(
        *(check.with_parameter(name, check.whole(2, 16)) for name in ("quantize", "stochastic")),
        *(check.with_parameter(name, check.whole(1)) for name in ("top-k", "random-k"))),
        such_as="quantize:BITS or stochastic:BITS with 2 to 16 bits, top-k:K or random-k:K")), METHOD, "Q",
        "compress every message: float32, float16, quantize:BITS, stochastic:BITS, sign, top-k:K or random-k:K")
    consensus_step: float | None = option(None, check.share, METHOD, "G",
        "with --compress, the share of each average that is taken (default: what the compressor allows)")

    problem: Any = option(None, check.name_or_object, PROBLEM, "P",
        "least-squares, logistic, softmax, or your own as file.py:name or module:name (default: least-squares; softmax "
        "with --model)")
    model: object = option(None, check.name_or_object, PROBLEM, "file.py:name",
        "a function of no arguments that returns a torch.nn.Module, to be trained on --data")
    model_loss: object = option(None, check.name_or_object, PROBLEM, "file.py:name",
        "a function of a batch's (outputs, targets) that returns their mean loss (default: that of --problem)")
    regularizer: str | None = option(None, check.one_of("nonconvex", "l2", "none"), PROBLEM, "R",
        "nonconvex, l2 or none (default: nonconvex; none for your own objective or model)")
    rho: float = option(0.01, check.not_negative, PROBLEM, "RHO", "the regularizer's weight")
    l1: float = option(0.0, check.not_negative, PROBLEM, "C", "add C times the l1 norm of x to f")
    constraint: str | None = option(None, check.none_or(check.one_of("nonnegative", otherwise=check.any_of(check.box,
        check.with_parameter("ball", check.positive)), such_as="box:LOW:HIGH with LOW < HIGH, or ball:RADIUS")),
        PROBLEM, "SET", "keep x within nonnegative, box:LOW:HIGH or ball:RADIUS")
    data: Any = option(None, check.name_or_object, PROBLEM, "PATH",
        "a file to split, a path with {agent} in it, or sklearn:NAME; with --model also a Dataset, as file.py:name "
        "(default: the paper's generated data)")
    samples: int = option(500, check.whole(1), PROBLEM, "p", "generated rows for each agent")
    dim: int = option(20, check.whole(1), PROBLEM, "m", "generated features")
    reduction: str | None = option(None, check.one_of("sum", "mean"), PROBLEM, "HOW",
        "sum or mean of the rows' losses (default: sum for generated data, else mean)")
    partition: str = option("iid", check.one_of("iid", "sorted", such_as="classes:K or dirichlet:A with A > 0",
        otherwise=check.any_of(check.with_parameter("dirichlet", check.positive),
        check.with_parameter("classes", check.whole(1)))), PROBLEM, "HOW",
        "how one file is split: iid, sorted, dirichlet:A, or classes:K (K classes for each agent)")
    least_rows: int = option(1, check.whole(0), PROBLEM, "N", "the fewest rows that a split may give an agent")
    intercept: bool = switch(PROBLEM, "add a last feature that is 1")
    standardize: bool = switch(PROBLEM, "scale features to variance 1 over all agents, and centre dense ones")
    test_fraction: float = option(0.0, check.fraction, PROBLEM, "F", "hold out this share of the rows")
    test_data: Any = option(None, check.name_or_object, PROBLEM, "PATH", "a file of held-out rows")

    label_column: str | None = option(None, check.text, TABLES, "C",
        "the column of labels, by its name or its number from 1 (default: the last)")
    ignore_columns: str | None = option(None, check.text, TABLES, "C,C", "columns to leave out, by name or number")
    one_hot: str | None = option(None, check.text, TABLES, "C,C",
        "columns that hold categories, though they look like numbers, ids or dates")
    missing: str = option("error", check.one_of("error", "drop", "mean"), TABLES, "HOW",
        "for a cell that is not a number: error, drop its row, or use its column's mean")
    header: str = option("auto", check.one_of("auto", "yes", "no"), TABLES, "H",
        "whether the first row names the columns: auto, yes or no")
    decimal: str = option("auto", check.one_of("auto", "point", "comma"), TABLES, "D",
        "what marks decimals: auto, point or comma")

    rounds: int | None = option(None, check.whole(0), STOPPING, "R",
        "most rounds (default: until it converges or stalls, at most 1,000,000; 1,000 with --tol 0; a budget "
        "with minibatches or a schedule)")
    epochs: float | str | None = option(None, check.one_of("unlimited", otherwise=check.positive,
        such_as="a positive number"), STOPPING, "E", "the budget in passes over the rows, in place of --rounds; or "
        "unlimited (default: with minibatches 20, or more if that is few rounds)")
    tol: float = option(1e-12, check.fraction, STOPPING, "E",
        "relative tolerance on stationarity and consensus error; 0 runs all rounds")
    reference: str = option("auto", check.one_of("auto", "none"), STOPPING, "WHEN",
        "auto or none: whether the solution and f there are computed first, to measure the run against")
    record_every: int | None = option(None, check.whole(1), STOPPING, "N",
        "record only every Nth round (default: 1; with minibatches, what keeps the monitor cheap)")
    monitor_rows: int = option(1024, check.whole(1), STOPPING, "N", "training rows on which a model's f is measured")
    every_iteration: bool = switch(STOPPING, "record local steps too, and both sides of Theorem 1's bound")

    clock: Literal["real", "simulated"] = option("real", check.one_of("real", "simulated"), TIME, "KIND",
        "real: wait for the links and speeds that are described. simulated: compute the times, and wait for nothing")
    links: str | None = option(None, check.path, TIME, "FILE",
        "a table of source, target, latency, bandwidth and loss; or graph, for the graph's own attributes")
    latency: float = option(0.0, check.duration, TIME, "2ms", "each link's one-way delay, unless --links gives one")
    bandwidth: float | None = option(None, check.rate, TIME, "100Mbit", "each link's rate, unless --links gives one")
    uplink: float | None = option(None, check.rate, TIME, "1Gbit", "a rate that an agent's outgoing messages share")
    jitter: float = option(0.0, check.duration, TIME, "1ms", "delay each message by a random time up to this")
    gradient_time: float | list[float] | str | None = option(None, check.durations, TIME, "2ms",
        "the time of one step, or a file with one a line for each agent (default: measured)")
    slow: str | None = option(None, check.factors, TIME, "3:5,7:2", "agent 3 is 5 times slower, and agent 7 twice")
    loss: float = option(0.0, check.chance, TIME, "P",
        "lose each message with this probability, unless --links gives one")
    on_loss: Literal["undo", "own-value", "stale"] = option("undo", check.one_of("undo", "own-value", "stale"), TIME,
        "HOW", "after a lost message: undo, which keeps exact methods exact; or own-value or stale, which do not")
    absent: float = option(0.0, check.chance, TIME, "P", "each agent misses each round with this probability")
    asynchronous: bool = switch(TIME, "no agent of lu-gt waits for another: each uses the newest that it has heard")
    timeline: bool = switch(TIME, "write timeline.json for Perfetto")
    jit: str = option("auto", check.one_of("auto", "on", "off"), TIME, "WHEN",
        "compile the steps with Numba: auto (once it pays), on or off")

    seed: int = option(0, check.whole(0), JOB, "S",
        "fixes generated data, partitions, random graphs, batches, coins, faults and jitter (default: 0)")
    name: str | None = option(None, check.text, JOB, "TEXT", "what reports call this run")
    out: str | None = option(None, check.path, JOB, "DIR", "where to write (default: a new folder in runs/)")
    overwrite: bool = switch(JOB, "replace a result that is already in --out")
    no_plot: bool = switch(JOB, "draw nothing")
    quiet: bool = switch(JOB, "print errors only")
    checkpoint_every: float = option(60.0, check.duration, JOB, "60s", "seconds between checkpoints; 0 for none")
    max_time: float | None = option(None, check.duration, JOB, "2h", "save and exit with 75 after this long")
    timeout: float = option(600.0, lambda value: check.positive(check.duration(value)), JOB, "10min",
        "end the job if a rank does not answer for this many seconds")
    # fmt: on

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            try:
                object.__setattr__(self, each.name, each.default if value is None else each.metadata["parse"](value))
            except ValueError as error:
                raise InputError(f"{flag_of(each.name)} must be {error}, not {value!r}") from None
        if self.problem is None:
            object.__setattr__(self, "problem", "least-squares" if self.model is None else "softmax")
        if self.model is not None and self.batch_size is None:
            object.__setattr__(self, "batch_size", MODEL_BATCH)
        if self.record_every is None and not self.batch_size:
            object.__setattr__(self, "record_every", 1)
        if (self.eta is None) != (self.alpha is None):
            raise InputError("give --eta and --alpha together, or only --step-size, their product")
        self._require("variance_reduction", "batch_size")
        if not self.links:
            self._require("on_loss", "loss")
        self._require("consensus_step", "compress")
        self._exclude("eta", "step_size")
        self._exclude("data", "samples", "dim")
        self._exclude("test_data", "test_fraction")
        self._exclude("epochs", "rounds")
        if self.record_every != 1:
            self._exclude("every_iteration", "record_every")

    def is_set(self, name: str) -> bool:
        value, default = getattr(self, name), getattr(Config, name)
        return not (isinstance(value, type(default)) and value == default)

    def _require(self, name: str, other: str) -> None:
        if self.is_set(name) and not self.is_set(other):
            raise UnsuitedError(f"{flag_of(name)} has no effect without {flag_of(other)}: add that, or drop it")

    def _exclude(self, name: str, *others: str) -> None:
        for other in others:
            if self.is_set(name) and self.is_set(other):
                raise InputError(f"{flag_of(name)} and {flag_of(other)} do not go together: drop one")

    @property
    def described(self) -> bool:
        """Whether anything is said of the links or of the agents' speeds."""
        return any(map(self.is_set, ("links", "latency", "bandwidth", "uplink", "jitter", "gradient_time", "slow")))

    @property
    def emulated(self) -> bool:
        return self.described and self.clock == "real"

    @property
    def most_rounds(self) -> int:
        return self.rounds if self.rounds is not None else MOST_ROUNDS if self.tol else ROUNDS_WITHOUT_TOLERANCE

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Config:
        names = [each.name for each in fields(cls)]
        for name in options.keys() - names:
            near = get_close_matches(name, names, n=1)
            raise InputError(f"unknown option {name!r}" + (f": did you mean {near[0]!r}?" if near else ""))
        for name, value in options.items():
            if isinstance(value, str) and value.startswith(PYTHON_OBJECT):
                raise InputError(f"this run got its {name} from Python: pass {name}=... to lugt_mpi.resume or solve")
        return cls(**options)

    def saved(self) -> dict[str, Any]:
        """Enough to repeat the run from any folder: plain values, and absolute paths."""
        saved = {each.name: getattr(self, each.name) for each in fields(self) if each.name not in LAUNCH_OPTIONS}
        for name in ("topology", "weights", "method", "problem", "model", "model_loss", "data", "test_data", "x0"):
            if saved[name] is not None:
                saved[name] = _absolute(name, saved[name]) if isinstance(saved[name], str) else PYTHON_OBJECT
        for name in ("links", "gradient_time"):
            if isinstance(saved[name], str) and (name, saved[name]) != ("links", "graph"):
                saved[name] = os.path.abspath(saved[name])
        return saved


def _absolute(name: str, value: str) -> str:
    if name in ("data", "test_data", "x0"):
        return value if value.startswith("sklearn:") else os.path.abspath(value)
    if name in ("method", "problem", "model", "model_loss"):
        return os.path.abspath(value) if ".py:" in value else value
    parts = [value] if os.path.isfile(value) else value.split("+")
    return "+".join(os.path.abspath(part) if os.path.isfile(part) else part for part in parts)

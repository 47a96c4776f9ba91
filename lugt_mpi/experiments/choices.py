"""What `advise` chooses among, and the options of a run with each choice."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from lugt_mpi.base import values as check
from lugt_mpi.base.errors import InputError
from lugt_mpi.config import Config, flag_of
from lugt_mpi.experiments.axes import CHECKS, products_of
from lugt_mpi.methods import METHODS, AnyMethod, Communicates, find_method
from lugt_mpi.methods.parameters import declared, settle
from lugt_mpi.results.advice import Candidate, Choice
from lugt_mpi.results.record import Options
from lugt_mpi.run.preparation import DEFAULT_LOCAL_STEPS

LOCAL_STEPS = [1, 2, 5, 10, 20, 50]
GOSSIP = ["single", "chebyshev", "exact"]
# These cost few rounds or none, so only the first that a method and its gossip allow is a candidate.
COMPRESSORS = ["quantize:4", "quantize:8", "quantize:12", "quantize:16", "float32"]
NEWTONS_COMPRESSORS = ["quantize:12", "float16", "float32"]  # all that are allowed: each may add to its few rounds
PLAIN = Choice("lu-gt", "single", DEFAULT_LOCAL_STEPS)
NOT_REPEATED = ("out", "overwrite", "quiet", "max_time")
CASE_OF = {"atc-gt": "lu-gt", "next": "k-gt", "scaffold": "k-gt", "exact-diffusion": "led"}


class Menu(NamedTuple):
    """The lists that were given, or else everything that reaches the tolerance."""

    common: Options
    methods: dict[str, list[int]]  # each with its values of T_o, in rising order
    gossip: list[str]
    compress: list[str | None] | None  # None for no compression and the first of COMPRESSORS
    parameters: dict[str, dict[str, float]]  # for each method, those of --param that it has
    baseline_steps: list[int]

    def offers(self, choice: Choice) -> bool:
        return (
            choice.local_steps in self.methods.get(choice.method, ())
            and choice.gossip in self.gossip
            and (self.compress is None or choice.compress in self.compress)
        )

    def baselines(self) -> list[Choice]:
        return [PLAIN._replace(local_steps=steps) for steps in self.baseline_steps]

    def options(self, choice: Choice) -> Options:
        options = self.common | choice._asdict() | {"param": self.parameters.get(choice.method) or None}
        options |= {"jit": "off"} if choice.asynchronous else {}
        return options if choice.compress else options | {"consensus_step": None}

    def command(self, best: Candidate, ranks: int) -> str:
        """It leaves the run nothing to decide."""
        options = self.options(best.choice) | {"step_size": best.step_size, "jit": "on" if best.compiled else "off"}
        options |= {"precondition": "diagonal"} if best.preconditioned else {}
        config, words = Config.of(options), [*["mpirun", "-n", str(ranks)] * (ranks > 1), "python", "-m", "lugt_mpi"]
        if best.choice.asynchronous and (config.emulated or config.gradient_time is None):
            del options["step_size"]  # its events will come in another order, which that step may not survive
        for name, value in options.items():
            if name not in (*NOT_REPEATED, "param") and (config.is_set(name) or name in ("method", "gossip")):
                words += _as_typed(name, value)
        for name, value in ((config.param or {}) | best.parameters).items():
            words += ["--param", f"{name}={value}"]
        return shlex.join(words)


def menu_of(options: Options) -> Menu:
    options = {name: value for name, value in options.items() if value is not None}  # as a result.json has them
    for name in ("step_size", "eta", "alpha", "batch_size", "model", "schedule", "epochs"):
        if options.pop(name, None) not in (None, getattr(Config, name), [getattr(Config, name)]):
            raise InputError(f"advise finds the step for full gradients itself: drop {flag_of(name)}")
    if options.pop("asynchronous", False):
        raise InputError("advise considers not waiting by itself, if agents or links are unequal: drop --asynchronous")
    (axes,), _ = products_of({name: options[name] for name in (*Choice._fields, "topology", "seed") if name in options})
    lists = {
        name: list(dict.fromkeys(getattr(Config.of({name: value}), name) for value in values))
        for name, values in axes.items()
    }
    common = {name: value for name, value in options.items() if name not in Choice._fields}
    common |= {name: lists[name][0] for name in ("topology", "seed") if name in lists}
    config = Config.of(common | {"compress": next(filter(None, lists.get("compress", ())), None)})
    if not config.tol or any(len(lists.get(name, ())) > 1 for name in ("topology", "seed")):
        raise InputError("advise needs one --topology, one --seed and a --tol above 0")
    if isinstance(config.gradient_time, list):
        raise InputError("advise prints a command, which can hold no list of gradient times: put them in a file")

    local_steps = sorted(lists.get("local_steps", LOCAL_STEPS))
    classes = {name: find_method(name) for name in lists.get("method") or _exact_methods()}
    methods = {
        name: local_steps if method.communicates is not Communicates.ALWAYS else [1]
        for name, method in classes.items()
        if method.communicates is not Communicates.ALWAYS or 1 in local_steps or "method" in lists
    }
    parameters = _parameters({name: classes[name] for name in methods}, config.param or {})
    baseline_steps = sorted({*local_steps, PLAIN.local_steps})
    return Menu(common, methods, lists.get("gossip", GOSSIP), lists.get("compress"), parameters, baseline_steps)


def identity(choice: Choice, has_prox: bool) -> str:
    """The same name for methods that take the same steps at this T_o."""
    if choice.method == "exact-diffusion" and has_prox:  # it comes last there, and in LED before the exchange
        return choice.method
    is_led = choice.method == "scaffnew" and choice.local_steps == 1
    return "led" if is_led else CASE_OF.get(choice.method, choice.method)


def _as_typed(name: str, value: object) -> list[str]:
    """A file of options may hold lists, tables and rates with no unit, which the command line does not take."""
    if value is True:
        return [flag_of(name)]
    text = value if isinstance(value, str) else str(CHECKS[name](value)) + "bit" * (CHECKS[name] is check.rate)
    return [f"{flag_of(name)}={text}"] if text.startswith("-") else [flag_of(name), text]


def _exact_methods() -> Iterator[str]:
    """Special cases come last, so that they stay only where the general method cannot run."""
    cases = (*CASE_OF, "scaffnew")
    return (name for name in sorted(METHODS, key=lambda name: name in cases) if not METHODS[name].biased)


def _parameters(methods: dict[str, type[AnyMethod]], given: dict[str, float]) -> dict[str, dict[str, float]]:
    each = {name: {key: given[key] for key in given if key in declared(method)} for name, method in methods.items()}
    for key in given:
        if not any(key in own for own in each.values()):
            raise InputError(f"none of these methods has a parameter {key}: drop it from --param")
    for name, method in methods.items():
        settle(method, name, each[name])  # which refuses a value out of range
    return each

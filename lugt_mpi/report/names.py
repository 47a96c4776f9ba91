"""What a paper calls methods, graphs and the values of options."""

import math
from pathlib import Path

from lugt_mpi.base.units import counted, show_seconds

PARAMETER = "param."  # before the name of a method's parameter, which may also be an option's
METHODS = {
    "lu-gt": "LU-GT",
    "atc-gt": "ATC-GT",
    "diging": "DIGing",
    "k-gt": "K-GT",
    "next": "NEXT",
    "push-pull": "Push–Pull",
    "extra": "EXTRA",
    "led": "LED",
    "exact-diffusion": "Exact Diffusion",
    "nids": "NIDS",
    "scaffnew": "Scaffnew",
    "dgd": "DGD",
    "local-dgd": "Local DGD",
    "local-gd": "Local GD",
    "scaffold": "SCAFFOLD",
    "fedlin": "FedLin",
    "s-local-gd": "S-Local-GD",
    "newton": "Newton–Raphson consensus",
    "apapc": "APAPC",
    "heavy-ball": "Heavy-ball ED",
    "admm": "ADMM",
    "lt-admm": "LT-ADMM",
    "dsgd-momentum": "D-SGD with momentum",
    "quasi-global-momentum": "Quasi-global momentum",
    "momentum-tracking": "Momentum tracking",
}
GRAPHS = {
    "complete": "complete graph",
    "exponential": "exponential graph",
    "directed-ring": "directed ring",
    "directed-exponential": "directed exponential graph",
    "one-peer-exponential": "one-peer exponential graph",
    "erdos-renyi": "Erdős–Rényi graph",
    "random-regular": "random regular graph",
    "random-geometric": "random geometric graph",
    "small-world": "small-world graph",
}
OPTIONS = {
    "topology": "graph",
    "local_steps": "T_o",
    "step_size": "step",
    "rho": "ρ",
    "l1": "ℓ₁ weight",
    "tol": "tolerance",
    "compress": "compression",
    "precondition": "preconditioning",
    "loss": "message loss",
    "absent": "absence",
    "slow": "slow agents",
    "samples": "rows per agent",
    "dim": "features",
    "name": "setting",
}
# These read well without their option's name. A value is known by what comes before its colon; {} is what follows.
VALUES: dict[str, dict[object, str]] = {
    "partition": {"iid": "IID", "sorted": "sorted by label", "dirichlet": "Dirichlet({})"},
    "compress": {
        None: "uncompressed",
        "float32": "float32",
        "float16": "float16",
        "sign": "sign",
        "quantize": "{}-bit",
        "stochastic": "{}-bit stochastic",
        "top-k": "Top-{}",
        "random-k": "Random-{}",
    },
    "gossip": {"single": "single gossip", "exact": "exact gossip", "chebyshev": "Chebyshev gossip {}"},
    "weights": {"metropolis": "Metropolis weights"},
    "problem": {"least-squares": "least squares", "logistic": "logistic regression", "softmax": "softmax regression"},
    "step_size": {"auto": "searched step", "theory": "Theorem 1's step"},
    "batch_size": {None: "full batch"},
    "bandwidth": {None: "unlimited bandwidth"},
    "gradient_time": {None: "measured gradient time"},
    "consensus_step": {None: ""},
    "rounds": {None: "unlimited rounds"},
    "data": {None: "generated data"},
    "asynchronous": {False: "synchronous"},
    "variance_reduction": {"svrg": "SVRG"},
    "precondition": {"none": "no preconditioning", "diagonal": "preconditioned"},
}
DURATIONS, RATES = ("latency", "jitter", "gradient_time"), ("bandwidth", "uplink")


def method_name(method: str) -> str:
    return METHODS.get(method, Path(method).name.rpartition(":")[2])


def graph_name(graph: str) -> str:
    def part_name(part: str) -> str:
        family, *parameters = part.split(":")
        return GRAPHS.get(family, family) + f" ({', '.join(parameters)})" * bool(parameters)

    return " + ".join(map(part_name, graph.split("+")))


def option_name(option: str) -> str:
    return OPTIONS.get(option, option.removeprefix(PARAMETER).replace("_", " "))


def value_names(option: str, value: object, text: str) -> tuple[str, str]:
    """What a value is called on its own, and under its option's name. `text` is the value as it was typed."""
    name = option_name(option)
    kind, _, detail = value.partition(":") if isinstance(value, str) else (value, "", "")
    if isinstance(kind, str | bool | None) and kind in VALUES.get(option, ()):
        return (VALUES[option][kind].format(detail.removesuffix(".0")).strip(),) * 2
    if value is None:
        return ("", "") if option in ("name", "variant") or option.startswith(PARAMETER) else (f"no {name}", "none")
    if isinstance(value, bool):
        return (name, "yes") if value else (f"no {name}", "no")
    if option in ("name", "method", "model", "data", "topology"):
        return (method_name(text) if option in ("method", "model") else text.removeprefix("sklearn:"),) * 2
    if option == "slow":
        slowed = (word.rpartition(":") for word in text.split(","))
        return (" and ".join(f"agent {agent} slowed {factor}×" for agent, _, factor in slowed),) * 2
    if isinstance(value, int | float):
        if option in ("agents", "ranks", "rounds"):
            return counted(int(value), option[:-1]), text
        if option in DURATIONS:
            text = show_seconds(value) if value else "0"
        elif option in RATES:
            text = f"{value / 1e6:,g} Mbit/s"
        elif option in ("local_steps", "rho") or option.startswith(PARAMETER):
            name += " ="
    return f"{name} {text}", text


def rank_of(option: str, value: object) -> float:
    """Where a value comes among its option's. Those of one rank go by their names."""
    if option == "method":
        return [*METHODS, value].index(value)
    if option == "topology":  # the others are measured against it
        return value != GRAPHS["complete"]
    if option == "partition":  # from the most alike to the least
        return {"iid": -math.inf, "sorted": 0}.get(str(value)) or -float(str(value).partition(":")[2] or 0)
    if value is None:
        return math.inf if option in ("batch_size", "rounds", *RATES) else -math.inf
    return value if isinstance(value, int | float) else math.inf


def capital(text: str) -> str:
    """For the start of a sentence. A file's name and a symbol stay as they are."""
    first = text.split(" ")[0].rstrip(",:")
    return (
        text[0].upper() + text[1:] if first.isascii() and first.replace("-", "").isalpha() and first.islower() else text
    )

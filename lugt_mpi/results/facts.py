"""What reports and sweeps know of a run. They read the keys of result.json nowhere else."""

from typing import NamedTuple, Self

from lugt_mpi.config import Config
from lugt_mpi.results.record import Record

DEFAULTS = Config().saved()  # for the options that an earlier version did not have
COSTS = ("rounds", "exchanges", "bytes", "gradients", "seconds", "passes")


class Fingerprint(NamedTuple):
    data: str | None  # of the rows as read, before the seed splits them
    mixing: str  # the graph with its weights
    method: int | str | None
    objective: str  # its value and gradients at the start
    curvature: str


class Facts(NamedTuple):
    status: str
    ending: str  # the status, or "stalled"
    rounds: int
    exchanges: int
    to_tol: dict[str, float]  # those of COSTS that its version counted; empty unless the run converged
    step_size: float | None
    name: str | None
    method: str
    local_steps: int
    tol: float
    seed: int
    every_iteration: bool
    options: dict[str, object]  # all of them, with the defaults that depend on others filled in
    parameters: dict[str, float]  # the method's
    given_parameters: dict[str, float]  # those that were neither searched nor left to their defaults
    own_objective: bool
    topology: str  # as it was given
    graph: str  # as it is called
    agents: int
    mixing_rate: float
    ranks: int
    seconds: dict[str, float]
    clock: str  # of the history's seconds: measured, emulated or simulated
    time_caveats: list[str]
    history_rows: int
    fingerprint: Fingerprint

    @classmethod
    def of(cls, record: Record) -> Self:
        config, problem, sums, status = record.config, record.problem, record.fingerprint, record.status
        clock = record.time_kind
        to_tol = {cost: getattr(record, f"{cost}_to_tol") for cost in COSTS}
        caveats = {
            "one process": not record.communication_measured,
            "oversubscribed": record.environment.oversubscribed,
            "side by side": record.environment.runs_at_once > 1,
            "emulated": clock == "emulated",
            "simulated": clock == "simulated",
            "compiled": record.compiled.from_round == 0,
            "partly compiled": bool(record.compiled.from_round),
        }
        settled = {
            "method": record.method,
            "local_steps": record.local_steps,
            "problem": problem.name,
            "regularizer": problem.regularizer,
            "reduction": problem.reduction,
            "precondition": record.precondition,
            "param": None,  # `parameters` has them all
        }
        return cls(
            status=status,
            ending="stalled" if record.stalled else status,
            rounds=record.rounds,
            exchanges=record.exchanges,
            # A noisy run may have dipped below the tolerance once, and have these costs although it went on.
            to_tol={cost: value for cost, value in to_tol.items() if value is not None and status == "converged"},
            step_size=record.step_size,
            name=config["name"],
            method=record.method,
            local_steps=record.local_steps,
            tol=config["tol"],
            seed=config["seed"],
            every_iteration=config["every_iteration"],
            options=DEFAULTS | config | settled,
            parameters=record.parameters,
            given_parameters=config.get("param") or {},
            own_objective=not problem.built_in,
            topology=config["topology"],
            graph=record.network.name,
            agents=record.agents,
            mixing_rate=record.mixing_rate,
            ranks=record.ranks,
            seconds=vars(record.seconds),
            clock=clock,
            time_caveats=[caveat for caveat, applies in caveats.items() if applies],
            history_rows=record.history_rows,
            fingerprint=Fingerprint(
                sums["data"],
                sums["graph or weights"],
                sums["method's file"],
                _rounded(sums["objective"]),
                _rounded(sums["curvature"]),
            ),
        )


def _rounded(numbers: list[float]) -> str:
    """Sums over another number of ranks differ in their last digits."""
    return " ".join(f"{number:.7g}" for number in numbers)

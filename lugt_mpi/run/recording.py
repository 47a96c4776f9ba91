"""On rank 0: gather what a run has come to into its record."""

import platform
import sys

from lugt_mpi import __version__
from lugt_mpi.base.arrays import Array
from lugt_mpi.engine import timing
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.figures import Tally
from lugt_mpi.engine.lossy import ABSENCES, COUNTS, LOST, SENT
from lugt_mpi.engine.stepper import MEMORY
from lugt_mpi.engine.stopping import Status
from lugt_mpi.network import Group
from lugt_mpi.results import FORMAT_VERSION
from lugt_mpi.results.record import Cause, Compiled, Environment, ExchangeSeconds, FaultCounts, Record, Seconds
from lugt_mpi.run.assembly import Assembly
from lugt_mpi.run.clocking import modelled
from lugt_mpi.run.finish import Ending
from lugt_mpi.run.journal import Journal
from lugt_mpi.run.setting import Setting
from lugt_mpi.tuning.reference import weight_accuracy

REPORTED_PACKAGES = ("numpy", "scipy", "networkx", "mpi4py", "numba", "torch")


def record_of(
    setting: Setting,
    journal: Journal,
    ending: Ending,
    cause: Cause | None,
    ranks: list[timing.RankTimes],
    durations: Array,
) -> Record:
    assert setting.topology
    config, notes, (status, assembly, earlier_totals) = setting.config, journal.notes, ending
    trend, parameters, study = notes.attempt.trend, {**setting.recipe.known, **(notes.parameters or {})}, setting.study
    tally = assembly.stepper.tally if assembly else Tally()
    totals = timing.totals(ranks, earlier_totals)
    reached = trend.reached if trend.reached and status is Status.CONVERGED else {}
    counts = {name: int(value) for name, value in reached.items()}
    measured = status is not Status.DIVERGED
    return Record(
        format_version=FORMAT_VERSION,
        status=status.label,
        stalled=trend.stalled and bool(setting.tol) and status in (Status.STALLED, Status.MAX_ROUNDS),
        diverged_at=trend.diverged_at,
        cause=cause,
        unsolved=cause is not None and config.rounds is None and not setting.has_floor,
        config=notes.config,
        agents=setting.system.agents,
        ranks=setting.group.size,
        method=setting.method_name,
        local_steps=setting.recipe.local_steps,
        mixing_rate=setting.network.mixing_rate,
        step_size=parameters.get(STEP),
        alpha=parameters.get("alpha") if setting.is_lu_gt else config.alpha,
        parameters=setting.recipe.parameters(notes.parameters) if notes.parameters else {},
        precondition="diagonal" if notes.preconditioned else "none",
        reference=study.facts,
        tuning=notes.tuning,
        rounds=assembly.engine.position.round if assembly else 0,
        iterations=tally.iteration,
        exchanges=tally.exchanges,
        gradients=tally.gradients,
        passes=tally.passes,
        agent_bytes=tally.bytes,
        bytes_sent=totals.bytes_sent,
        messages=totals.messages,
        tol=setting.tol,
        rounds_to_tol=counts.get("round"),
        exchanges_to_tol=counts.get("exchanges"),
        bytes_to_tol=counts.get("bytes"),
        gradients_to_tol=counts.get("gradients"),
        passes_to_tol=reached.get("passes"),
        seconds_to_tol=reached.get("seconds"),
        error=trend.error if measured else None,
        weight_error=trend.deviation * weight_accuracy(setting.tol)
        if measured and trend.deviation is not None
        else None,
        final=notes.attempt.final,
        history_rows=notes.attempt.history_rows,
        seconds=Seconds(
            loop=totals.loop,
            compute=totals.compute,
            communication=totals.communication,
            monitor=totals.monitor,
            wire=totals.wire,
            waiting=totals.waiting,
            tuning=notes.tuning.seconds if notes.tuning else 0.0,
            checkpoint=journal.checkpoint_seconds,
            reference=study.seconds,
        ),
        exchange_seconds=ExchangeSeconds(timing.quantile(durations, 0.5), timing.quantile(durations, 0.99)),
        stragglers=timing.stragglers(ranks),
        communication_measured=setting.group.size > 1,
        emulated=config.emulated,
        clock=config.clock,
        model=modelled(setting, assembly.engine.clock) if assembly and assembly.engine.clock else None,
        faults=_fault_counts(assembly),
        launches=notes.launches,
        environment=_environment(setting.group),
        problem=setting.problem,
        network=setting.network,
        fingerprint=notes.fingerprint,
        nodes=setting.topology.nodes,
        compiled=Compiled(assembly.stepper.compiled_from, assembly.stepper.obstacle)
        if assembly
        else Compiled(None, None),
    )


def _fault_counts(assembly: Assembly | None) -> FaultCounts | None:
    counts = assembly.stepper.arrays().get(f"{MEMORY}{COUNTS}.counts") if assembly else None
    return None if counts is None else FaultCounts(*counts[[SENT, LOST, ABSENCES]].tolist())


def _environment(group: Group) -> Environment:
    versions = {"lugt-mpi": __version__, "python": platform.python_version()}
    versions |= {name: str(sys.modules[name].__version__) for name in REPORTED_PACKAGES if name in sys.modules}
    layout, system = group.layout, f"{platform.system()} {platform.machine()}"
    return Environment(
        group.library, list(layout.hosts), layout.cores, layout.oversubscribed, system, versions, group.runs_at_once
    )

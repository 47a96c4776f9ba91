"""Write the files of a run that has ended, result.json last."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from lugt_mpi import results
from lugt_mpi.base.arrays import Array
from lugt_mpi.base.files import atomic
from lugt_mpi.engine import timing
from lugt_mpi.engine.asynchronous.agents import AsynchronousStepper
from lugt_mpi.engine.loop import Engine
from lugt_mpi.engine.stepper import STATE
from lugt_mpi.engine.stopping import Status
from lugt_mpi.engine.timeline import simulated_spans, spans_of, write_timeline
from lugt_mpi.network import Group
from lugt_mpi.problems.module_term import ModuleTerm
from lugt_mpi.report.clock import agent_text
from lugt_mpi.results.record import FaultCounts, Record
from lugt_mpi.run import clocking
from lugt_mpi.run.assembly import Assembly
from lugt_mpi.run.asynchronous import facts_of
from lugt_mpi.run.choice import cautious_step
from lugt_mpi.run.diagnosis import cause_of_miss
from lugt_mpi.run.journal import Journal
from lugt_mpi.run.session import Session
from lugt_mpi.run.setting import Setting
lazy from lugt_mpi.base import npz
lazy from lugt_mpi.report.convergence import draw_convergence
lazy from lugt_mpi.report.outcome import outcome
lazy from lugt_mpi.results.formats import write_csv, write_json
lazy from lugt_mpi.results.weights import write_weights
lazy from lugt_mpi.run.recording import record_of


class Ending(NamedTuple):
    status: Status
    assembly: Assembly | None  # None if the search was interrupted
    earlier_totals: timing.Totals


def finish(setting: Setting, session: Session, journal: Journal, ending: Ending) -> Record:
    while True:
        journal.mend(setting.system)
        if record := _write_files(setting, session, journal, ending):
            return record


def _write_files(setting: Setting, session: Session, journal: Journal, ending: Ending) -> Record | None:
    """None if the folder was deleted meanwhile, with some of them."""
    group, folder, status = setting.group, journal.path, ending.status
    ranks: list[timing.RankTimes] = []
    durations, cause, estimate, asynchronous = np.zeros(1), None, None, None
    if ending.assembly:
        engine = ending.assembly.engine
        ranks = list(group.gather(timing.rank_times(engine, probe=status is not Status.INTERRUPTED)))
        durations = engine.wires.durations.astype(float)
        group.sum_to_root(durations)
        mean = _write_solution(setting, folder, engine.stepper.arrays()[STATE + "x"][:, 0])
        if isinstance(term := setting.system.objective.term, ModuleTerm):
            _write_weights(term, setting.group, folder, mean)
        if setting.config.timeline:
            _write_timeline(setting, engine, folder)
        crowded = group.size > 1 and group.layout.oversubscribed
        if isinstance(engine.stepper, AsynchronousStepper):
            asynchronous = facts_of(setting, engine.stepper)
        elif crowded and not engine.clock and engine.position.round and status is not Status.INTERRUPTED:
            estimate = clocking.estimate(setting, ending.assembly)
    if setting.tol and status in (Status.STALLED, Status.MAX_ROUNDS):
        cause = cause_of_miss(setting, group.broadcast(journal.notes.attempt), journal.notes.tuning)
    cautious = cautious_step(setting)

    def write() -> Record | None:
        record = record_of(setting, journal, ending, cause, ranks, durations)
        record.estimate, record.asynchronous = estimate, asynchronous
        write_csv(folder / results.RANKS, timing.RankTimes._fields, ranks)
        _write_graph(setting, folder)
        if ending.assembly and ending.assembly.engine.clock:
            clocking.write_links(setting, ending.assembly.engine.clock.step_seconds, folder)
        if asynchronous and (order := setting.recipe.order):
            record.faults = None if order.loss is None else FaultCounts(asynchronous.messages, asynchronous.lost, 0)
            if setting.scenario:
                record.model = clocking.modelled_order(order, record.rounds)
                clocking.write_links(setting, order.step_seconds, folder)
        if not setting.config.no_plot and status is not Status.INTERRUPTED and journal.is_intact():
            draw_convergence(folder, record)
        write_json(folder / results.RESULT, record)
        if not journal.is_intact():
            return None
        if status is not Status.INTERRUPTED:
            (folder / results.CHECKPOINT).unlink(missing_ok=True)
        session.say(*outcome(record, folder, cautious))
        return record

    return group.from_root(write)


def _write_solution(setting: Setting, folder: Path, x: Array) -> Array:
    """Returns x_mean."""
    system = setting.system
    with np.errstate(all="ignore"):
        mean = x.sum(axis=0, dtype=float) / system.agents
        system.group.sum(mean)
        mean = _proximal_point(setting, mean)
    pieces = system.group.stream(x)
    if system.group.is_root:
        with npz.new_archive(folder / results.SOLUTION) as archive:
            npz.write_rows(archive, "x", (system.agents, len(mean)), pieces, x.dtype)
            npz.write_rows(archive, "x_mean", mean.shape, [mean], x.dtype)
    return np.asarray(mean, x.dtype)


def _write_weights(term: ModuleTerm, group: Group, folder: Path, mean: Array) -> None:
    state = term.state_dict(mean)
    group.on_root(lambda: write_weights(folder / results.WEIGHTS, state))


def _proximal_point(setting: Setting, mean: Array) -> Array:
    """A mean is neither sparse nor surely feasible. One proximal gradient step from it is both."""
    system, diagonal = setting.system, setting.recipe.preconditioner
    if not system.objective.proximal or setting.problem.model_digest:  # a step of 1/L could undo a network's training
        return mean
    gradient = system.objective.total(mean[None])[1][0] / system.agents
    system.group.sum(gradient)
    steps = 1 / (setting.smoothness.largest * (1 if diagonal is None else diagonal))
    return system.objective.proximal.prox(mean - steps * gradient, steps)


def _write_timeline(setting: Setting, engine: Engine, folder: Path) -> None:
    group, topology = engine.group, setting.topology
    if not engine.clock or engine.clock.waits:
        title = f"rank {group.rank} on {group.host.name}" + ", emulated" * bool(engine.clock)
        rows = group.stream((title, spans_of(engine.wires, engine.monitor_spans, engine.began)))
    elif topology:
        each = enumerate(simulated_spans(engine.clock))
        rows = ((f"{agent_text(agent, topology.name_of(agent))}, simulated", spans) for agent, spans in each)
    if group.is_root:
        write_timeline(folder / results.TIMELINE, rows)


def _write_graph(setting: Setting, folder: Path) -> None:
    assert setting.topology
    phases = setting.topology.phases
    with atomic(folder / results.GRAPH) as file:
        np.savez(
            file,
            sender=np.concatenate([arcs.senders for arcs in phases]),
            receiver=np.concatenate([arcs.receivers for arcs in phases]),
            phase=np.repeat(np.arange(len(phases)), [len(arcs.senders) for arcs in phases]),
        )

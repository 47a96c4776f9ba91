"""The course of a run: the reference solution, the search, and attempts with ever smaller steps until one holds."""

from pathlib import Path
from typing import TYPE_CHECKING

from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.engine.stopping import Status
from lugt_mpi.report import summary
from lugt_mpi.report.progress import studying
from lugt_mpi.results.record import Attempt, Record
from lugt_mpi.run import choice
from lugt_mpi.run.assembly import assemble
from lugt_mpi.run.finish import Ending, finish
from lugt_mpi.run.hosts import JournalHost
from lugt_mpi.run.journal import Journal
from lugt_mpi.run.notes import Notes
from lugt_mpi.run.session import Session
from lugt_mpi.run.setting import Setting
from lugt_mpi.run.supervisor import RunSupervisor
from lugt_mpi.tuning.pooled import require_no_fault
from lugt_mpi.tuning.race import SearchInterrupted

if TYPE_CHECKING:
    from lugt_mpi.results.folder import Folder


def see_through(setting: Setting, session: Session, notes: Notes, path: Path, folder: Folder | None) -> Record:
    config = setting.config
    notes.launch = {name: getattr(config, name) for name in ("no_plot", "checkpoint_every", "timeout")}
    notes.launches += 1
    setting.study.listener = lambda gradients: session.observer.progress(studying(gradients))
    jit = Jit(config.jit, session.runs, notes.jit_used)
    with Journal(setting.system, path, folder, notes, jit, config.checkpoint_every) as journal:
        if notes.launches == 1:
            journal.save(setting.system)  # so that a job which is killed at once can be resumed too
        session.say(
            summary.method_line(config, setting.method_name, setting.recipe.local_steps, setting.tol),
            *(summary.labelled("Budget" * (not place), note) for place, note in enumerate(setting.budget_notes)),
            *summary.problem_lines(setting.problem),
            *summary.network_lines(config, setting.network),
            summary.ranks_line(setting.group),
            summary.output_line(path, notes.engine.position.round if notes.parameters and notes.engine else 0),
        )
        if setting.study.facts.finding != "not sought":
            session.say(summary.reference_line(setting.study.facts))
        if notes.preconditioned is None:
            notes.preconditioned = choice.wants_preconditioner(setting)
        if notes.preconditioned:
            setting = setting.preconditioned()
            session.say(summary.scaling_line(setting.study.spread))
        if notes.parameters is None and not _choose_parameters(setting, session, journal):
            return finish(setting, session, journal, Ending(Status.INTERRUPTED, None, notes.attempt.totals))
        while (record := _attempt(setting, session, journal)) is None:
            journal.start_again()
        return record


def _choose_parameters(setting: Setting, session: Session, journal: Journal) -> bool:
    notes, config = journal.notes, setting.config
    found: dict[str, float] = {}
    if setting.searches_step or setting.ranges:
        budget = None if config.rounds is None and config.tol else config.most_rounds
        try:
            found, notes.tuning = choice.search(setting, journal.jit, JournalHost(setting, session, journal), budget)
        except SearchInterrupted:
            return False
    notes.parameters, notes.engine = {**setting.recipe.known, **found}, None
    if notes.tuning:
        journal.save(setting.system)
        session.say(*summary.search_lines(found.pop(STEP, None), found, notes.tuning, bool(notes.preconditioned)))
    return True


def _attempt(setting: Setting, session: Session, journal: Journal) -> Record | None:
    """None if the step has failed, and the notes now hold a smaller one."""
    notes, group = journal.notes, setting.group
    parameters, tuning = notes.parameters, notes.tuning
    assert parameters
    assembly = assemble(setting, parameters, journal.jit, tuning.expected_rounds if tuning else None)
    smaller = choice.smaller_step(setting, parameters, len(tuning.abandoned)) if tuning else None
    with assembly.engine as engine:
        supervisor = RunSupervisor(setting, session, journal, assembly, bool(smaller) and not setting.has_floor)
        status = engine.run(setting.config.most_rounds, supervisor)
        swinging = status is Status.STALLED and not setting.has_floor and group.anyone(notes.attempt.trend.swinging)
        smaller = smaller if swinging or status is Status.DIVERGED else None
        # With a minimiser inside the objective's domain, it is the step that has led outside.
        require_no_fault(group, setting.system.objective, nan_excused=bool(smaller and setting.study.solution))
        if not (tuning and smaller):
            return finish(setting, session, journal, Ending(status, assembly, supervisor.earlier_totals))
    tuning.abandoned.append(Attempt(parameters[STEP], engine.position.round))
    tuning.seconds += engine.method_seconds + engine.monitor_seconds
    session.say(summary.cut_line(parameters[STEP], status is Status.DIVERGED, smaller))
    if tuning.expected_rounds and tuning.step_sum:
        tuning.expected_rounds = max(tuning.expected_rounds, tuning.step_sum / (smaller * setting.recipe.local_steps))
    parameters[STEP] = smaller
    return None

"""What each command does with its options. Each imports only what it needs, because every rank pays for it."""

import shlex
from pathlib import Path

from lugt_mpi.base.errors import InputError
from lugt_mpi.base.interrupts import Interrupts
from lugt_mpi.cli.console import Console
from lugt_mpi.config import Config, flag_of
from lugt_mpi.network import Group
from lugt_mpi.results import RUN_FILES, RUNS
from lugt_mpi.results.record import Options, Record
from lugt_mpi.run import Observer, Session, resume, run
from lugt_mpi.tuning.race import SearchInterrupted
lazy from lugt_mpi.cli import parser
lazy from lugt_mpi.experiments.advice import advise
lazy from lugt_mpi.experiments.inspection import inspect
lazy from lugt_mpi.experiments.paper import write_paper
lazy from lugt_mpi.experiments.plan import holds_sweep
lazy from lugt_mpi.experiments.sweep import Outcome, refusals, resume_sweep, start_paper, start_sweep
lazy from lugt_mpi.report.contents import write_report
lazy from lugt_mpi.report.grouping import group_runs
lazy from lugt_mpi.report.options import ReportOptions
lazy from lugt_mpi.report.view import View
lazy from lugt_mpi.results.folder import Folder
lazy from lugt_mpi.results.inputs import require_not_inputs
lazy from lugt_mpi.results.saved import find_runs

SUCCESS, FAULT, BAD_INPUT, DIVERGED, UNSOLVED, INTERRUPTED = 0, 1, 2, 3, 4, 75
EXIT_CODES = {"converged": SUCCESS, "max-rounds": SUCCESS, "diverged": DIVERGED, "interrupted": INTERRUPTED}


def dispatch(arguments: list[str], group: Group, interrupts: Interrupts) -> int:
    def parse() -> tuple[str, Options] | None:
        return parser.parse(arguments)

    if (parsed := group.from_root(parse)) is None:
        return SUCCESS
    command, options = parsed
    if command in ("report", "inspect"):  # they have nothing to save
        interrupts.stop_listening()
    config_file = None if command == "sweep" else options.pop("config", None)  # a sweep checks it against its cells
    if command == "run" and config_file:
        group.on_root(lambda: _spare_config(config_file, options))
    console = Observer() if options.get("quiet") else Console(launched=group.size > 1)
    session = Session(group, console if group.is_root else Observer(), interrupts, leaders_observer=console)
    return COMMANDS[command](options, session)


def _spare_config(config_file: str, options: Options) -> None:
    if out := options.get("out"):
        require_not_inputs([Path(str(out), name) for name in RUN_FILES], [{"config": config_file}])


def _run(options: Options, session: Session) -> int:
    return _exit_code(run(Config.of(options), session))


def _exit_code(record: Record) -> int:
    return UNSOLVED if record.unsolved else EXIT_CODES[record.status]


def _resume(options: Options, session: Session) -> int:
    folder = Path(options.pop("folder"))
    if not session.group.from_root(lambda: holds_sweep(folder)):
        for name in sorted(options.keys() & {"shard", "ranks_per_run"}):
            raise InputError(f"{flag_of(name)} is for a sweep, and {folder} holds none: drop it")
        return _exit_code(resume(folder, session, options))
    return _conclude(resume_sweep(folder, options, session), options, session)


def _sweep(options: Options, session: Session) -> int:
    return _conclude(start_sweep(options, session), options, session)


def _paper(options: Options, session: Session) -> int:
    return _conclude(start_paper(options, session), options, session)


def _conclude(outcome: Outcome, options: Options, session: Session) -> int:
    plan, folder, shard, done, interrupted = outcome
    quoted = shlex.quote(str(folder))
    if interrupted:
        part = f" --shard {shard[0]}/{shard[1]}" * (shard[1] > 1)
        session.say(f"Interrupted. Continue with: python -m lugt_mpi resume {quoted}{part}")
        return INTERRUPTED
    if plan.kind == "paper" and shard[1] == 1:
        session.group.on_root(lambda: session.say(*write_paper(folder, done, not options.get("no_plot"))))
    else:
        session.say(
            f"Done, with a row for each run in {folder / RUNS}.",
            f"For figures and tables: python -m lugt_mpi report {quoted}",
        )
    return SUCCESS


def _report(options: Options, session: Session) -> int:
    def write() -> None:
        view = View(group_runs(find_runs(options["folders"])), ReportOptions.among(options))
        first = Path(options["folders"][0])
        folder = Folder(options.get("out") or (first.parent if first.is_file() else first) / "report")
        try:
            session.say(*write_report(view, folder.path, refusals(options["folders"])))
        finally:
            folder.release()

    session.group.on_root(write)
    return SUCCESS


def _inspect(options: Options, session: Session) -> int:
    inspect(Config.of(options), session)
    return SUCCESS


def _advise(options: Options, session: Session) -> int:
    try:
        advise(options, session)
    except SearchInterrupted:
        session.say("Interrupted before there was any advice to give.")
        return FAULT
    return SUCCESS


COMMANDS = {
    "run": _run,
    "resume": _resume,
    "sweep": _sweep,
    "paper": _paper,
    "report": _report,
    "inspect": _inspect,
    "advise": _advise,
}

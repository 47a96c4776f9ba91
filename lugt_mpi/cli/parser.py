"""The command line's grammar, made from Config. Only rank 0 parses."""

import argparse
from dataclasses import fields
from typing import Any, NoReturn

from lugt_mpi import __version__
from lugt_mpi.base.errors import InputError, unknown
from lugt_mpi.config import JOB, LAUNCH_OPTIONS, STOPPING, TIME, Config, flag_of
from lugt_mpi.experiments.axes import CHECKS, parameters_in, values_in
from lugt_mpi.experiments.option_files import PLURALS, over_file
lazy from lugt_mpi.cli.mistakes import cure_for
lazy from lugt_mpi.report.options import add_report_options

COMMANDS = {
    "run": "one optimization (the default)",
    "sweep": "every combination of the values listed for any options, in one launch",
    "paper": "the paper's Table I and Figure 1",
    "report": "figures, tables and one HTML page from saved results",
    "inspect": "a graph's spectrum, the problem's constants and Theorem 1's step sizes",
    "resume": "continue an interrupted run or sweep",
    "advise": "which method, T_o, gossip, compression and step finish soonest on a network",
}
# These may have several values in `advise`.
ADVISED = ("method", "topology", "gossip", "local_steps", "compress", "step_size", "seed")
ONLY = {
    "paper": (
        "seed",
        "tol",
        "clock",
        "latency",
        "bandwidth",
        "uplink",
        "jitter",
        "gradient_time",
        "slow",
        "jit",
        *LAUNCH_OPTIONS,
    ),
    "resume": ("jit", "no_plot", "quiet", "checkpoint_every", "max_time", "timeout"),
    "report": ("quiet",),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")


def parse(arguments: list[str]) -> tuple[str, dict[str, Any]] | None:
    """The command and the options that were given; None after --help or --version."""
    command = "run"
    if arguments and not arguments[0].startswith("-"):
        command, *arguments = arguments
        if command not in COMMANDS:
            raise unknown("command", command, COMMANDS)
    parser = _parser(command)
    try:
        parsed, rest = parser.parse_known_args(arguments)
    except SystemExit:
        return None
    if rest:
        flags = {each: _parser(each)._option_string_actions for each in COMMANDS}
        raise InputError(f"{command} does not take {rest[0]}: {cure_for(rest[0], command, flags)}")
    options = vars(parsed)
    for name in options.keys() & CHECKS.keys():
        if _takes_several(command, name):
            options[name] = _values(name, options[name])
    if "config" in options:
        options = over_file(options["config"], options)
        if command in ("run", "inspect", "advise"):
            for name in sorted(options.keys() & {"settings", "ranks_per_run", "shard"}):
                raise InputError(f"{options['config']} has {name}, which only a sweep takes: use `sweep --config`")
    return command, options


def _takes_several(command: str, name: str) -> bool:
    """A sweep takes them even for an option that it cannot vary, to say so."""
    if command == "sweep":
        return name not in LAUNCH_OPTIONS or getattr(Config, name) is not False
    return command == "advise" and name in ADVISED


def _values(name: str, words: list[str]) -> object:
    if name == "param":
        return parameters_in(words)
    if name in LAUNCH_OPTIONS:
        return words if len(words) > 1 else words[0]
    return values_in(name, words) if words else True  # a switch by itself


def _parser(command: str) -> Parser:
    listing = "commands:\n" + "\n".join(f"  {name:<9}{about}" for name, about in COMMANDS.items())
    positional = {"report": " DIR...", "resume": " DIR"}.get(command, "")
    parser = Parser(
        prog="lugt-mpi",
        usage=f"[mpirun -n N] python -m lugt_mpi {'[COMMAND]' if command == 'run' else command}{positional} [OPTIONS]",
        description=f"Decentralized optimization on MPI ranks.\n\n{listing}" if command == "run" else COMMANDS[command],
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"lugt-mpi {__version__}")
    if command == "report":
        add_report_options(parser)
        parser.add_argument("folders", nargs="+", metavar="DIR", help="folders of runs or sweeps")
        parser.add_argument("--out", metavar="DIR", help="where to write (default: report/ in the first folder)")
    elif command == "resume":
        parser.add_argument("folder", metavar="DIR", help="the folder of a run or sweep")
    elif command != "paper":
        parser.add_argument("--config", metavar="FILE", help="options from a TOML file or a result.json; flags win")
    if command in ("sweep", "resume"):
        parser.add_argument("--shard", metavar="I/N", help="of a sweep, do only cells I, I + N, ... (I from 0)")
    if command in ("sweep", "resume", "paper"):
        side_by_side = "of a sweep, run cells side by side, on K ranks each (default: all the ranks)"
        parser.add_argument("--ranks-per-run", metavar="K", help=side_by_side)

    groups: dict[str, Any] = {}
    for each in fields(Config):
        name, about = each.name, each.metadata
        if name not in ONLY.get(command, (name,)):
            continue
        if about["group"] not in groups:
            groups[about["group"]] = parser.add_argument_group(about["group"])
        flags, details = [flag_of(name)], {"help": about["help"], "metavar": about["as"]}
        if command == "inspect" and about["group"] in (STOPPING, TIME, JOB) and name != "seed":
            details["help"] = argparse.SUPPRESS  # accepted, so that a run's flags can be inspected as they are
        elif each.default and not (command == "paper" and name == "tol"):
            details["help"] += f" (default: {each.default})"
        if name == "param":
            details["action"] = "append"
        if each.default is False:
            details = {"help": details["help"], "action": "store_true"}
        if _takes_several(command, name):
            flags += [flag_of(PLURALS[name])] if name in PLURALS else []
            details |= {"nargs": "+", "action": "store" if name in LAUNCH_OPTIONS else "extend"}
            if each.default is False:
                details |= {"nargs": "*", "metavar": "true|false"}
        if command == "sweep" and name == "overwrite":  # so that a requeued job can take it back
            details["action"] = argparse.BooleanOptionalAction
        groups[about["group"]].add_argument(*flags, **details)
    return parser

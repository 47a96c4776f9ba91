"""Write docs/options.md from the command line's own help. Run it after changing an option."""

import re
from argparse import SUPPRESS
from pathlib import Path
from typing import NamedTuple

from lugt_mpi.cli.parser import COMMANDS, _parser
from lugt_mpi.config import LAUNCH_OPTIONS, flag_of

LAUNCH_FLAGS = [flag_of(name) for name in LAUNCH_OPTIONS]  # a sweep parses several values only to refuse them
PAGE = Path(__file__).parent.parent / "docs/options.md"
OPENING = """\
<!-- Written by scripts/list_options.py. Change the help in the code, and run that script. -->
# Options

Look up an option here, or with `COMMAND --help`. The other pages give the rules. An option has three spellings:

| On the command line | In [a file](running.md#options-in-a-file) | [From Python](python.md) |
|---|---|---|
| `--local-steps 10 --no-plot` | `local-steps = 10` and `no-plot = true` | `solve(local_steps=10, no_plot=True)` |

A duration is a number of seconds, or has a unit: `2ms`, `10min`, `1.5h`, `01:30:00`. A rate is in bits a second, or has
a unit: `100Mbit`, `1Gbit/s`, `2MB`. Every command takes `--help` and `--version`."""


class Option(NamedTuple):
    group: str
    flags: list[str]
    placeholder: str
    help: str
    takes_several: bool


def options_of(command):
    """By their first flag. Those that the command's help hides are left out."""
    return {
        action.option_strings[0]: Option(
            group.title, action.option_strings, placeholder_of(action), action.help, action.nargs in ("+", "*")
        )
        for group in _parser(command)._action_groups
        for action in group._group_actions
        if action.option_strings and action.help != SUPPRESS and action.dest not in ("help", "version")
    }


def placeholder_of(action):
    if action.choices:
        return "/".join(action.choices)
    return " ".join(action.metavar) if isinstance(action.metavar, tuple) else action.metavar or ""


def table(options):
    rows = ["| Option | Meaning | Default |", "|---|---|---|"]
    for option in options:
        meaning, default = re.fullmatch(r"(.*?)(?: \(default: (.*)\))?", option.help).groups("")
        spelled = ", ".join(f"`{f'{flag} {option.placeholder}'.strip()}`" for flag in option.flags)
        cells = [re.sub(r"(?<![`\w])--[a-z][a-z0-9-]*", r"`\g<0>`", cell) for cell in (spelled, meaning, default)]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def listed(flags):
    return ", ".join(f"`{flag}`" for flag in flags)


def some_of(flags, whole):
    """The shorter of two ways to name them."""
    others = [flag for flag in whole if flag not in flags]
    if len(flags) <= len(others):
        return listed(flags)
    return f"all but {listed(others)}" if others else "all"


def section(command, of_run):
    options = options_of(command)
    shared = [flag for flag in options if flag in of_run and of_run[flag].group == options[flag].group]
    own = [option for flag, option in options.items() if flag not in shared]
    lines = [f"- Options of `run` that apply: {some_of(shared, of_run)}."]
    if several := [flag for flag in shared if options[flag].takes_several and flag not in LAUNCH_FLAGS]:
        lines.append(f"- Those that may have several values: {some_of(several, shared)}.")
    if further := [other for flag in shared for other in options[flag].flags if other not in of_run[flag].flags]:
        lines.append(f"- Further spellings: {listed(further)}.")
    about = COMMANDS[command]
    usage = f"```text\n{_parser(command).usage}\n```"
    parts = [f"## `{command}`", usage, f"{about[0].upper()}{about[1:]}.", "\n".join(lines)]
    return [*parts, table(own)] if own else parts


def page():
    of_run = options_of("run")
    parts = [OPENING, "## `run`"]
    for group in dict.fromkeys(option.group for option in of_run.values()):
        parts += [f"### {group.capitalize()}"] * (group != "options")  # argparse's title for those in no group
        parts.append(table(option for option in of_run.values() if option.group == group))
    for command in COMMANDS:
        parts += section(command, of_run) if command != "run" else []
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

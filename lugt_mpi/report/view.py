"""What a report shows: the user's choices, checked against the runs, and defaults for the rest."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from lugt_mpi.base.errors import InputError
from lugt_mpi.report.layout import Layout, Roles, is_choice, is_ordered
from lugt_mpi.report.names import PARAMETER, capital, graph_name, method_name, option_name
from lugt_mpi.report.options import ReportOptions
from lugt_mpi.report.quantities import COSTS, METRICS, NO_METRICS, ON_REQUEST, Cost, Metric, metric_of
from lugt_mpi.report.series import Level, Series, curve

FEWEST_POINTS = 3  # on a curve against an option


class View:
    def __init__(self, series: list[Series], options: ReportOptions) -> None:
        self.width, self._labels = options.width, {_plain(old): new for old, new in options.label}
        self._columns = list(dict.fromkeys(name for each in series for run in each.runs for name in run.curves))
        self._require_known_labels(series, options)
        self.series = [
            replace(each, levels={name: self._renamed(name, level) for name, level in each.levels.items()})
            for each in series
        ]
        self.runs = [run for each in series for run in each.runs]
        self.by_tolerance = any(math.isfinite(each.to_tol("rounds").median) for each in series)

        self.costs = [
            cost._replace(axis=self._labels.get(cost.key, cost.axis))
            for cost in COSTS.values()
            if all(np.isfinite(run.curves.get(cost.column, [np.nan])).all() for run in self.runs if run.curves)
        ]
        self.cost = self._cost(options.x_axis or self._default_cost())
        self.metric = self._metric(self._column(options.metric) if options.metric else self._default_metric())
        if options.best:
            self.metric = self.metric._replace(highest_is_best=options.best == "highest")
        self.metric_was_chosen = bool(options.metric)
        others = [name for name in self._columns if name not in NO_METRICS and name not in METRICS | ON_REQUEST]
        self.metrics = [self._metric(name) for name in (*METRICS, *others) if name in self._columns]

        own = [
            *self._labels.values(),
            *others,
            *(each.levels["data"].short for each in series if "data" in each.levels),
        ]
        own += [name for run in self.runs for name in (run.facts.name or "", method_name(run.facts.method))]
        self._own_words = {words.split(" ")[0].rstrip(",:") for words in own}

        self.roles = Roles(
            self._options("--panel", options.panel),
            self._options("--colour", options.colour),
            self._options("--line-style", options.line_style),
        )
        self.layout = Layout(self.series, self.roles)
        varying = self.layout.independent()
        self.conditions = [name for name in varying if not is_choice(name)]
        self.compares_conditions = self.conditions == varying
        if self.compares_conditions:
            self.conditions = Layout(self.series, Roles()).panel
        self.against = self._against(options.against, varying)

    def option_name(self, option: str) -> str:
        return self._labels.get(_plain(option.removeprefix(PARAMETER)), option_name(option))

    def capital(self, text: str) -> str:
        """A user's own words keep their spelling."""
        return text if text.split(" ")[0].rstrip(",:") in self._own_words else capital(text)

    def _default_cost(self) -> str:
        facts = [run.facts for run in self.runs]
        if "compress" in self.series[0].levels:
            return "bytes"
        if any(run.clock != "measured" for run in facts):
            return "seconds"
        if any(run.options["batch_size"] for run in facts) and any(cost.key == "passes" for cost in self.costs):
            return "passes"
        in_a_round = {round(run.exchanges / run.rounds, 1) for run in facts if run.rounds}
        return "exchanges" if len(in_a_round) > 1 else "rounds"

    def _cost(self, key: str) -> Cost:
        known = {name: cost for cost in self.costs for name in (cost.column, cost.key)}
        if key not in known:
            cure = f"; for an option, use --against {key}" * (_plain(key) in map(_plain, self.series[0].levels))
            raise InputError(
                f"--x-axis must be a cost that all these runs have: {_typed(c.key for c in self.costs)}{cure}"
            )
        return known[key]

    def _default_metric(self) -> str:
        """The tolerance is on stationarity. On a budget, what was learnt counts."""
        ran = [run for run in self.runs if run.curves and run.facts.status != "diverged"]
        for column in () if self.by_tolerance or not ran else ("test_accuracy", "objective_gap"):
            finals = [curve(run, "round", column)[1][-1:] for run in ran]
            if all(len(final) and (final[0] > 0 or column == "test_accuracy") for final in finals):
                return column
        return "stationarity"

    def _column(self, given: str) -> str:
        metrics = [name for name in self._columns if name not in NO_METRICS]
        for name in sorted(metrics, key=lambda name: name != given):
            if _plain(name) == _plain(given):
                return name
        raise InputError(f"--metric {given} is in none of these histories: choose from {_typed(metrics)}")

    def _metric(self, column: str) -> Metric:
        metric, new = metric_of(column), self._labels.get(_plain(column))
        return metric if new is None else metric._replace(name=new, axis=new)

    def _options(self, flag: str, given: Sequence[str] | None) -> list[str] | None:
        return None if given is None else [self._option(flag, name) for name in dict.fromkeys(given)]

    def _option(self, flag: str, given: str) -> str:
        varying = list(self.series[0].levels)
        for name in sorted(varying, key=lambda name: name.startswith(PARAMETER)):
            if _plain(given) in map(_plain, (name, name.removeprefix(PARAMETER), option_name(name))):
                return name
        cure = f"choose from {_typed(varying)}" if varying else "they differ in their seeds at most, so drop it"
        raise InputError(f"{flag} {given} is not an option that varies between these runs: {cure}")

    def _against(self, given: str | None, varying: list[str]) -> str | None:
        if given:
            return None if given == "none" else self._option("--against", given)
        counts = {name: len(Layout.split(self.series, [name])) for name in varying if is_ordered(self.series, name)}
        longest = max(counts, key=lambda name: counts[name], default=None)
        return longest if longest and counts[longest] >= FEWEST_POINTS else None

    def _renamed(self, option: str, level: Level) -> Level:
        new = next((self._labels[old] for old in _spellings(option, level) if old in self._labels), None)
        return level if new is None else level._replace(words=new, short=new)

    def _require_known_labels(self, series: list[Series], options: ReportOptions) -> None:
        levels = dict.fromkeys(pair for each in series for pair in each.levels.items())
        names = [*(name.removeprefix(PARAMETER) for name in series[0].levels), *COSTS, *self._columns]
        known = {*map(_plain, names), *(old for pair in levels for old in _spellings(*pair))}
        for old, _ in options.label:
            if _plain(old) not in known:
                values = "".join(f", {level.words!r}" for _, level in list(levels)[:12] if level.words)
                raise InputError(
                    f"--label {old!r} matches nothing: give a metric, a cost, an option that varies{values}"
                )


def _spellings(option: str, level: Level) -> list[str]:
    """From the most exact to the least."""
    family = level.words.split(" ")[1:2] if option == "topology" and "×" in level.words else []  # a 5×5 grid is a grid
    spellings = [f"{option.removeprefix(PARAMETER)}={level.typed}", level.words, level.typed, *family]
    return [_plain(text) for text in spellings]


def _plain(text: str) -> str:
    """Flags have hyphens where columns have underscores, and graphs are typed in ASCII."""
    return graph_name(text).casefold().replace("_", "-").replace(" ", "")


def _typed(names: Iterable[str]) -> str:
    return ", ".join(name.replace("_", "-") for name in names)

"""Say which setting was best, and by how much."""

import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from lugt_mpi.base.units import counted
from lugt_mpi.config import PYTHON_OBJECT
from lugt_mpi.graphs.families import NAMES
from lugt_mpi.report.names import graph_name, value_names
from lugt_mpi.report.quantities import Metric
from lugt_mpi.report.ranking import TIE, Contest, Standing, badness
from lugt_mpi.report.series import Series, Spread, curve
from lugt_mpi.report.view import View

MOST_FINDINGS = 12
OVERLAP = " The ranges of their seeds overlap."
CAVEATS = {
    "one process": "Runs in one process measured no communication.",
    "oversubscribed": "Oversubscribed runs had more ranks than cores, so their times include waiting for a core.",
    "side by side": "Runs side by side may have competed for caches, memory and the network.",
    "emulated": "Emulated runs waited for a modelled link, not a real one.",
    "simulated": "Simulated times are computed from a model of the links and the agents.",
}


def findings(view: View, contests: list[Contest]) -> list[str]:
    """The first is the main one."""
    lines = [view.capital(_finding(view, contest)) for contest in contests[:MOST_FINDINGS]]
    lines += [f"The table has {len(contests) - len(lines)} more cases."] * (len(contests) > len(lines))
    if view.cost.key == "seconds":
        mixed = len({each.clock for each in view.series}) > 1
        lines += ["Times of different kinds are ranked apart." * mixed, caveats(view.series)]
    return list(filter(None, [view.capital(_overall(view, contests)), *lines]))


def caveats(series: list[Series]) -> str:
    runs = [run.facts for each in series for run in each.runs]
    found = {
        caveat for run in runs for caveat in run.time_caveats if (caveat, run.clock) != ("one process", "simulated")
    }
    return " ".join(text for caveat, text in CAVEATS.items() if caveat in found)


def setup(view: View) -> str:
    """What all the runs have in common, as for a caption."""
    facts, varying = view.runs[0].facts, view.series[0].levels
    values = facts.options | {"agents": facts.agents}
    common = {}
    for name in ("method", "problem", "data", "partition", "agents", "local_steps", "batch_size", "compress", "rounds"):
        if values.get("data" if name == "partition" else name):
            text = Path(str(values[name]).removeprefix(PYTHON_OBJECT) or f"{name} from Python").name
            common[name] = value_names(name, values[name], text)[0]
    common["topology"] = graph_name(facts.topology if "agents" in varying and facts.topology in NAMES else facts.graph)
    seeds = sorted({len(each.runs) for each in view.series})
    repeats = f"{seeds[0]} to " * (len(seeds) > 1) + counted(seeds[-1], "seed")
    shared = ", ".join(text for name, text in common.items() if name not in varying)
    return f"{counted(len(view.series), 'setting')}, with {repeats} each. All have: {shared}."


def _overall(view: View, contests: list[Contest]) -> str:
    """Who won most often, and by how much. A tie is nobody's win."""
    rivalled = [contest for contest in contests if len(contest.standings) > 1]
    if len(rivalled) < 2:
        return ""
    won: dict[str, list[Contest]] = {}
    for contest in rivalled:
        if len(leaders := _leaders(view, contest)) == 1:
            won.setdefault(_called(leaders[0]), []).append(contest)
    if not won:
        return f"No setting was clearly best in any of the {len(rivalled)} cases."
    (name, wins), *others = sorted(won.items(), key=lambda entry: -len(entry[1]))[:3]
    count = len(wins)
    share = f"{count} of {len(rivalled)}" if count < len(rivalled) else "both" if count == 2 else f"all {count}"
    rest = "".join(f" {view.capital(name)} was {_best(view)} in {len(wins)}." for name, wins in others)
    return f"{name} was {_best(view)} in {share} cases{_margin(view, wins)}.{rest}"


def _margin(view: View, wins: list[Contest]) -> str:
    """From the narrowest win to the widest, where there was a second to measure it by."""
    metric, by_cost = view.metric, any(contest.reached for contest in wins)
    scores = [
        [(each.to_tol if by_cost else each.at_budget).median for each in contest.standings[:2]] for contest in wins
    ]
    if not all(math.isfinite(second) and (first > 0 or not (by_cost or metric.is_error)) for first, second in scores):
        return ""

    def span(margins: list[float], show: Callable[[float], str]) -> str:
        return " to ".join(dict.fromkeys(map(show, (min(margins), max(margins)))))

    if by_cost or metric.is_error:
        ratios = span([second / first for first, second in scores], _ratio)
        unit = view.cost.unit(contest.standings[0].series.clock for contest in wins)
        return (
            f": the next took {ratios} times the {unit}"
            if by_cost
            else f": the next had {ratios} times its {metric.name}"
        )
    gaps = [abs(first - second) for first, second in scores]
    gap = span(gaps, lambda gap: f"{100 * gap:.1f}") + " points" if metric.is_share else span(gaps, "{:.2g}".format)
    return f", by {gap} in {metric.name}"


def _leaders(view: View, contest: Contest) -> list[Standing]:
    """The best, and those that tie with it."""
    best = contest.standings[0]
    if contest.reached:
        return [each for each in contest.reached if each.to_tol.median <= TIE * best.to_tol.median]
    known = [each for each in contest.standings if math.isfinite(each.at_budget.median)]
    first = max((abs(v) for run in best.series.runs for v in curve(run, "round", view.metric.column)[1][:1]), default=0)
    show, value = view.metric.show, best.at_budget.median
    return [
        each
        for each in known
        if show(each.at_budget.median) == show(value)
        or (view.metric.is_error and each.at_budget.median <= max(TIE * value, view.metric.rounding * first))
    ]


def _finding(view: View, contest: Contest) -> str:
    text = _by_cost(view, contest) if contest.reached else _by_metric(view, contest)
    return f"{contest.title}: {text}" if contest.title else text


def _by_cost(view: View, contest: Contest) -> str:
    leaders, reached = _leaders(view, contest), contest.reached
    best, cost = reached[0], view.cost
    tolerances = {run.facts.tol for each in contest.standings for run in each.series.runs}
    goal = f"a tolerance of {min(tolerances):g}" if len(tolerances) == 1 else "its tolerance"
    amount = cost.amount(best.to_tol.median, best.series.clock)
    if len(leaders) > 1:
        text = f"{_listed(leaders, contest)} tied, within {TIE - 1:.0%}, reaching {goal} in {amount}."
    else:
        verb = f"was {_best(view)}, reaching" if len(contest.standings) > 1 else "reached"
        text = f"{_called(best)} {verb} {goal} in {amount}."

    def behind(other: Standing) -> str:
        ratio = f"{_ratio(other.to_tol.median / best.to_tol.median)} times that: " if best.to_tol.median else ""
        return ratio + cost.show(other.to_tol.median)

    if rest := reached[len(leaders) :]:
        which, rival = _rival(leaders, rest)
        text += f" {which}, {_called(rival)}, took {behind(rival)}." + OVERLAP * _overlap(best.to_tol, rival.to_tol)
        if rest[-1] is not rival:
            text += f" The last to reach it, {_called(rest[-1])}, took {behind(rest[-1])}."
    if missed := contest.standings[len(reached) :]:
        text += f" Not reached by {_listed(missed, contest)}."
    return text


def _by_metric(view: View, contest: Contest) -> str:
    metric, leaders = view.metric, _leaders(view, contest)
    diverged = [each for each in contest.standings if math.isinf(each.final.median)]
    ending = f" {view.capital(_listed(diverged, contest))} diverged." if diverged else ""
    if not leaders:
        return ending.strip() or f"No run has measured its {metric.name}."
    best, known = leaders[0], [each for each in contest.standings if math.isfinite(each.at_budget.median)]
    value, extreme = metric.show(best.at_budget.median), "highest" if metric.highest_is_best else "lowest"
    after = f"after {view.cost.amount(contest.budget or best.spent, best.series.clock)}"
    if len(known) == 1:
        return f"{_called(best)} ended with {metric.name} at {value}, {after}.{ending}"
    verb = "tied for" if len(leaders) > 1 else "had"
    text = f"{_listed(leaders, contest)} {verb} the {extreme} {metric.name} {after}: {value}."
    if rest := known[len(leaders) :]:
        which, rival = _rival(leaders, rest)
        text += f" {which}, {_called(rival)}, had {_gap(metric, best, rival)}."
        text += OVERLAP * _overlap(best.at_budget, rival.at_budget)
        if rest[-1] is not rival:
            text += f" The last, {_called(rest[-1])}, had {_gap(metric, best, rest[-1])}."
    last = min(known, key=lambda each: badness(metric, each.final.median))
    if contest.budget and last.spent > TIE * contest.budget:
        spent = view.cost.amount(last.spent, last.series.clock)
        text += f" Some ran on, and {_called(last)} ended best: {metric.show(last.final.median)} after {spent}."
    return text + ending


def _rival(leaders: list[Standing], rest: list[Standing]) -> tuple[str, Standing]:
    """Another method says more than the same one with its next T_o."""
    methods = {each.series.levels.get("method") for each in leaders}
    other = next((each for each in rest if each.series.levels.get("method") not in methods), rest[0])
    return "The next" if other is rest[0] else "The best of another method", other


def _gap(metric: Metric, best: Standing, other: Standing) -> str:
    ours, theirs = best.at_budget.median, other.at_budget.median
    side = "less" if theirs < ours else "more"
    if metric.is_share:
        return f"{metric.show(theirs)}, or {100 * abs(round(ours, 3) - round(theirs, 3)):.1f} points {side}"
    if metric.is_error and theirs > ours > 0:
        return f"{_ratio(theirs / ours)} times that: {metric.show(theirs)}"
    return f"{metric.show(theirs)}, or {abs(theirs - ours):.2g} {side}"


def _best(view: View) -> str:
    return "easiest" if view.compares_conditions else "best"


def _ratio(ratio: float) -> str:
    return f"{ratio:,.0f}" if 100 <= ratio < 1e6 else f"{ratio:.3g}"


def _called(standing: Standing) -> str:
    """In a sentence, where commas have other work."""
    first, _, rest = standing.name.partition(", ")
    return f"{first} ({rest})" if rest else first


def _overlap(one: Spread, other: Spread) -> bool:
    return one.low <= other.high and other.low <= one.high


def _listed(standings: list[Standing], contest: Contest) -> str:
    """A method stands for its settings if all of them are meant."""
    if len(standings) == len(contest.standings) > 2:
        return f"all {len(standings)} settings"
    methods = [each.series.levels.get("method") for each in standings]
    meant, entered = Counter(methods), Counter(each.series.levels.get("method") for each in contest.standings)
    names = [
        f"{method.words} (all {meant[method]} settings)"
        if method and meant[method] == entered[method] > 1
        else _called(each)
        for each, method in zip(standings, methods, strict=True)
    ]
    *first, last = dict.fromkeys(names)
    if len(first) > 3:
        first, last = first[:3], f"{len(first) - 2} more"
    return f"{', '.join(first)} and {last}" if first else last

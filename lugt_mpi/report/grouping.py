"""Sort runs into series by what they computed, and give each series a label of its own."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

from lugt_mpi.config import PYTHON_OBJECT
from lugt_mpi.graphs.families import NAMES, RANDOM
from lugt_mpi.report.names import PARAMETER, graph_name, rank_of, value_names
from lugt_mpi.report.series import Level, Series, natural
from lugt_mpi.report.style import shortened
from lugt_mpi.results import GRAPH
from lugt_mpi.results.facts import Facts
from lugt_mpi.results.saved import SavedRun

NOT_A_DIFFERENCE = {"seed", "jit", "timeline", "record_every", "every_iteration", "topology", "agents"}


class Trait(NamedTuple):
    """One respect in which runs may differ."""

    value: object
    number: int = 0  # from 1, where different things go by this one value


type Traits = dict[str, Trait]


def group_runs(runs: list[SavedRun]) -> list[Series]:
    panels = _panels(runs)
    traits = _traits([run.facts for run in runs], panels)
    levels = _levels([own | network for own, network in zip(traits, _networks(runs), strict=True)])
    series: dict[tuple[str, str], Series] = {}
    for run, panel, label, own in zip(runs, panels, _labels(traits), levels, strict=True):
        series.setdefault((panel, label), Series(panel, label, [], own)).runs.append(run)
    return [series[key] for key in sorted(series, key=lambda key: list(map(natural, key)))]


def _networks(runs: list[SavedRun]) -> list[Traits]:
    """The number of agents, and apart from it the graph: grids of several sizes are all the grid."""
    sizes_vary = len({run.facts.agents for run in runs}) > 1
    graphs = [run.facts.topology if _is_family(run.facts) else _graph(run) for run in runs]
    names = [
        run.facts.topology.partition(PYTHON_OBJECT)[2].replace("from Python", "graph")
        or graph_name(run.facts.topology if sizes_vary and run.facts.topology in NAMES else run.facts.graph)
        for run in runs
    ]
    return [
        {"agents": Trait(run.facts.agents), "topology": Trait(name, number)}
        for run, name, number in zip(runs, names, _numbers(names, graphs), strict=True)
    ]


def _panels(runs: list[SavedRun]) -> list[str]:
    """A title for each run's graph."""
    graphs = [_graph(run) for run in runs]
    titles = [f"{run.facts.graph}, {run.facts.agents} agents" for run in runs]
    given = dict(zip(graphs[::-1], (run.facts.topology for run in runs[::-1]), strict=True))
    titles = [
        f"{title} ({given[graph].removeprefix(PYTHON_OBJECT)})" if number and given[graph] != PYTHON_OBJECT else title
        for title, graph, number in zip(titles, graphs, _numbers(titles, graphs), strict=True)
    ]
    return told_apart(titles, graphs)


def _graph(run: SavedRun) -> Hashable:
    """A family is one graph, whatever the seed draws. A user's graph is known by its arcs."""
    facts = run.facts
    if _is_family(facts):
        return facts.graph, facts.topology, facts.agents
    return facts.graph, *(array.tobytes() for array in run.arrays(GRAPH).values())


def _is_family(run: Facts) -> bool:
    return _is_random(run) or run.topology in NAMES


def _is_random(run: Facts) -> bool:
    return any(part.split(":")[0] in RANDOM for part in run.graph.split("+"))


def _traits(runs: list[Facts], panels: list[str]) -> list[Traits]:
    """Each run's options, with its inputs told apart by their fingerprints, which no seed changes."""
    traits = [_options(run) for run in runs]
    prints = [run.fingerprint for run in runs]

    def number(name: str, contents: Sequence[Hashable], scopes: Sequence[Hashable] = ()) -> None:
        names = [(own[name].value, scopes and scopes[index]) for index, own in enumerate(traits)]
        for own, found in zip(traits, _numbers(names, contents), strict=True):
            own[name] = own[name]._replace(number=found)

    first_to_read: dict[Hashable, Traits] = {}
    for own, sums in zip(traits, prints, strict=True):
        if own["data"].value is not None:  # the same rows under another path are the same data
            first = first_to_read.setdefault(sums.data, own)
            own |= {name: first[name] for name in ("data", "test_data")}
    tests = [own["test_data"] for own in traits]
    number("data", [sums.data if _reads_rows(run) else None for run, sums in zip(runs, prints, strict=True)], tests)
    number("method", [sums.method for sums in prints])
    for name in ("problem", "model"):  # with a model, the problem is only its loss
        is_own = [run.own_objective and bool(run.options["model"]) == (name == "model") for run in runs]
        own_prints = [own and sums.objective for own, sums in zip(is_own, prints, strict=True)]
        number(name, own_prints, [run.agents for run in runs])
    mixed_alike = [(panel, run.method, run.options["gossip"]) for run, panel in zip(runs, panels, strict=True)]
    number("weights", [None if _is_random(run) else run.fingerprint.mixing for run in runs], mixed_alike)

    # What the seed does change must still agree between runs with the same seed.
    repeats = [(panel, run.seed, _identity(own)) for run, panel, own in zip(runs, panels, traits, strict=True)]
    for own, variant in zip(traits, _numbers(repeats, prints), strict=True):
        own["variant"] = Trait(variant if variant > 1 else None)
    return traits


def _reads_rows(run: Facts) -> bool:
    return bool(run.options["data"] or run.options["test_data"])


def _options(run: Facts) -> Traits:
    """In the order in which a label names them."""
    values: dict[str, object] = {"name": run.name, "method": run.method}
    values |= {PARAMETER + name: value for name, value in run.given_parameters.items()}
    values |= {"local_steps": run.local_steps, **run.options, "ranks": run.ranks}
    return {name: Trait(value) for name, value in values.items() if name not in NOT_A_DIFFERENCE}


def _identity(traits: Traits) -> str:
    return repr(sorted((name, trait) for name, trait in traits.items() if trait != Trait(None)))


def _varying(traits: list[Traits]) -> dict[str, dict[str, Trait]]:
    """The traits in which the runs differ, each with its values by their repr."""
    found = {
        name: {repr(trait): trait for trait in (own.get(name, Trait(None)) for own in traits)}
        for name in dict.fromkeys(name for own in traits for name in own)
    }
    return {name: values for name, values in found.items() if len(values) > 1}


def _labels(traits: list[Traits]) -> list[str]:
    """A label names only the traits in which the runs differ."""
    words = {
        name: dict(zip(found, _as_typed(name, list(found.values())), strict=True))
        for name, found in _varying(traits).items()
    }
    labels = [
        ", ".join(filter(None, (words[name][repr(trait)] for name, trait in own.items() if name in words)))
        or str(own["method"].value)
        for own in traits
    ]
    return told_apart(labels, list(map(_identity, traits)))


def _levels(traits: list[Traits]) -> list[dict[str, Level]]:
    levels = {
        name: dict(zip(found, _in_print(name, list(found.values())), strict=True))
        for name, found in _varying(traits).items()
    }
    return [{name: found[repr(own.get(name, Trait(None)))] for name, found in levels.items()} for own in traits]


def _in_print(name: str, traits: list[Trait]) -> list[Level]:
    """Proper names, unless two would then read the same."""
    texts = _texts(name, traits)
    names = [
        [words + f" #{trait.number}" * bool(trait.number) for words in value_names(name, trait.value, text)]
        for trait, text in zip(traits, texts, strict=True)
    ]
    if len({words for words, _ in names}) < len(names):
        names = [[words] * 2 for words in _as_typed(name, traits)]
    order = sorted(range(len(traits)), key=lambda index: (rank_of(name, traits[index].value), natural(names[index][0])))
    numbers = [value if isinstance(value, int | float) and not isinstance(value, bool) else None for value, _ in traits]
    return [
        Level(order.index(index), texts[index], words, short, numbers[index])
        for index, (words, short) in enumerate(names)
    ]


def _texts(name: str, traits: list[Trait]) -> list[str]:
    """Paths and numbers are cut short unless two would then read the same."""
    values = [trait.value for trait in traits]
    whole = ["from Python" if value == PYTHON_OBJECT else str(value).removeprefix(PYTHON_OBJECT) for value in values]
    short = [
        f"{value:g}" if isinstance(value, float) else text if name == "name" else Path(text).name
        for value, text in zip(values, whole, strict=True)
    ]
    return short if len(set(short)) == len(set(whole)) else whole


def _as_typed(name: str, traits: list[Trait]) -> list[str]:
    lead = name.removeprefix(PARAMETER).replace("_", " ") + (" = " if name.startswith(PARAMETER) else " ")
    lead = {"name": "", "method": "", "local_steps": "T_o = "}.get(name, lead)
    return [
        ("" if trait == Trait(None) else lead + ("generated" if trait.value is None else text))
        + f" #{trait.number}" * bool(trait.number)
        for trait, text in zip(traits, _texts(name, traits), strict=True)
    ]


def told_apart(texts: list[str], things: Sequence[Hashable]) -> list[str]:
    """Number the texts that would read the same for different things."""
    numbers = _numbers(list(map(shortened, texts)), things)
    return [f"#{number} {text}" if number else text for text, number in zip(texts, numbers, strict=True)]


def _numbers(names: Sequence[Hashable], things: Sequence[Hashable]) -> list[int]:
    """For each thing, which of those with its name it is, from 1; or 0 if no other has that name."""
    seen: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)
    numbers = [seen[name].setdefault(thing, len(seen[name]) + 1) for name, thing in zip(names, things, strict=True)]
    return [number if len(seen[name]) > 1 else 0 for name, number in zip(names, numbers, strict=True)]

"""Which of the options that vary makes a panel, which a colour and which a line style."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import NamedTuple

from lugt_mpi.config import METHOD, Config
from lugt_mpi.report.colours import method_colours, palette
from lugt_mpi.report.grouping import told_apart
from lugt_mpi.report.names import PARAMETER, method_name
from lugt_mpi.report.series import Series
from lugt_mpi.report.style import DASHES, Look

type Key = tuple[int, ...]  # the places of a series' values, for some options

# How a problem is attacked, in the order in which they get a colour. Any other option is a condition: it sets the
# problem or the network, and settings compete only under the same conditions.
CHOICES = (
    *("method", "name", "compress", "asynchronous", "local_steps", "batch_size", "gossip", "weights", PARAMETER),
    *(each.name for each in fields(Config) if each.metadata["group"] == METHOD),
    *("rounds", "reference", "ranks", "variant"),
)
FIRST_CONDITIONS = ("data", "problem", "agents", "topology")  # others often follow from these
MOST_STYLES = 3  # more are hard to tell apart, and get panels if those are free
LONGEST_LIST = 6  # a legend of more lines explains the colours and the line styles apart


class Roles(NamedTuple):
    panel: Sequence[str] | None = None
    colour: Sequence[str] | None = None
    style: Sequence[str] | None = None


class Layout:
    """Roles that are not given follow from what varies. The option `across` is on the x-axis, and has no other role."""

    def __init__(self, series: list[Series], given: Roles, across: str | None = None) -> None:
        self.series, self._options = series, sorted(series[0].levels, key=_precedence)
        self._across = [across] if across else []
        panel, colour, style = ([name for name in role or () if name != across] for role in given)
        free = self.independent([*self._across, *panel, *colour, *style])
        if given.colour is None and not colour and free:
            colour = [next(filter(is_choice, free), next((name for name in free[::-1] if name != "topology"), free[0]))]
            free.remove(colour[0])
        if given.panel is None:
            panel = [name for name in free if not is_choice(name)]
            if not panel and (given.style is not None or len(self.split(series, free)) > MOST_STYLES):
                panel = free[:1]
            if panel == ["compress"] and given.colour is None:  # to compare compressors, they must share a panel
                panel, colour, free = colour, panel, free[1:]
        rest = [name for name in free if name not in panel]  # each needs some role, or two lines would look alike
        (style if given.style is None else panel if given.panel is None else colour).extend(rest)
        self.panel, self.colour, self.style = panel, colour, style
        self._colours = self._choose_colours()
        self._styles = {key: index for index, key in enumerate(self.split(series, style))}

    def independent(self, taken: Sequence[str] = ()) -> list[str]:
        """The further options that it takes to tell the series apart. The rest follow from them."""
        found: list[str] = []
        for name in self._options:
            if not self._follows(name, [*taken, *found], self.series):
                found.append(name)
        return found

    @staticmethod
    def split(series: Iterable[Series], options: Sequence[str]) -> dict[Key, list[Series]]:
        groups: dict[Key, list[Series]] = {}
        for each in series:
            groups.setdefault(tuple(each.levels[name].place for name in options), []).append(each)
        return dict(sorted(groups.items()))

    def labels(self, options: Sequence[str], besides: Sequence[str] = ()) -> dict[Series, str]:
        """For each series, its values of these options and of those that follow from them, but not from `besides`."""
        follow = [
            name
            for name in self._options
            if self._follows(name, options, self.series) and not self._follows(name, besides, self.series)
        ]
        shown = sorted({*options, *follow}, key=lambda name: (not is_choice(name), _precedence(name)))
        named = [each for each in self.series if "name" in shown and each.levels["name"].words]
        unsaid = [name for name in shown if name == "name" or not self._follows(name, ["name"], named)]
        groups = self.split(self.series, options)

        def words(first: Series) -> Iterable[str]:
            for name in unsaid if first in named else shown:
                if name in options or (name, first.levels[name].number) != ("local_steps", 1):  # goes without saying
                    yield first.levels[name].words

        texts = [", ".join(filter(None, words(first))) or "default" * bool(options) for first, *_ in groups.values()]
        texts = told_apart(texts, list(groups))
        return {each: text for text, members in zip(texts, groups.values(), strict=True) for each in members}

    def names(self, besides: Sequence[str] = ()) -> dict[Series, str]:
        """What tells each series from the others with its values of `besides`; if nothing does, its method."""
        labels = self.labels(self.independent(besides), besides)
        return {each: label or _method(each) for each, label in labels.items()}

    def panels(self, series: Iterable[Series], options: Sequence[str], timed: bool) -> list[tuple[str, list[Series]]]:
        """Titled groups. If they are compared by time, times of different kinds are kept apart."""
        titles, groups = self.labels(options), []
        for members in self.split(series, options).values():
            clocks = sorted({each.clock for each in members})
            if not timed or len(clocks) == 1:
                groups.append((titles[members[0]], members))
                continue
            for clock in clocks:
                title = ", ".join(filter(None, [titles[members[0]], f"{clock} time"]))
                groups.append((title, [each for each in members if each.clock == clock]))
        return groups

    def in_a_row(self, count: int) -> int:
        """Panels for all the pairs of two options make a grid."""
        rows, columns = (len(self.split(self.series, part)) for part in (self.panel[:-1], self.panel[-1:]))
        return columns if rows > 1 and rows * columns == count else 0

    def look(self, series: Series) -> Look:
        """What no option decides repeats the colour, for a grey print."""
        index, colour = self._colours[self._key(series, self.colour)]
        style = self._styles[self._key(series, self.style)]
        if not self.style:
            return Look(colour, index, index)
        return Look(colour, style, style if len(self._styles) > len(DASHES) else index)

    def legend(self, drawn: list[Series]) -> list[tuple[Look, str]]:
        lines, colours, styles = (
            [first for first, *_ in self.split(drawn, options).values()]
            for options in ([*self.colour, *self.style], self.colour, self.style)
        )
        besides = [*self.panel, *self._across]
        if len(lines) <= max(LONGEST_LIST, len(colours) + len(styles)):
            labels = self.labels([*self.colour, *self.style], besides)
            return [(self.look(each), labels[each]) for each in lines if labels[each]]
        of_colour, of_style = self.labels(self.colour, besides), self.labels(self.style, besides)
        marks_style = len(self._styles) > len(DASHES)
        entries = []
        for each in colours:
            look = self.look(each)
            entries.append((Look(look.colour, 0, None if marks_style else look.marker), of_colour[each]))
        for each in styles:
            look = self.look(each)
            entries.append((Look("0.35", look.dashes, look.marker if marks_style else None), of_style[each]))
        return entries

    def _choose_colours(self) -> dict[Key, tuple[int, str]]:
        groups = self.split(self.series, self.colour)
        firsts = [members[0] for members in groups.values()]
        methods = self.split(self.series, ["method"] if "method" in self._options else [])
        if len(methods) == len(groups) and (len(groups) == 1 or self._follows("method", self.colour, self.series)):
            colours: Sequence[str] = method_colours([each.runs[0].facts.method for each in firsts])
        else:
            ordered = len(self.colour) == 1 and is_ordered(self.series, self.colour[0])
            colours = palette(len(groups), ordered)
        return dict(zip(groups, enumerate(colours), strict=True))

    def _key(self, series: Series, options: Sequence[str]) -> Key:
        return next(iter(self.split([series], options)))

    def _follows(self, name: str, options: Sequence[str], series: list[Series]) -> bool:
        return len(self.split(series, [*options, name])) == len(self.split(series, options))


def is_choice(option: str) -> bool:
    return option in CHOICES or option.startswith(PARAMETER)


def is_ordered(series: list[Series], option: str) -> bool:
    levels = {each.levels[option] for each in series}
    return option == "partition" or sum(level.number is not None for level in levels) >= max(2, len(levels) - 1)


def _precedence(option: str) -> tuple[bool, int, str]:
    order = CHOICES if is_choice(option) else (*FIRST_CONDITIONS, option)
    return is_choice(option), order.index(PARAMETER if option.startswith(PARAMETER) else option), option


def _method(series: Series) -> str:
    facts = series.runs[0].facts
    return facts.name or method_name(facts.method)

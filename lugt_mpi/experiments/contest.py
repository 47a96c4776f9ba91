"""Which entrant `advise` tries next. Most are never tried, because a bound on their rounds shows that they lose."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.experiments.choices import PLAIN
from lugt_mpi.experiments.prices import BANDWIDTHS, LATENCIES, Price
from lugt_mpi.network.timetable import TICKS
from lugt_mpi.results.advice import Choice, Map

SHORTLIST = 5  # so many places are sought, and not the first alone
FINALISTS, FINALIST_MARGIN = 4, 1.4  # are run in full, if forecast within this factor of the best: a model's error
TIE = 1.02  # many send alike and differ only in a little computing, whose timing must not order them
MOST_CONFIRMED = 12  # past this, only a new leader is run
MOST_FAILURES = 12  # with no success, after which the problem is to blame
MARGIN, MAP_MARGIN = 1.03, 1.1  # what an entrant must hope to gain here, or somewhere on the map, to be searched
# The bounds are rules of thumb, and each has some slack.
DESCENT_SLACK = 0.8  # on the rounds of gradient descent, which are the model's
SLOPE_SLACK = 1.2  # on the slope of log rounds against log T_o
FAR_FROM_DESCENT = 2.5  # times its rounds; nearer to them, that slope is too uneven to go by
TURNS_SLACK = 0.7  # on what waiting LU-GT would take with one exchange a round, and only typical agents and links
PACE_SLACK = 0.3  # on the seconds with another T_o, since agents that never wait take as many steps a second with any
SIBLING_SLACK = 0.6  # on the rounds that a method with no search took with other gossip


@dataclass(eq=False)
class Entry:
    price: Price
    rounds: float | None = None  # None until it is tried, and infinite if it failed
    seconds: float = math.inf
    parameters: dict[str, float] = field(default_factory=dict)
    confirmed: bool = False

    @property
    def choice(self) -> Choice:
        return self.price.entrant.choice

    def note(self, rounds: float, parameters: dict[str, float], confirmed: bool) -> None:
        self.rounds, self.parameters, self.confirmed, self.seconds = rounds, parameters, confirmed, math.inf
        if rounds < math.inf:
            self.seconds = self.price.seconds(int(rounds)) if confirmed else rounds * self.price.per_round

    @property
    def arrives(self) -> bool:
        return self.seconds < math.inf

    @property
    def counts(self) -> tuple[float, ...]:
        """What decides a tie, since no timing enters it."""
        work, exchanges, bits = self.price.entrant.round
        return bool(self.choice.compress), *((self.rounds or 0) * each for each in (exchanges, work, bits))

    @property
    def is_baseline(self) -> bool:
        return self.choice._replace(local_steps=PLAIN.local_steps) == PLAIN


class Turn(NamedTuple):
    entry: int
    rounds_to_matter: float  # with more, it has no place on the shortlist or the map


class Contest:
    def __init__(self, prices: list[Price], most_rounds: int) -> None:
        self.entries, self._most_rounds = [Entry(price) for price in prices], most_rounds
        self._families = len({price.entrant.choice.family for price in prices if price.entrant.offered})

    def next_turn(self) -> Turn | None:
        """An entry to search, or to confirm if it has a forecast. None at the end."""
        tried = [each.rounds for each in self.entries if each.rounds is not None]
        if len(tried) >= MOST_FAILURES and math.isinf(min(tried)):
            return None
        to_matter = self._rounds_to_matter()
        hopeful = [each for each, rounds in to_matter.items() if self.fewest_rounds(each) < rounds]
        if hopeful:
            entry = min(hopeful, key=lambda each: (each.choice.asynchronous, self.fewest_seconds(each)))
            sharing = (each for each in to_matter if each.price.entrant.rounds_as == entry.price.entrant.rounds_as)
            if entry.choice.asynchronous:
                return Turn(self.entries.index(entry), to_matter[entry])
            return self._turn_for(entry, max(to_matter[each] for each in sharing))
        ranked = self.ranked()
        places = FINALISTS if sum(each.confirmed for each in self.entries) < MOST_CONFIRMED else 1
        for entry in ranked[:places]:
            if not entry.confirmed and entry.seconds <= FINALIST_MARGIN * ranked[0].seconds:
                return Turn(self.entries.index(entry), math.inf)
        for entry in (ranked[place] for place in (np.unique(self.map().winner) if ranked else ())):
            if not (entry.confirmed or entry.price.entrant.searches):  # a few rounds, which compression may double
                return Turn(self.entries.index(entry), math.inf)
        return None

    def share(self, entry: Entry, rounds: float, parameters: dict[str, float]) -> None:
        """A forecast for it is one for all that differ from it only by a fine compressor."""
        for each in self.entries:
            if each.rounds is None and each.price.entrant.rounds_as == entry.price.entrant.rounds_as:
                each.note(rounds, parameters, confirmed=False)

    def ranked(self) -> list[Entry]:
        """Those on offer that may reach the tolerance in the rounds that a run has."""
        offered = (each for each in self.entries if each.price.entrant.offered and each.rounds is not None)
        return _in_order([each for each in offered if (each.rounds or 0) <= FINALIST_MARGIN * self._most_rounds])

    def shortlist(self) -> list[Entry]:
        """Not waiting is searched at its best T_o only if it could lead, so far behind it has no row."""
        best: dict[Choice, Entry] = {}
        for entry in (ranked := self.ranked()):
            if not entry.choice.asynchronous or entry.seconds <= FINALIST_MARGIN * ranked[0].seconds:
                best.setdefault(self._row(entry), entry)
        return list(best.values())[:SHORTLIST]

    def best_baseline(self) -> Entry | None:
        return next(iter(_in_order([each for each in self.entries if each.is_baseline and each.arrives])), None)

    def map(self) -> Map:
        seconds = self._seconds_on_map()
        winner = (seconds <= TIE * seconds.min(axis=0)).argmax(axis=0)
        soonest = np.take_along_axis(seconds, winner[None], axis=0)[0]
        return Map(LATENCIES.tolist(), BANDWIDTHS.tolist(), winner.tolist(), soonest.tolist())

    def fewest_seconds(self, entry: Entry) -> float:
        return self.fewest_rounds(entry) * entry.price.per_round

    def fewest_rounds(self, entry: Entry) -> float:
        entrant, steps = entry.price.entrant, entry.choice.local_steps
        bound = max(1, DESCENT_SLACK * entrant.fewest_rounds)
        if order := entrant.order:
            waiting = next(each for each in self.entries if each.choice == entry.choice._replace(asynchronous=False))
            turns = (waiting.rounds or 0) if waiting.arrives else self.fewest_rounds(waiting)
            seconds = TURNS_SLACK * turns * (np.median(order.cycle) + np.median(order.delays)) / TICKS
            others = [each.seconds for each in self.entries if each.choice.asynchronous and each.arrives]
            return max(bound, float(max(seconds, PACE_SLACK * min(others, default=0)) / order.round_seconds))
        if not entrant.searches and steps == 1:
            siblings = (each for each in self.entries if each.choice.method == entry.choice.method and each.arrives)
            return max(bound, SIBLING_SLACK * min((each.rounds or 0 for each in siblings), default=0))
        below = [each for each in self._with_fewer_steps(entry) if each.arrives and each.rounds]
        return max(bound, _with_more_steps(below, steps)) if below else bound

    def _turn_for(self, entry: Entry, rounds_to_matter: float) -> Turn:
        """Races with fewer local steps are cheaper, and may rule it out, unless the step is bound to limit them."""
        telling = (
            each
            for each in self._with_fewer_steps(entry)
            if each.choice.local_steps > 1 and each.price.entrant.fewest_rounds <= rounds_to_matter
        )
        plainer = (each for each in self.entries if each.choice == entry.price.entrant.rounds_as)
        first = next(each for each in (*telling, *plainer, entry) if each.rounds is None)
        return Turn(self.entries.index(first), rounds_to_matter * entry.choice.local_steps / first.choice.local_steps)

    def _with_fewer_steps(self, entry: Entry) -> list[Entry]:
        """In rising order."""
        steps = entry.choice.local_steps
        fewer = (each for each in self.entries if each.choice.local_steps < steps)
        below = (each for each in fewer if each.choice._replace(local_steps=steps) == entry.choice)
        return sorted(below, key=lambda each: each.choice.local_steps)

    def _seconds_on_map(self) -> Array:
        """With a table for each place in the ranking."""
        return np.array([max(1, each.rounds or 0) * each.price.per_round_on_map for each in self.ranked()])

    def _row(self, entry: Entry) -> Choice:
        """Entries that differ in T_o share a row of the shortlist, unless that leaves too few."""
        return entry.choice.family if self._families >= SHORTLIST else entry.choice.uncompressed

    def _rounds_to_matter(self) -> dict[Entry, float]:
        """For each that is untried."""
        shortlist, baseline = self.shortlist(), self.best_baseline()
        last_place = shortlist[-1].seconds if len(shortlist) == SHORTLIST else math.inf
        in_rows = {self._row(each): each.seconds for each in shortlist}
        on_map = self._seconds_on_map().min(axis=0, initial=math.inf) / MAP_MARGIN

        def rounds(entry: Entry) -> float:
            price, most = entry.price, 0.0
            if entry.choice == PLAIN or not price.per_round:
                return math.inf
            if price.entrant.order and shortlist:  # its races are dear, so it must hope to lead
                return (
                    min(FINALIST_MARGIN * shortlist[0].seconds, in_rows.get(self._row(entry), math.inf))
                    / price.per_round
                )
            if price.entrant.order:
                return math.inf
            if price.entrant.offered:
                here = in_rows.get(self._row(entry), last_place) / MARGIN
                most = max(here / price.per_round, (on_map / price.per_round_on_map).max())
                most = min(most, FINALIST_MARGIN * self._most_rounds)
            if entry.is_baseline:
                most = max(most, baseline.seconds / MARGIN / price.per_round if baseline else math.inf)
            return most

        return {each: rounds(each) for each in self.entries if each.rounds is None}


def _in_order(entries: list[Entry]) -> list[Entry]:
    tied_with, first = dict[Entry, float](), -math.inf
    for entry in sorted(entries, key=lambda each: each.seconds):
        tied_with[entry] = first = first if entry.seconds <= TIE * first else entry.seconds
    return sorted(entries, key=lambda each: (tied_with[each], *each.counts))


def _with_more_steps(below: list[Entry], local_steps: int) -> float:
    """Rounds fall at most in proportion to T_o. Once the step is no longer the limit, they fall ever more slowly."""
    last, slope = below[-1], -1.0
    assert last.rounds
    if len(below) > 1 and last.rounds > FAR_FROM_DESCENT * last.price.entrant.fewest_rounds:
        rounds, steps = below[-2].rounds, below[-2].choice.local_steps
        if rounds and steps > 1:  # one step a round is often stable at twice the size that two are
            slope = min(0, math.log(last.rounds / rounds) / math.log(last.choice.local_steps / steps))
    return float(last.rounds * (local_steps / last.choice.local_steps) ** (SLOPE_SLACK * slope))

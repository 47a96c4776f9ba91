"""timeline.json: what each rank did when, or on the simulated clock each agent, in the Trace Event format."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
lazy import orjson

from lugt_mpi.base.files import atomic
from lugt_mpi.engine.clock import Clock
from lugt_mpi.network.timetable import TICKS
from lugt_mpi.network.wires import TIMELINE_EXCHANGES, Wires

MOST_AGENTS = 1000  # are shown; a viewer has a row for each
MOST_TRACED = 1_000_000  # times of agents and links
MOST_SPANS = 250_000


def traced_exchanges(agents: int, links: int) -> int:
    return max(
        1, min(TIMELINE_EXCHANGES, MOST_SPANS // (2 * min(agents, MOST_AGENTS)), MOST_TRACED // (agents + links))
    )


def simulated_spans(clock: Clock) -> Iterator[list[tuple[str, float, float]]]:
    """Of each agent in turn."""
    times = np.array([[each[:MOST_AGENTS] for each in leg[:3]] for leg in clock.trace])
    if len(times):  # work that was charged between two legs, as the steps were compiled
        times[1:, 0] = times[:-1, 2]
    is_whole = not clock.trace or np.array_equal(clock.trace[-1].done, clock.timetable.times)
    for agent, step in enumerate(clock.step_seconds[:MOST_AGENTS].tolist()):
        spans = []
        for began, ready, done in (times[:, :, agent] / TICKS).tolist() if clock.trace else ():
            spans += [("compute", began, ready - began), ("exchange", ready, done - ready)]
        if is_whole:
            spans.append(("compute", float(clock.timetable.times[agent] / TICKS), clock.pending * step))
        yield [span for span in spans if span[2]]


def spans_of(wires: Wires, monitor_spans: list[list[float]], began: float) -> list[tuple[str, float, float]]:
    """This rank's first exchanges and monitor blocks, with the computing between them, from the common start."""
    last = wires.timeline[-1][1] if sum(each.exchanges for each in wires.channels) > len(wires.timeline) else np.inf
    busy = [(start, end, "exchange") for start, end in wires.timeline]
    busy += [(start, end, "monitor") for start, end in monitor_spans]
    spans, now = [], began
    for start, end, name in sorted(span for span in busy if span[0] <= last):
        spans += [("compute", now - began, start - now), (name, start - began, end - start)]
        now = end
    return spans


def write_timeline(path: Path, rows: Iterable[tuple[str, list[tuple[str, float, float]]]]) -> None:
    """One named row at a time."""
    with atomic(path) as file:
        for row, (title, spans) in enumerate(rows):
            place = {"pid": row + 1, "tid": row + 1}
            events = [{"ph": "M", "name": "process_name", **place, "args": {"name": title}}]
            for name, start, length in spans:  # in whole nanoseconds, so that rounding makes no spans overlap
                first, last = round(start * 1e9), round((start + length) * 1e9)
                events.append(
                    {"ph": "X", "name": name, **place, "ts": first / 1e3, "dur": max(0, last - first - 1) / 1e3}
                )
            file.write((b"," if row else b'{"traceEvents":[') + orjson.dumps(events)[1:-1])
        file.write(b"]}\n")

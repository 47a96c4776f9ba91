"""Networks with known times: SimGrid's, and the model restated one message at a time."""

import json
from collections import Counter, defaultdict
from pathlib import Path

import networkx as nx

SIMGRID = json.loads(Path(__file__).with_name("simgrid_seconds.json").read_text())["cases"]


def graph_of(links, kind=nx.Graph):
    """From rows of two agents, milliseconds and Mbit/s."""
    graph = kind()
    graph.add_edges_from((a, b, {"latency": ms / 1e3, "bandwidth": mbit * 1e6}) for a, b, ms, mbit in links)
    return graph


def options_of(case):
    return {
        "topology": graph_of(case["links"]),
        "links": "graph",
        "gradient_time": [ms / 1e3 for ms in case["gradient_ms"]],
        "local_steps": case["local_steps"],
        "rounds": case["rounds"],
        "samples": 5,
        "step_size": 1e-6,
        "tol": 0,
        "clock": "simulated",
        "reference": "none",
    }


def seconds_by_hand(program, steps, uplink=float("inf")):
    """The times at each "record" of a program whose other entries are gradients, or a graph and a message's bytes."""
    now, free, records = [0.0] * len(steps), defaultdict(float), []
    for entry in program:
        if entry == "record":
            records.append(max(now))
        elif isinstance(entry, tuple):
            arcs, bits, then = entry[0].to_directed().edges(data=True), 8 * entry[1], list(now)
            for sender, count in Counter(sender for sender, _, _ in arcs).items():
                free[sender] = max(free[sender], then[sender]) + count * bits / uplink
            for sender, receiver, link in arcs:
                carried = max(free[sender, receiver], then[sender]) + bits / link["bandwidth"]
                free[sender, receiver] = max(carried, free[sender])
                now[receiver] = max(now[receiver], free[sender, receiver] + link["latency"])
        else:
            now = [time + entry * step for time, step in zip(now, steps, strict=True)]
    return records

"""The folder that a run writes, and reading it back."""

from typing import Any

type Json = dict[str, Any]  # a JSON file's content

FORMAT_VERSION = 1

RESULT = "result.json"
HISTORY = "history.csv"
RANKS = "ranks.csv"
SOLUTION = "solution.npz"
WEIGHTS = "model.pt"
GRAPH = "graph.npz"
LINKS = "links.npz"
PLOT = "convergence.png"
TIMELINE = "timeline.json"
CHECKPOINT = "checkpoint.npz"
SWEEP = "sweep.json"
RUNS = "runs.csv"
CELLS = "cells"
OUTDATED = ".outdated"  # marks a cell that a sweep with --overwrite has yet to reach
REFUSED = "refused.json"
ADVICE, ADVICE_PLOT = "advice.json", "advice.png"
RUN_FILES = (RESULT, CHECKPOINT, HISTORY, RANKS, SOLUTION, WEIGHTS, GRAPH, LINKS, PLOT, TIMELINE)

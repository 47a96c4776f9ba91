"""The folder that a run writes, and reading it back."""

FORMAT_VERSION = 1

RESULT = "result.json"
HISTORY = "history.csv"
RANKS = "ranks.csv"
SOLUTION = "solution.npz"
GRAPH = "graph.npz"
PLOT = "convergence.png"
TIMELINE = "timeline.json"
CHECKPOINT = "checkpoint.npz"
SWEEP = "sweep.json"
RUN_FILES = (RESULT, CHECKPOINT, HISTORY, RANKS, SOLUTION, GRAPH, PLOT, TIMELINE)

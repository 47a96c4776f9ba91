"""What goes on an axis: the metrics of a history, and the costs that they are drawn against."""

import re
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from lugt_mpi.base.units import show_bytes, show_seconds


class Metric(NamedTuple):
    column: str
    name: str  # in a sentence
    axis: str
    file: str
    is_error: bool = False  # it falls towards 0, so its axis is logarithmic
    rounding: float = 0.0  # below this share of its first value, it is rounding error
    highest_is_best: bool = False

    @property
    def is_share(self) -> bool:
        return self.column == "test_accuracy"

    def show(self, value: float) -> str:
        return f"{value:.1%}" if self.is_share else f"{value:.3g}" if self.is_error else f"{value:.4g}"


# A difference of doubles keeps some 14 digits of the first value, and a square of one some 26.
METRICS = {
    metric.column: metric
    for metric in (
        Metric("stationarity", "stationarity ‖∇f(x̄)‖²", "‖∇f(x̄)‖²", "error", True, 1e-26),
        Metric("objective_gap", "objective gap f(x̄) − f*", "f(x̄) − f*", "objective-gap", True, 1e-14),
        Metric("distance", "squared distance ‖x̄ − x*‖²", "‖x̄ − x*‖²", "distance", True, 1e-26),
        Metric("consensus_error", "consensus error", "consensus error", "consensus-error", True),
        Metric("test_loss", "held-out loss", "held-out loss", "held-out-loss"),
        Metric("test_accuracy", "held-out accuracy", "held-out accuracy", "held-out-accuracy", highest_is_best=True),
    )
}
ON_REQUEST = {
    metric.column: metric
    for metric in (
        Metric("objective", "objective f(x̄)", "f(x̄)", "objective"),
        Metric("mean_gradient", "mean gradient", "‖mean of ∇fᵢ(xᵢ)‖²", "mean-gradient", True),
        Metric("tracker_consensus_error", "consensus error of y", "consensus error of y", "tracker-error", True),
        Metric("tracking_drift", "tracking drift", "tracking drift", "tracking-drift", True),
    )
}


class Cost(NamedTuple):
    key: str  # on the command line, and in cost.csv
    column: str
    axis: str

    def unit(self, clocks: Iterable[str]) -> str:
        """A time says how it was taken."""
        return f"{' or '.join(sorted(set(clocks)))} seconds" if self.key == "seconds" else self.key

    def label(self, clocks: Iterable[str]) -> str:
        return self.axis or self.unit(clocks)

    def show(self, value: float) -> str:
        if self.key in ("bytes", "seconds"):
            return show_bytes(value) if self.key == "bytes" else show_seconds(value)
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    def amount(self, value: float, clock: str) -> str:
        unit = {"bytes": "", "seconds": f" of {clock} time", "passes": " passes over the data"}
        return self.show(value) + unit.get(self.key, f" {self.key}")


COSTS = {
    cost.key: cost
    for cost in (
        Cost("rounds", "round", "rounds"),
        Cost("exchanges", "exchanges", "exchanges"),
        Cost("bytes", "bytes", "bytes between agents"),
        Cost("gradients", "gradients", "gradients per agent"),
        Cost("passes", "passes", "passes over the data"),
        Cost("seconds", "seconds", ""),
    )
}
NO_METRICS = {"iteration", "mean_norm", "bound_left", "bound_right", *(cost.column for cost in COSTS.values())}


def metric_of(column: str) -> Metric:
    """One of ours, or a user's, whose name may hold anything."""
    file = re.sub("[^a-z0-9_]+", "", column)[:40]
    file += f"-{zlib.crc32(column.encode()):08x}" * (file != column)
    own = Metric(column, column, column, f"metric-{file}", highest_is_best="accuracy" in column.lower())
    return (METRICS | ON_REQUEST).get(column, own)

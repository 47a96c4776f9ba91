"""Decide whether a run is at a minimiser. Where there are many, it need not be the one that the reference found."""

import math

from lugt_mpi.engine.figures import Figures
from lugt_mpi.engine.monitor import Monitor
from lugt_mpi.engine.stopping import Status, StoppingRule, Verdict
from lugt_mpi.run.notes import AttemptNotes
from lugt_mpi.run.setting import Setting
from lugt_mpi.tuning.reference import minimiser_of

LEAST_PATIENCE, PATIENCE_BY_GAP = 200, 20  # rounds, and times 1/(1 − λ), in which errors may rise before they fall
LOOK_SPAN = 1.3  # the rounds grow by this factor between two looks for a minimiser
APPROACHING = 0.95  # a deviation that a block has cut to this share will get there without a look


class Judge:
    def __init__(self, setting: Setting, monitor: Monitor, attempt: AttemptNotes, may_cut: bool = False) -> None:
        """If the step may be cut, a swing ends even a run that has a budget of rounds."""
        self._may_cut = may_cut
        self._setting, self._monitor, self._attempt = setting, monitor, attempt
        patience = max(LEAST_PATIENCE, int(PATIENCE_BY_GAP / setting.system.layers.gap))
        self._rule = StoppingRule(
            setting.tolerance, attempt.trend, patience if setting.tol or may_cut else None, may_cut
        )
        only_one = setting.minimiser and setting.problem.built_in and setting.problem.regularizer == "l2"
        self._may_look = setting.tol and not (only_one and setting.problem.rho) and not setting.problem.noisy

    def review(self, figures: Figures | None) -> Verdict:
        """All ranks call this together. Rank 0 has the figures and gives the verdict."""
        if self._may_look and self._setting.group.anyone(figures is not None and self._in_doubt(figures)):
            self._look(figures)
        if figures is None:
            return Verdict()
        verdict, nearest = self._rule.review(figures), self._attempt.nearest
        stuck = nearest == "unbounded" or (nearest == "saddle" and not figures.consensus_error.any() and self._is_still)
        if stuck and verdict.status is Status.RUNNING:
            self._attempt.trend.stalled, verdict = True, Verdict(Status.STALLED)
        has_budget = self._setting.config.rounds is not None or not self._setting.tol
        goes_on = has_budget and not (self._may_cut and self._attempt.trend.swinging)
        return verdict._replace(status=Status.RUNNING) if verdict.status is Status.STALLED and goes_on else verdict

    @property
    def _is_still(self) -> bool:
        """No agent has a gradient at the start, so no method leaves it."""
        return not self._setting.gradient_size

    def _in_doubt(self, figures: Figures) -> bool:
        """The tolerance is met, but not near any known minimiser."""
        tolerance, earlier = self._rule.tolerance, self._attempt.trend.deviation
        if not tolerance.errors(figures)[-1, 0] <= tolerance.tol or figures.work.round[-1] < self._attempt.next_look:
            return False
        if figures.deviation is None:
            return True
        deviation = figures.deviation[-1, 0]
        return bool(deviation > 1 and not (earlier and deviation < APPROACHING * earlier))

    def _look(self, figures: Figures | None) -> None:
        self._attempt.nearest, solution = self._setting.study.nearest(self._monitor.latest_mean.copy())
        if solution:
            self._monitor.minimiser = minimiser_of(solution, self._setting.tol)
        deviation = self._monitor.measure_deviation() if solution else None
        if figures:
            figures.deviation = deviation if solution else figures.deviation
            self._attempt.next_look = math.ceil(LOOK_SPAN * figures.work.round[-1]) + 1

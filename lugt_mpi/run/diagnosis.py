"""Why a run misses its tolerance, or will."""

from typing import NamedTuple

from lugt_mpi.config import MOST_ROUNDS
from lugt_mpi.methods import Needs
from lugt_mpi.methods.newton import Newton
from lugt_mpi.results.record import Cause, Tuning
from lugt_mpi.run.choice import is_blameless
from lugt_mpi.run.notes import AttemptNotes
from lugt_mpi.run.setting import Setting

ROUNDING = 1e-20  # an error that stalls below this has run out of digits
LARGE_OFFSET = 2  # a column's mean over its standard deviation
STEEPER = 100  # L at the start over L at the solution
HELD_BACK = 0.1  # a graph with 1 − λ below this is the cause if a round moves less than this share of a step of 1/L


class Forecast(NamedTuple):
    rounds: float
    limit: int
    cause: Cause | None  # if the limit comes first


def forecast_of(setting: Setting, tuning: Tuning, step: float) -> Forecast | None:
    rounds, limit = tuning.expected_rounds, setting.config.most_rounds
    if not rounds or is_blameless(setting, step):
        return None
    if rounds <= limit:
        return Forecast(rounds, limit, None)
    return Forecast(rounds, limit, cause_of_slowness(setting, tuning) if rounds > MOST_ROUNDS else "rounds")


def cause_of_miss(setting: Setting, attempt: AttemptNotes, tuning: Tuning | None) -> Cause:
    """All ranks ask together, with rank 0's notes."""
    trend, study = attempt.trend, setting.study
    finding = attempt.nearest or study.facts.finding
    meets_tol = trend.error is not None and trend.error <= setting.tol
    if setting.has_floor:
        return "naive loss" if setting.loses_naively else "noise" if setting.noisy else "bias"
    if finding == "unbounded":
        return "unbounded"
    if trend.swinging:
        return "swinging"
    if attempt.nearest == "saddle" and meets_tol:
        return "saddle"
    at_minimiser = (trend.error or 0) < ROUNDING if trend.deviation is None else trend.deviation <= 1
    if trend.stalled and at_minimiser and not meets_tol:
        return "rounding"
    cause = cause_of_slowness(setting, tuning)
    if cause == "scales":
        return cause
    if meets_tol and trend.deviation is None:
        return "offsets" if setting.problem.offset > LARGE_OFFSET else "unconfirmed"
    expected = tuning.expected_rounds if tuning else None
    hopeless = trend.stalled or setting.config.rounds is None or (expected or 0) > MOST_ROUNDS
    return cause if hopeless else "rounds"


def cause_of_slowness(setting: Setting, tuning: Tuning | None) -> Cause:
    problem = setting.problem
    if issubclass(setting.recipe.method, Newton):  # neither scales nor a step hold it back
        return "rounds"
    if setting.recipe.preconditioner is None and not problem.noisy and setting.study.needs_rescaling:
        return "scales"
    if not setting.searches_step:
        return "small step"
    if problem.offset > LARGE_OFFSET:
        return "offsets"
    if not (tuning and tuning.expected_rounds and tuning.step_sum):
        return "flat"
    at_the_start = setting.smoothness.largest
    if not problem.built_in and at_the_start * tuning.step_sum > STEEPER * (tuning.rounds_with_exact_average or 0):
        return "steep start"
    covered_in_a_round = at_the_start * tuning.step_sum / tuning.expected_rounds
    recipe, is_symmetric = setting.recipe, setting.network.lowest_eigenvalue is not None
    may_deepen = is_symmetric and recipe.method.needs is not Needs.EDGES and not (recipe.faults or recipe.compression)
    may_deepen = may_deepen and not recipe.order
    mixes_slowly = may_deepen and setting.config.gossip == "single" and setting.system.layers.gap < HELD_BACK
    return "graph" if mixes_slowly and covered_in_a_round < HELD_BACK else "flat"

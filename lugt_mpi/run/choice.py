"""Choose what the options leave open: the rescaling, the step and a method's other parameters."""

from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.engine.linearity import is_linear
from lugt_mpi.run.setting import Setting
from lugt_mpi.tuning.race import SearchHost
from lugt_mpi.tuning.task import Found, Task, safe_step
from lugt_mpi.tuning.tuner import tune

# A step that only just fails loses least by a small cut, and one that is far off is found sooner by large ones.
FIRST_CUTS, LATER_CUT = (0.8, 0.8, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7), 0.5
FREE_MARGIN = 0.92  # ranks that run free do not keep to the order of events in which the step won
BLAMELESS = 1e-3  # times the safe step: if so small a step fails, no step is the cause


def wants_preconditioner(setting: Setting) -> bool:
    """Rescaled gradients would move the fixed points of a method that clips or shrinks."""
    if setting.config.precondition != "auto":
        return setting.config.precondition == "diagonal"
    proximal = setting.system.objective.proximal
    if not setting.searches_step or setting.problem.noisy or (proximal and not proximal.rescales):
        return False
    return setting.study.needs_rescaling and is_linear(setting.system, setting.recipe, setting.ranges)


def search(setting: Setting, jit: Jit, host: SearchHost, rounds: int | None) -> Found:
    """For a run of at most `rounds`."""
    found = tune(task_of(setting, rounds), setting.study, jit, host)
    if setting.runs_free and STEP in found.values:
        found.values[STEP] = float(f"{FREE_MARGIN * found.values[STEP]:.3g}")
    return found


def task_of(setting: Setting, rounds: int | None) -> Task:
    return Task(
        setting.system,
        setting.recipe,
        setting.ranges,
        setting.tolerance,
        rounds,
        setting.smoothness,
        setting.noisy,
        setting.has_floor,
        setting.study.numbers,
    )


def cautious_step(setting: Setting) -> float:
    return safe_step(setting.system.layers.gap, setting.recipe.local_steps, setting.smoothness.largest)


def is_blameless(setting: Setting, step: float) -> bool:
    return step < BLAMELESS * cautious_step(setting)


def smaller_step(setting: Setting, parameters: dict[str, float], cuts_so_far: int) -> float | None:
    """None if a smaller step cannot be the cure."""
    if not setting.searches_step or is_blameless(setting, parameters[STEP]):
        return None
    cut = FIRST_CUTS[cuts_so_far] if cuts_so_far < len(FIRST_CUTS) else LATER_CUT
    return float(f"{cut * parameters[STEP]:.3g}")

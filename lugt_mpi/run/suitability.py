"""Refuse, before any work is done, a method that cannot serve the problem."""

import numpy as np

from lugt_mpi.base.errors import InputError, UnsuitedError
from lugt_mpi.data.parts import require_memory_for
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.stepper import ArrayStepper
from lugt_mpi.methods.admm import ADMM
from lugt_mpi.methods.newton import Newton
from lugt_mpi.methods.parameters import middles
from lugt_mpi.network.wires import Wires
from lugt_mpi.problems.hessians import LARGEST_DIM, check_own_hessians
from lugt_mpi.run.setting import Setting

HESSIAN_COPIES = 8  # m × m arrays that an agent holds at once, with its messages


def require_suited(setting: Setting) -> None:
    if setting.recipe.method.second_order:
        _require_hessians(setting)
    if setting.system.objective.proximal:
        _require_proximal_form(setting)


def _require_hessians(setting: Setting) -> None:
    name, dim = setting.method_name, setting.problem.dim
    if setting.problem.model_digest:
        raise UnsuitedError(f"{name} needs Hessians, and a model gives only gradients: use lu-gt or lt-admm")
    if issubclass(setting.recipe.method, ADMM) and setting.recipe.decay:
        raise UnsuitedError(f"{name} has a penalty and no step for --schedule to change: drop it, or use lt-admm")
    if dim > LARGEST_DIM:
        raise UnsuitedError(
            f"{name} forms m × m matrices, so m may be at most {LARGEST_DIM:,}, and here it is {dim:,}: "
            "use apapc or lt-admm"
        )
    if setting.config.batch_size or setting.problem.noisy:
        raise UnsuitedError(f"{name} needs exact gradients and Hessians: drop --batch-size, or use lt-admm")
    if issubclass(setting.recipe.method, Newton) and setting.config.precondition == "diagonal":
        raise UnsuitedError(f"{name} does not depend on the scales of the variables: drop --precondition")
    try:
        require_memory_for(setting.group, HESSIAN_COPIES * len(setting.system.own) * dim**2)
    except InputError as error:  # other methods may still fit
        raise UnsuitedError(str(error)) from None
    setting.group.on_each(lambda: check_own_hessians(setting.system.objective))
    setting.recipe.parameters({STEP: 1.0, **middles(setting.ranges)})  # a formula may refuse the graph


def _require_proximal_form(setting: Setting) -> None:
    """A method has one if it asks for the prox."""
    system, proximal = setting.system, setting.system.objective.proximal
    if proximal and not proximal.rescales and setting.config.precondition == "diagonal":
        raise UnsuitedError("your own prox takes one step for all variables: drop --precondition")
    algorithm = setting.recipe.algorithm(system, {STEP: 1 / setting.problem.smoothness, **middles(setting.ranges)})
    stepper = ArrayStepper(system, algorithm, Wires(system.group, system.layers))
    with np.errstate(all="ignore"):
        stepper.rehearse()
    stepper.wires.close()
    if not stepper.oracle.gave_prox:
        raise UnsuitedError(
            f"{setting.method_name} has no proximal form, as it never calls grad.prox: "
            "use lu-gt, k-gt, led, exact-diffusion, nids or extra"
        )

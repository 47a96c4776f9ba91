"""Whether a method treats all variables alike, so that rescaling or rotating them changes nothing about it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lugt_mpi.base.errors import InputError
from lugt_mpi.engine.algorithm import STEP, Recipe
from lugt_mpi.engine.stepper import ArrayStepper
from lugt_mpi.engine.system import System
from lugt_mpi.methods import METHODS
from lugt_mpi.methods.parameters import Range, middles
from lugt_mpi.network.wires import Wires
lazy from lugt_mpi.engine.compiled.tape import trace


def is_linear(system: System, recipe: Recipe, ranges: Mapping[str, Range]) -> bool:
    """It is if it has a tape. All ranks ask together."""
    if recipe.method in METHODS.values():
        return True
    system = replace(system, objective=replace(system.objective, proximal=None))
    plain = Recipe(recipe.method, recipe.local_steps, recipe.constants, recipe.known)
    algorithm = plain.algorithm(system, {STEP: 1.0, **middles(ranges)})
    arrays = ArrayStepper(system, algorithm, Wires(system.group, system.layers))
    with np.errstate(all="ignore"):
        arrays.begin()
    arrays.wires.close()
    try:
        return not len(system.group.on_each(lambda: trace(system, algorithm, arrays.state)).diagonals)
    except InputError:
        return False

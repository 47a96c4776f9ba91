"""A run whose agents never wait: what it needs, the order of its events, and what it has come to."""

from dataclasses import replace

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.base.units import show_seconds
from lugt_mpi.config import flag_of
from lugt_mpi.data.parts import require_memory_for
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.asynchronous.agents import Account, AsynchronousStepper
from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.engine.step_times import measure_steps
from lugt_mpi.engine.stepper import ArrayStepper
from lugt_mpi.graphs.arcs import Weights
from lugt_mpi.graphs.links import Links, Scenario
from lugt_mpi.methods.lu_gt import ATCGT, LUGT
from lugt_mpi.network.order import Order
from lugt_mpi.network.timetable import TICKS
from lugt_mpi.network.wires import Wires
from lugt_mpi.results.record import AsynchronousFacts
from lugt_mpi.run.choice import search
from lugt_mpi.run.setting import Setting
from lugt_mpi.tuning.race import SearchHost
from lugt_mpi.tuning.task import Found

REFUSED = {
    "gossip": "deeper gossip needs every agent in each of its exchanges. Use --gossip single",
    "compress": "a compressed message is a difference from the last, and only the newest is used. Drop --compress",
    "absent": "there are no common rounds to miss. Describe such agents with --slow or --loss",
    "on_loss": "the next message makes good a lost one. Drop --on-loss",
    "variance_reduction": "all agents renew their anchors in the same step. Drop --variance-reduction",
    "model": "each link would keep several copies of the parameters in double precision. Drop --asynchronous",
    "every_iteration": "the agents have no iterations in common. Drop --every-iteration",
    "timeline": "no agent ever waits, so there is nothing to show. Drop --timeline",
}
# Turns of the quickest agent in a round, and of the slowest. Each is work, and past these nearly all are on old news.
MOST_TURNS, MOST_TURNS_OF_THE_SLOWEST = 2000, 100
SPEED_DIGITS = 2  # of measured speeds, relative to the quickest: agents that are alike stay in step


def without_waiting(setting: Setting, step_seconds: Array | None = None) -> Setting:
    """The same setting for agents that never wait, or UnsuitedError. All ranks ask together.

    `step_seconds` include the slowdowns. Without them they are taken from the scenario, or measured.
    """
    system, recipe = setting.system, setting.recipe
    _require_suited(setting)
    matrix = system.group.from_root(lambda: _matrix(setting))
    scenario = setting.scenario or Scenario.of(Links.alike(matrix.arcs, 0.0, None), [matrix.arcs])
    if step_seconds is None:
        given = scenario.gradient_seconds
        step_seconds = scenario.slowdown * (_measured(setting) if given is None else given)
    if not step_seconds.all():
        raise UnsuitedError("an agent that never waits and whose steps take no time never ends: raise --gradient-time")
    size, loss = 16 * setting.problem.dim, recipe.faults.loss if recipe.faults else None
    order = Order(scenario, matrix, step_seconds, recipe.local_steps, size, system.seed, loss)
    _require_news(order)
    require_memory_for(system.group, (order.depth + 1) * size // 8 * len(order.arcs_into(system.own)))
    return replace(setting, recipe=replace(recipe, order=order, faults=None))


def foresee(setting: Setting, host: SearchHost, rounds: int | None = None) -> tuple[Found, float | None]:
    """For what `without_waiting` gave: search the step, and give the simulated seconds to the tolerance, if known."""
    assert setting.recipe.order
    found = search(setting, Jit("off"), host, rounds)
    expected = found.tuning.expected_rounds
    return found, None if expected is None else float(setting.recipe.order.seconds(expected))


def facts_of(setting: Setting, stepper: AsynchronousStepper) -> AsynchronousFacts | None:
    """All ranks call this, and rank 0 has the answer."""
    if not (accounts := list(setting.group.gather(stepper.account))):
        return None
    account, order = np.hstack(accounts), stepper.order
    uses = account[Account.TURNS] * order.matrix.arcs.in_degrees
    return AsynchronousFacts(
        order="free" if setting.runs_free else "simulated",
        round_seconds=order.round_seconds,
        steps=account[Account.STEPS].astype(int).tolist(),
        mean_age=(account[Account.AGES] / np.maximum(uses, 1) / TICKS).tolist(),
        largest_age=(account[Account.OLDEST] / TICKS).tolist(),
        messages=int(account[Account.MESSAGES].sum()),
        lost=int(account[Account.LOST].sum()),
    )


def _require_suited(setting: Setting) -> None:
    config = setting.config
    if setting.recipe.method not in (LUGT, ATCGT):
        raise UnsuitedError(
            f"{setting.method_name} has no asynchronous form: old messages would move the point where it settles. "
            "Use --method lu-gt, or drop --asynchronous"
        )
    for name in filter(config.is_set, REFUSED):
        raise UnsuitedError(f"--asynchronous and {flag_of(name)} do not go together: {REFUSED[name]}")
    if config.step_size == "theory":
        raise UnsuitedError("Theorem 1 is about agents that wait: use --step-size auto with --asynchronous")
    if config.jit == "on":
        raise UnsuitedError("asynchronous steps are not compiled: drop --jit on")


def _matrix(setting: Setting) -> Weights:
    assert setting.system.layers.mixing
    if (matrix := setting.system.layers.mixing.matrix) is None:
        raise UnsuitedError("--asynchronous needs a fixed graph: the agents have no common rounds for it to vary by")
    if min(matrix.diagonal.min(), matrix.on_arcs.min(initial=0)) < -1e-12:
        raise UnsuitedError(
            "with negative weights, old messages make --asynchronous unstable: use --weights metropolis"
        )
    return matrix


def _measured(setting: Setting) -> Array:
    system, recipe = setting.system, setting.recipe
    algorithm = recipe.algorithm(system, {STEP: 1e-3 / setting.problem.smoothness})
    arrays = ArrayStepper(system, algorithm, Wires(system.group, system.layers))
    seconds = measure_steps(arrays, recipe.schedule(system), False)
    least = seconds[seconds > 0].min(initial=seconds.max())  # an agent without rows takes steps too
    ticks = max(10**SPEED_DIGITS, round(least * TICKS, -SPEED_DIGITS))
    return np.asarray(np.maximum(1, seconds / (least or 1)).round(SPEED_DIGITS) * ticks / TICKS)


def _require_news(order: Order) -> None:
    round_ticks, quickest, slowest = order.round_seconds * TICKS, order.cycle.min(), order.cycle.max()
    if round_ticks > MOST_TURNS_OF_THE_SLOWEST * slowest:
        delay = order.delays.max()
        raise UnsuitedError(
            f"a message takes up to {show_seconds(delay / TICKS)}, and T_o steps {show_seconds(slowest / TICKS)}: "
            "agents that never wait would spend their time on old news. Give a longer --gradient-time, "
            "or drop --asynchronous and raise --local-steps"
        )
    if round_ticks > MOST_TURNS * quickest:
        raise UnsuitedError(
            f"the quickest agent would take {round_ticks / quickest:,.0f} turns before it hears from the slowest, and "
            f"the limit is {MOST_TURNS:,}: bring the agents' speeds closer together, or drop --asynchronous"
        )

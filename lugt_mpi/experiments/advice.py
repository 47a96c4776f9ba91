"""Which method, T_o, gossip and step reach the tolerance soonest on this network."""

import math
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from lugt_mpi.base.errors import InputError, UnsuitedError
from lugt_mpi.config import Config, flag_of
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.experiments import trials
from lugt_mpi.experiments.sweep import expand
from lugt_mpi.methods.parameters import middles
from lugt_mpi.report import summary
from lugt_mpi.results.advice import Advice, Candidate
from lugt_mpi.results.record import Options
from lugt_mpi.run import Session, choice
from lugt_mpi.run.hosts import BareHost
from lugt_mpi.run.preparation import prepare
from lugt_mpi.run.setting import Setting
from lugt_mpi.run.start import taken

CANDIDATES = {
    "method": ["lu-gt", "k-gt", "led", "push-pull"],
    "gossip": ["exact", "chebyshev", "single"],
    "local_steps": [1, 2, 5, 10, 20, 50],
}
TIMED_SECONDS = 0.05  # for each candidate's rounds
SHORT_SECONDS = 0.5  # a run this short is repeated, against noise
FINALISTS, FINALIST_MARGIN = 5, 1.6  # are run in full, if predicted within this factor of the best


def advise(options: Options, session: Session) -> None:
    group = session.group
    for name in ("step_size", "eta", "alpha", "batch_size", "model", "schedule", "epochs"):
        if name in options:
            raise InputError(f"advise finds the step for full gradients itself: drop {flag_of(name)}")
    cells, launch = group.from_root(lambda: expand(CANDIDATES | options, group.size))
    configs = [Config.of(cell | launch | {"clock": "real"}) for cell in cells]  # its trials are timed as they run
    first = configs[0]
    if not first.tol or len({(config.seed, config.topology) for config in configs}) > 1:
        raise InputError("advise needs one --topology, one --seed and a --tol above 0")
    if group.size == 1 and not first.emulated:
        raise InputError("one process has no network to measure: launch with mpirun, or give --latency or --bandwidth")

    with taken(group, first.out, "advice") as (held, folder):
        group.on_root(lambda: held.require_room_for_advice(first) if held else None)
        link, tried = _try_all(configs, session, "method" in options)
        ranked = _confirm(tried, first, session)
        command = _command(options, ranked[0], group.size)
        advice = Advice(ranked, command, link.latency, link.bandwidth, first.emulated, group.layout.oversubscribed)

        def present() -> None:
            from lugt_mpi.report.advice import write_advice

            session.say(*write_advice(advice, folder, not first.no_plot))

        group.on_root(present)


@contextmanager
def _prepared(config: Config, session: Session) -> Iterator[Setting]:
    with prepare(config, session.group, session.shared) as setting:
        yield setting.preconditioned() if choice.wants_preconditioner(setting) else setting


def _try_all(configs: list[Config], session: Session, methods_given: bool) -> tuple[trials.LinkSpeed, list[Candidate]]:
    tried: list[Candidate] = []
    seen, link, refusal = set(), None, None
    pilots = Jit(configs[0].jit, len(configs))
    for index, config in enumerate(configs):
        if config.method == "push-pull" and tried and not methods_given:  # it is there for directed graphs
            continue
        session.observer.progress(
            f"[{index + 1}/{len(configs)}] {config.method}, {config.gossip} gossip, T_o = {config.local_steps}"
        )
        try:
            with _prepared(config, session) as setting:
                if link is None:
                    session.say(
                        *summary.problem_lines(setting.problem),
                        *summary.network_lines(config, setting.network),
                        summary.ranks_line(session.group),
                    )
                    link = trials.measure_link(setting)
                # On a complete graph the gossip schemes coincide.
                network = setting.network
                key = config.method, config.local_steps, network.gossip_depth, round(network.gossip_rate, 9)
                if key not in seen:
                    seen.add(key)
                    best_seconds = min((each.seconds for each in tried), default=math.inf)
                    tried.append(_try(setting, session, pilots, best_seconds))
        except UnsuitedError as error:
            refusal = error
    if not (tried and link):
        assert refusal
        raise refusal
    return link, tried


def _try(setting: Setting, session: Session, pilots: Jit, best_seconds: float) -> Candidate:
    """A search stops once it has shown that a candidate cannot win, so its time is then a rough estimate."""
    config, recipe = setting.config, setting.recipe
    cost = trials.time_rounds(
        setting, session, {STEP: choice.cautious_step(setting), **middles(setting.ranges)}, False, TIMED_SECONDS
    )
    could_win = None if math.isinf(best_seconds) else max(32, int(min(config.most_rounds, best_seconds / cost.seconds)))
    found, tuning = choice.search(setting, pilots, BareHost(setting, session), could_win or config.rounds)
    rounds = math.inf if tuning.expected_rounds is None else math.ceil(tuning.expected_rounds)
    if rounds < math.inf and Jit(config.jit).pays(setting.system, recipe.local_steps, 1, rounds):
        cost = trials.time_rounds(setting, session, found, True, TIMED_SECONDS)
    return Candidate(
        method=setting.method_name,
        gossip=config.gossip,
        local_steps=recipe.local_steps,
        step_size=found.pop(STEP),
        rounds=rounds,
        exchanges_per_round=cost.exchanges,
        compute_per_round=cost.compute,
        seconds_per_round=cost.seconds,
        compiled=cost.compiled,
        parameters=found,
        preconditioned=recipe.preconditioner is not None,
    )


def _confirm(tried: list[Candidate], base: Config, session: Session) -> list[Candidate]:
    """Count the leaders' rounds in full, until the order at the top no longer changes."""
    ranked = sorted(tried, key=lambda each: each.seconds)
    for _ in range(3 * FINALISTS):
        waiting = [index for index, each in enumerate(ranked[:FINALISTS]) if not each.confirmed]
        if not waiting or not ranked[waiting[0]].seconds <= FINALIST_MARGIN * ranked[0].seconds:
            break
        each = ranked[waiting[0]]
        config = replace(base, method=each.method, gossip=each.gossip, local_steps=each.local_steps)
        with _prepared(config, session) as setting:
            ranked[waiting[0]] = _confirmed(each, setting, session)
        ranked.sort(key=lambda each: each.seconds)
    if not math.isfinite(ranked[0].seconds):
        raise InputError("no candidate approached the tolerance: try a looser --tol, or --standardize")
    return ranked


def _confirmed(candidate: Candidate, setting: Setting, session: Session) -> Candidate:
    """By whole runs. On real links they also give the best estimate of the time."""
    config, parameters = setting.config, {STEP: candidate.step_size, **candidate.parameters}
    most_rounds = int(min(config.most_rounds, 4 * candidate.rounds + 8))
    repeats = 1 if config.emulated or candidate.seconds > SHORT_SECONDS else 3
    runs = [
        trials.run_to_tolerance(setting, session, parameters, candidate.compiled, most_rounds) for _ in range(repeats)
    ]
    if not runs[0]:
        return replace(candidate, rounds=math.inf, confirmed=True)
    if config.emulated:
        timed = min(candidate.seconds, SHORT_SECONDS)
        seconds = trials.time_rounds(setting, session, parameters, candidate.compiled, timed).seconds
    else:
        seconds = float(np.median([run.seconds for run in runs if run])) / max(1, runs[0].rounds)
    return replace(candidate, rounds=runs[0].rounds, seconds_per_round=seconds, confirmed=True)


def _command(options: Options, best: Candidate, ranks: int) -> str:
    chosen = {name: getattr(best, name) for name in ("method", "local_steps", "gossip", "step_size")}
    if best.compiled:
        chosen["jit"] = "on"
    if best.preconditioned:
        chosen["precondition"] = "diagonal"
    words = [*(["mpirun", "-n", str(ranks)] * (ranks > 1)), "python", "-m", "lugt_mpi"]
    for name, value in (options | chosen).items():
        if name in ("out", "overwrite", "quiet", "max_time", "param") or value is False:
            continue
        words.append(flag_of(name))
        if value is not True:
            words.append(",".join(map(str, value)) if isinstance(value, list) else str(value))
    for name, value in ((Config(param=options.get("param")).param or {}) | best.parameters).items():
        words += ["--param", f"{name}={value:g}"]
    return shlex.join(words)

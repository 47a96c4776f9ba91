"""What happens between the blocks of a run: the history grows, the verdict is given, and the user hears of it."""

from lugt_mpi.engine import timing
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.figures import Figures
from lugt_mpi.engine.loop import Engine, Requests
from lugt_mpi.engine.monitor import Minimiser
from lugt_mpi.engine.stopping import Verdict
from lugt_mpi.report.progress import Pace, ProgressLine
from lugt_mpi.report.summary import forecast_lines
from lugt_mpi.run.assembly import Assembly
from lugt_mpi.run.callback import Watcher
from lugt_mpi.run.diagnosis import forecast_of
from lugt_mpi.run.journal import Journal
from lugt_mpi.run.session import Session
from lugt_mpi.run.setting import Setting
from lugt_mpi.run.verdict import Judge
from lugt_mpi.tuning.theory import Bound, heterogeneity_term

TIMED_ROUNDS, TIMED_SECONDS = 100, 0.2  # either is enough for a first estimate of the pace
MINIMISER = tuple(f"minimiser_{name}" for name in Minimiser._fields)


class RunSupervisor:
    def __init__(self, setting: Setting, session: Session, journal: Journal, assembly: Assembly, may_cut: bool) -> None:
        """Takes the engine to where the checkpoint was, if there is one."""
        self._setting, self._session, self._journal, self._monitor = setting, session, journal, assembly.monitor
        notes, self._attempt = journal.notes, journal.notes.attempt
        self.earlier_totals = self._attempt.totals
        if notes.engine:
            arrays = journal.restore(setting.system, assembly.engine)
            if MINIMISER[0] in arrays:
                self._monitor.minimiser = Minimiser(*(arrays[name] for name in MINIMISER))
        self._judge = Judge(setting, self._monitor, self._attempt, may_cut)
        if self._attempt.bound is None and notes.parameters:
            self._attempt.bound = _theorems_bound(setting, {**setting.recipe.known, **notes.parameters})
        config, self._engine = setting.config, assembly.engine
        self._line = ProgressLine(config.most_rounds, config.rounds is not None or not config.tol)
        self._pace = Pace(self._engine.position.round)
        self._forecast = None
        if notes.tuning and notes.parameters and not notes.engine:
            self._forecast = forecast_of(setting, notes.tuning, notes.parameters[STEP])
        self._watcher = None if session.callback is None else Watcher(setting.system, session.callback)
        if self._watcher:
            self._engine.onlooker = self._watcher.see

    def review(self, figures: Figures | None) -> Verdict:
        verdict = self._judge.review(figures)
        if figures:
            columns = figures.columns()
            self._journal.append(columns | self._attempt.bound.sides(columns) if self._attempt.bound else columns)
            trend = self._attempt.trend
            self._line.measured(trend.latest_round, columns["objective"][-1], trend.error, verdict.rounds_left)
        return verdict

    def requests(self, rounds_done: int) -> Requests:
        stop = self._session.interrupts.requested(self._setting.config.max_time)
        stop |= self._watcher is not None and self._watcher.wants_to_stop
        if self._setting.group.is_root:
            self._tell(rounds_done)
        return Requests(stop, self._journal.checkpoint_is_due())

    def save(self, engine: Engine) -> None:
        ranks = list(self._setting.group.gather(timing.rank_times(engine, probe=False)))
        self._attempt.totals = timing.totals(ranks, self.earlier_totals)
        minimiser = self._monitor.minimiser
        found_on_the_way = dict(zip(MINIMISER, minimiser, strict=True)) if minimiser else {}
        self._journal.save(
            self._setting.system, engine, {} if minimiser is self._setting.minimiser else found_on_the_way
        )

    def _tell(self, rounds_done: int) -> None:
        """The forecast waits for a first few rounds, since nothing else shows what a round takes here."""
        seconds, forecast = self._engine.method_seconds + self._engine.monitor_seconds, self._forecast
        pace = self._pace.at(rounds_done, seconds)
        if (
            forecast
            and pace
            and (rounds_done >= min(TIMED_ROUNDS, forecast.rounds / 4, forecast.limit) or seconds > TIMED_SECONDS)
        ):
            self._session.say(*forecast_lines(*forecast, pace))
            self._forecast = None
        self._session.observer.progress(self._line.at(rounds_done, pace))


def _theorems_bound(setting: Setting, parameters: dict[str, float]) -> Bound | None:
    recipe, problem, step = setting.recipe, setting.problem, parameters[STEP]
    if not (setting.config.every_iteration and setting.is_lu_gt and recipe.preconditioner is None):
        return None
    alpha = parameters.get("alpha", step * recipe.local_steps)  # else as in Remark 2, where η = 1/T_o
    rate, agents = setting.network.gossip_rate, setting.system.agents
    term = heterogeneity_term(alpha, problem.smoothness, recipe.local_steps, problem.zeta_0, agents, rate)
    return Bound(step, term, problem.initial_objective, problem.initial_objective)

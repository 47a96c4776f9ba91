"""Which method, T_o, gossip, compression and step reach the tolerance soonest on this network."""

import math

from lugt_mpi.base.errors import InputError, UnsuitedError
from lugt_mpi.config import Config
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.experiments import trials
from lugt_mpi.experiments.choices import PLAIN, Menu, menu_of
from lugt_mpi.experiments.contest import Contest, Entry, Turn
from lugt_mpi.experiments.entrants import Survey
from lugt_mpi.experiments.prices import prices_of
from lugt_mpi.methods.newton import Newton
from lugt_mpi.report import summary
from lugt_mpi.results.advice import Advice, Candidate, Choice
from lugt_mpi.results.record import Options
from lugt_mpi.run import Session, choice
from lugt_mpi.run.hosts import BareHost
from lugt_mpi.run.setting import Setting
from lugt_mpi.run.start import taken
lazy from lugt_mpi.report.advice import write_advice

ANYWHERE = Choice("push-pull", "single", 1)  # runs on the graphs that LU-GT cannot
PATIENCE = 4  # times its forecast, after which a run has failed
UNFORECAST_ROUNDS, NEWTON_ROUNDS = 20_000, 60  # the same with no forecast. Newton's method takes about ten


def advise(options: Options, session: Session) -> None:
    group = session.group
    menu = group.from_root(lambda: menu_of(options))
    config = Config.of(menu.options(PLAIN))
    measured = not config.described and config.clock == "real"
    if measured and group.size == 1:
        raise InputError("one process has no network to measure: launch with mpirun, or give --latency or --bandwidth")

    with taken(group, config.out, "advice") as (held, folder):
        group.on_root(lambda: held.require_room_for_advice(config) if held else None)
        link = _introduce(menu, session)
        contest = Contest(prices_of(Survey(menu, session).entrants(), link, menu, session), config.most_rounds)
        jit = Jit("off" if config.jit == "off" else "auto", len(contest.entries))
        while turn := group.from_root(contest.next_turn):
            _play(contest, turn, menu, session, jit)

        def present() -> None:
            clock = "measured" if measured else "emulated" if config.emulated else "simulated"
            session.say(*write_advice(_advice(contest, menu, session, link, clock), folder, not config.no_plot))

        group.on_root(present)


def _introduce(menu: Menu, session: Session) -> trials.LinkSpeed:
    """Say what the problem and the network are. Of described links, the typical one is returned."""

    def with_choice(first: Choice) -> trials.LinkSpeed:
        with trials.prepared(menu.options(first), session) as setting:
            session.say(
                *summary.problem_lines(setting.problem),
                *summary.network_lines(setting.config, setting.network),
                summary.ranks_line(session.group),
            )
            _require_reachable(setting)
            if (links := setting.network.links) is None:
                return trials.measure_link(setting)
            latency, bandwidth = links.latency, links.bandwidth
            return trials.LinkSpeed(latency.median if latency else 0.0, bandwidth.median if bandwidth else math.inf)

    try:
        return with_choice(PLAIN)
    except UnsuitedError as refusal:
        try:
            return with_choice(ANYWHERE)
        except UnsuitedError:
            raise refusal from None


def _require_reachable(setting: Setting) -> None:
    if setting.noisy:
        raise InputError("advise needs exact gradients, and this objective's differ from call to call")
    if setting.study.facts.finding == "unbounded":
        raise InputError(f"no method can reach the tolerance. {summary.CURES['unbounded']}")


def _play(contest: Contest, turn: Turn, menu: Menu, session: Session, jit: Jit) -> None:
    """Search for an entry's step. Run it if it has had its search, or if that gives no forecast."""
    entry = contest.entries[turn.entry]
    entrant, forecast = entry.price.entrant, entry.rounds
    session.observer.progress(f"{'Searching for' if forecast is None else 'Running'} {entry.choice}")
    with trials.prepared(menu.options(entry.choice), session, entrant.preconditioned, entrant.order) as setting:
        config, known = setting.config, setting.recipe.known
        parameters = entry.parameters | ({} if setting.searches_step else {STEP: known[STEP]})
        if forecast is None and entrant.searches:
            found, tuning = choice.search(setting, jit, BareHost(setting, session), config.rounds)
            parameters, expected = parameters | found, session.group.broadcast(tuning.expected_rounds)
            if expected is not None and expected < math.inf:
                contest.share(entry, math.ceil(expected), parameters)
                return
        if forecast is not None:
            patience = PATIENCE * forecast + 8
        elif issubclass(setting.recipe.method, Newton):
            patience = NEWTON_ROUNDS
        else:
            patience = min(UNFORECAST_ROUNDS, turn.rounds_to_matter + 8)
        most_rounds = int(min(config.most_rounds, patience))
        arrival = trials.run_to_tolerance(setting, session, parameters, entrant.compiled, most_rounds)
    entry.note(*arrival, confirmed=True)
    if entry.choice == entrant.rounds_as:
        contest.share(entry, *arrival)


def _advice(contest: Contest, menu: Menu, session: Session, link: trials.LinkSpeed, clock: str) -> Advice:
    ranked = contest.ranked()
    if not (ranked and ranked[0].confirmed):
        cure = "more --rounds" if "rounds" in menu.common else "a looser --tol, or --standardize"
        raise InputError(f"no candidate reached the tolerance: try {cure}")
    offered = [each for each in contest.entries if each.price.entrant.offered and each not in ranked]
    candidates = {each: _candidate(each) for each in contest.entries if each.rounds is not None}
    plain = next((each for each in candidates.values() if each.choice == PLAIN and each.seconds < math.inf), None)
    tuned = contest.best_baseline()
    return Advice(
        ranked=[candidates[each] for each in (*ranked, *offered) if each in candidates],
        shortlist=[candidates[each] for each in contest.shortlist()],
        ruled_out={each.choice: contest.fewest_seconds(each) for each in offered if each not in candidates},
        plain=plain,
        tuned=candidates[tuned] if tuned else None,
        map=contest.map(),
        command=menu.command(candidates[ranked[0]], session.group.size),
        latency=link.latency,
        bandwidth=link.bandwidth,
        clock=clock,
        oversubscribed=session.group.layout.oversubscribed,
    )


def _candidate(entry: Entry) -> Candidate:
    price, entrant = entry.price, entry.price.entrant
    rounds = math.inf if entry.rounds is None else entry.rounds
    return Candidate(
        choice=entry.choice,
        step_size=entry.parameters[STEP],
        parameters={name: value for name, value in entry.parameters.items() if name != STEP},
        preconditioned=entrant.preconditioned,
        compiled=entrant.compiled,
        rounds=rounds,
        confirmed=entry.confirmed,
        seconds=entry.seconds,
        seconds_per_round=entry.seconds / rounds if 0 < rounds < math.inf else price.per_round,
        compute_per_round=entrant.round.work * float(price.step_seconds.max()),
        exchanges_per_round=entrant.round.exchanges,
    )

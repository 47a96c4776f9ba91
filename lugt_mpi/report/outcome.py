"""What a person reads after a run."""

import math
import shlex
from pathlib import Path

from lugt_mpi.base.units import counted, show_bytes, show_seconds
from lugt_mpi.graphs.gossip import chebyshev_depth
from lugt_mpi.problems.metrics import METRIC
from lugt_mpi.report.asynchronous import asynchronous_lines
from lugt_mpi.report.clock import pace_text, show_rate, steps_text
from lugt_mpi.report.summary import CURES, labelled, repeating
from lugt_mpi.results.record import FaultCounts, Record

OVERSUBSCRIBED = "Ranks outnumber cores, threads counted: these times include waiting, and say little about a network."
WORTH_A_HINT = 1.8  # the factor by which a cautious estimate of the exchanges must fall
MOST_STRAGGLERS = 5
KEPT_UP = 1.1  # times the model's seconds: an emulation that takes longer says so


def outcome(record: Record, folder: Path, safe_step: float) -> list[str]:
    lines = ["", _verdict(record, folder, safe_step)]
    if record.cause:
        lines.append(CURES[record.cause])
    if record.cause == "noise" and record.config.get("batch_size") and not record.asynchronous:
        lines[-1] += " --variance-reduction svrg removes it."
    if record.final and record.status != "diverged":
        lines += _final(record.final)
    if record.faults and record.rounds:
        lines.append(_faults(record.faults, record.rounds * record.agents))
    if record.tuning and record.tuning.abandoned and record.status != "diverged":
        lines.append(labelled("Repeat", repeating(record.step_size, record.parameters, record.precondition != "none")))
    if record.rounds:
        lines += asynchronous_lines(record) + _modelled(record) + _times(record) + _estimate(record)
    if _graph_is_the_limit(record):
        lines.append(labelled("Hint", "This graph limits the run: --gossip chebyshev should need fewer exchanges."))
    return lines


def _verdict(record: Record, folder: Path, safe_step: float) -> str:
    rounds = counted(record.rounds, "round")
    if record.rounds_to_tol is not None and record.exchanges_to_tol is not None:
        return (
            f"Converged in {counted(record.rounds_to_tol, 'round')} and {counted(record.exchanges_to_tol, 'exchange')}."
        )
    if record.status == "interrupted":
        return f"Interrupted after {rounds}. Continue with: python -m lugt_mpi resume {shlex.quote(str(folder))}"
    if record.status == "diverged":
        assert record.step_size
        diverged = f"Diverged in round {record.diverged_at:,} with a step of {record.step_size:g}."
        if record.tuning and record.config["step_size"] == "auto" and record.tuning.candidates:
            suspects = ["its --param"] * bool(record.config.get("param"))
            suspects += ["the compressor, with a smaller --consensus-step"] * bool(record.config.get("compress"))
            suspects = suspects or ["the method", "the objective"]
            return f"{diverged} The search found no step that holds: check {' and '.join(suspects)}."
        return f"{diverged} Try --step-size {min(record.step_size / 4, safe_step):.2g}, or --step-size auto."
    if not record.tol:
        return f"Ran the {rounds} asked for."
    has_budget = record.config.get("batch_size") and record.config.get("epochs") != "unlimited"
    if record.cause == "noise" and (has_budget or not record.stalled):
        return f"Ran its budget of {rounds}, to an error of {record.error:.1e}."
    verdict = "Stalled" if record.stalled else "Not converged"
    if record.cause == "saddle" and not record.rounds:
        return "Not converged: the start is stationary, but it is no minimum."
    if record.error is not None and record.error <= record.tol:
        off = f"a weight is still off by {record.weight_error:.2g} of its size" if record.weight_error else ""
        return f"{verdict}: the gradient is small after {rounds}, but {off or 'the agents are not at a minimiser'}."
    return f"{verdict}: the error is {record.error:.1e} after {rounds}, and the tolerance {record.tol:g} was not met."


def _final(final: dict[str, int | float | None]) -> list[str]:
    gap = f", f(x̄) − f* = {final['objective_gap']:.2e}" if "objective_gap" in final else ""
    errors = f"‖∇f(x̄)‖² = {final['stationarity']:.2e}, consensus error = {final['consensus_error']:.2e}"
    lines = [labelled("Final", f"f(x̄) = {final['objective']:.10g}{gap}, {errors}")]
    if "test_loss" in final:
        accuracy = f", accuracy {final['test_accuracy']:.1%}" if "test_accuracy" in final else ""
        lines.append(labelled("Held out", f"loss {final['test_loss']:.6g}{accuracy}"))
    if own := [
        f"{name.removeprefix(METRIC)} = {value:.6g}" for name, value in final.items() if name.startswith(METRIC)
    ]:
        lines.append(labelled("Metrics", ", ".join(own)))
    return lines


def _modelled(record: Record) -> list[str]:
    if not (model := record.model):
        return []
    if record.clock == "simulated":
        reached = record.seconds_to_tol
        goal = f"for {counted(record.rounds, 'round')}" if reached is None else "to the tolerance"
        taken = f"{show_seconds(model.seconds if reached is None else reached)} {goal}, with a machine for each agent"
    else:
        real = record.seconds.compute + record.seconds.communication
        taken = f"{show_seconds(model.seconds)} for {counted(record.rounds, 'round')}"
        if real > KEPT_UP * model.seconds:
            taken += f", but the ranks needed {show_seconds(real)}. --clock simulated does not depend on them"
    return [
        labelled("Clock", f"{record.time_kind}: {taken}"),
        labelled("", steps_text(model)),
        *([] if record.asynchronous else [labelled("", pace_text(model.pace))]),
    ]


def _estimate(record: Record) -> list[str]:
    if not (estimate := record.estimate):
        return []
    link = f"links of {show_seconds(estimate.latency)} and {show_rate(estimate.bandwidth)}"
    return [labelled("Estimate", f"{show_seconds(estimate.seconds)} with a core for each agent, simulated on {link}")]


def _faults(faults: FaultCounts, turns: int) -> str:
    share = faults.lost / max(1, faults.messages)
    lost = f"{faults.lost:,} of {counted(faults.messages, 'message')} lost ({share:.1%})"
    absent = f"; agents missed {faults.absences:,} of their {turns:,} rounds ({faults.absences / turns:.1%})"
    return labelled("Faults", lost + absent * bool(faults.absences))


def _times(record: Record) -> list[str]:
    seconds = record.seconds
    parts = [f"compute {show_seconds(seconds.compute)}"]
    if record.communication_measured or record.emulated:
        parts.append(f"communication {show_seconds(seconds.communication)}")
    parts.append(f"monitor {show_seconds(seconds.monitor)}")
    lines = [
        labelled(
            "Time",
            f"{'emulated' if record.emulated else 'measured'} loop {show_seconds(seconds.loop)}: {', '.join(parts)}",
        )
    ]
    if (first := record.compiled.from_round) is not None:
        lines[0] += f" (compiled after round {first:,})" if first else " (compiled)"
    if record.clock == "simulated" or (record.emulated and not record.communication_measured):
        return lines
    if not record.communication_measured:
        return [*lines, labelled("", "All agents ran in one process, so no communication was measured.")]
    if seconds.wire is not None and seconds.waiting is not None:
        split = f"{show_seconds(seconds.wire)} on the wire and {show_seconds(seconds.waiting)} waiting for neighbours"
        lines.append(labelled("", f"of communication, {split}"))
    traffic, exchange = (
        f"{counted(record.messages, 'message')}, {show_bytes(record.bytes_sent)}",
        record.exchange_seconds,
    )
    if exchange.median is not None and exchange.p99 is not None:
        traffic += f"; an exchange took {show_seconds(exchange.median)} (median), "
        traffic += f"{show_seconds(exchange.p99)} (99th percentile)"
    lines.append(labelled("Traffic", traffic))
    for slow in record.stragglers[:MOST_STRAGGLERS]:
        against = f"{show_seconds(slow.compute)} against a typical {show_seconds(slow.typical_compute)}"
        lines.append(labelled("", f"Straggler: rank {slow.rank} on {slow.host} computed for {against}."))
    return [*lines, labelled("", OVERSUBSCRIBED)] if record.environment.oversubscribed and not record.model else lines


def _graph_is_the_limit(record: Record) -> bool:
    """Chebyshev gossip gains a decade a round at best, and no more than the problem itself allows."""
    network, by_problem = record.network, record.tuning and record.tuning.rounds_with_exact_average
    if network.lowest_eigenvalue is None or network.second_eigenvalue is None or record.method == "push-pull":
        return False
    if record.faults or record.asynchronous or record.config.get("compress"):  # deeper gossip may be refused with them
        return False
    if record.method == "newton":
        return record.config["gossip"] == "single" and record.parameters.get("mixes", 1) > 2
    if record.config["gossip"] != "single" or not (record.rounds_to_tol and record.tol and by_problem):
        return False
    if record.tuning and record.tuning.abandoned:  # then the way to the solution set the step
        return False
    depth = chebyshev_depth(network.lowest_eigenvalue, network.second_eigenvalue)
    return WORTH_A_HINT * depth * max(-math.log10(record.tol), by_problem) < record.rounds_to_tol

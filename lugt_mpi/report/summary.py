"""What a person reads before a run."""

import math
from collections.abc import Mapping
from pathlib import Path

from lugt_mpi.base.units import counted, show_seconds
from lugt_mpi.config import Config
from lugt_mpi.graphs.facts import NetworkFacts
from lugt_mpi.network import Group
from lugt_mpi.problems.facts import ProblemFacts
from lugt_mpi.report.clock import links_text
from lugt_mpi.results.record import Cause, Finding, ReferenceFacts, Tuning

NO_REFERENCE: dict[Finding, str] = {
    "unbounded": "f falls for ever as some weights grow, because rows can be separated",
    "saddle": "the solver came to rest at a stationary point that is no minimum",
    "unknown": "the solver found no minimiser",
    "too dear": "finding one would cost too much beside so short a run",
}
CURES: dict[Cause, str] = {
    "noise": "Noise in the gradients sets a floor, which a smaller step lowers.",
    "bias": "This method is biased, so it stops short of the solution.",
    "naive loss": "This treatment of lost messages moves the point where the agents settle: drop --on-loss.",
    "saddle": "The agents rest at a stationary point that is no minimum: start elsewhere, with another x0.",
    "unbounded": "There is no minimiser: rows can be separated, so some weights grow for ever. Add --regularizer l2.",
    "swinging": "The agents swing and do not settle: use a smaller --step-size, or auto.",
    "rounding": "The agents are at the minimiser, and rounding keeps the error from falling further: loosen --tol.",
    "unconfirmed": "The gradient is small, but no minimiser was found near the agents. Add --regularizer l2.",
    "scales": "The variables differ widely in scale: use --precondition diagonal with --step-size auto.",
    "offsets": "The problem is ill-conditioned, as columns far from 0 make it: add --standardize --intercept.",
    "flat": "f is almost flat in some directions: --regularizer l2, with a large enough --rho, curves them.",
    "steep start": "f is so much steeper at the start than at its minimiser that no one step suits both: start nearer.",
    "graph": "This graph mixes too slowly: use --gossip chebyshev.",
    "small step": "The step may be too small: use --step-size auto.",
    "rounds": "It needs more --rounds.",
}


def labelled(label: str, text: str) -> str:
    return f"{label:<9}{text}"


def method_line(config: Config, method: str, local_steps: int, tol: float) -> str:
    step = f"η = {config.eta:g}, α = {config.alpha:g}" if config.eta else f"step size {config.step_size}"
    given = "".join(f", {name} = {value:g}" for name, value in (config.param or {}).items())
    goal = f"to a tolerance of {tol:g}" if tol else f"for {counted(config.most_rounds, 'round')}"
    goal += ", the tightest that float32 gradients allow" * (tol != config.tol)
    return labelled("Method", f"{method}, T_o = {local_steps}, {step}{given}, {goal}")


def problem_lines(problem: ProblemFacts) -> list[str]:
    parts = [problem.name, *([counted(problem.rows, "row")] if problem.rows else []), f"m = {problem.dim:,}"]
    parts.append(f"{problem.regularizer} regularizer with ρ = {problem.rho:g}" if problem.rho else "no regularizer")
    parts += [problem.proximal] if problem.proximal else []
    notes = list(problem.notes)
    if problem.agents_without_rows:
        notes.append(f"agents with no rows, which only pass messages on: {problem.agents_without_rows}")
    return [labelled("Problem", ", ".join(parts)), *(labelled("", note) for note in notes)]


def network_lines(config: Config, network: NetworkFacts) -> list[str]:
    text = f"{network.name}, {counted(network.agents, 'agent')}, λ = {network.mixing_rate:.6g}"
    if config.gossip != "single":
        text += f", {config.gossip.split(':')[0]} gossip in {counted(network.gossip_depth, 'exchange')}"
    lines = [labelled("Network", text), *(labelled("", remark) for remark in network.remarks)]
    if network.links:
        lines.append(
            labelled("Links", f"{'emulated' if config.emulated else 'simulated'}: {links_text(network.links)}")
        )
        lines += [labelled("", remark) for remark in network.links.remarks]
    return lines


def ranks_line(group: Group) -> str:
    layout = group.layout
    if group.size == 1:
        return labelled("Ranks", "one process")
    crowded = f", oversubscribed on {counted(layout.cores, 'core')}" * layout.oversubscribed
    return labelled("Ranks", f"{group.size} on {counted(len(layout.hosts), 'host')}, {group.library}{crowded}")


def output_line(folder: Path, resumed_at: int) -> str:
    return labelled("Output", f"{folder}" + f", resuming after round {resumed_at:,}" * bool(resumed_at))


def reference_line(reference: ReferenceFacts) -> str:
    cost = f"{counted(reference.gradients, 'gradient')}, {show_seconds(reference.seconds)}"
    if reference.finding == "found":
        return labelled("Solution", f"f* = {reference.objective:.10g}, which only the monitor knows ({cost})")
    return labelled("Solution", f"none to compare with: {NO_REFERENCE[reference.finding]} ({cost})")


def scaling_line(spread: float) -> str:
    return labelled(
        "Scaling", f"variables are rescaled by the Hessian's diagonal, which spans a factor of {spread:.1e}"
    )


def search_lines(
    step: float | None, parameters: Mapping[str, float], tuning: Tuning, preconditioned: bool
) -> list[str]:
    values = [*([f"{step:g}"] if step else []), *(f"{name} = {value:g}" for name, value in parameters.items())]
    track = "a miniature" if tuning.on_miniature else "a model" if tuning.on_model else "the problem"
    cost = f"{counted(tuning.rounds, 'round')} on {track}"
    best = f"the best of {tuning.candidates} candidates ({cost}, {show_seconds(tuning.seconds)})"
    best = best if tuning.candidates else "from the model of the problem"
    lines = [labelled("Step" if step else "Found", f"{', '.join(values)}, {best}")]
    if preconditioned or parameters:
        lines.append(labelled("", f"to repeat: {repeating(step, parameters, preconditioned)}"))
    return lines


def repeating(step: float | None, parameters: Mapping[str, float], preconditioned: bool) -> str:
    """The options that give the same run with no search."""
    words = ["--precondition diagonal"] * preconditioned + [f"--step-size {step:g}" if step else ""]
    return " ".join([*words, *(f"--param {name}={value:g}" for name, value in parameters.items())]).strip()


def forecast_lines(rounds: float, limit: int, cause: Cause | None, seconds_per_round: float) -> list[str]:
    """`cause` is given if the limit comes first."""
    shown = float(f"{rounds:.2g}") if cause is None or rounds > 1.1 * limit else math.ceil(rounds)
    expected = f"about {shown:,.0f} rounds" if shown < 1e10 else "over 10,000,000,000 rounds"
    if cause is None:
        return [labelled("Expect", f"{expected}, and about {show_seconds(rounds * seconds_per_round)} here")]
    stop = f"the run stops after {limit:,}, in about {show_seconds(limit * seconds_per_round)} here"
    return [labelled("Expect", f"{expected}, but {stop}"), labelled("", CURES[cause])]


def cut_line(step: float, diverged: bool, smaller: float) -> str:
    return labelled("", f"the step {step:g} {'diverges' if diverged else 'swings'}: starting again with {smaller:g}")

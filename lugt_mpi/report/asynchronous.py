"""What agents that never wait have done, in words."""

from lugt_mpi.base.units import show_seconds
from lugt_mpi.report.clock import agent_text
from lugt_mpi.report.summary import labelled
from lugt_mpi.results.record import Record

NO_PACE = "No agent waits for another."


def asynchronous_lines(record: Record) -> list[str]:
    if not (facts := record.asynchronous):
        return []

    def named(values: list[int] | list[float], value: float) -> str:
        agent = [*values].index(value)
        return agent_text(agent, record.nodes[agent].label if record.nodes else str(agent))

    steps, oldest, is_free = facts.steps, max(facts.largest_age), facts.order == "free"
    taken = f"{min(steps):,} steps each"
    if min(steps) < max(steps):
        taken = f"{min(steps):,} steps by {named(steps, min(steps))}, up to {max(steps):,} by the others"
    length = "at least " * is_free + show_seconds(facts.round_seconds)
    lines = [
        labelled("Agents", f"{'ran free, on a rank each' if is_free else 'never waited'}: {taken}"),
        labelled("", f"a round is {length}: T_o steps of the slowest agent, and a message on the slowest link"),
    ]
    if oldest:
        ages = f"{show_seconds(sum(facts.mean_age) / len(steps))} old on average, and at most {show_seconds(oldest)}"
        lines.append(labelled("", f"what they used was {ages}, at {named(facts.largest_age, oldest)}"))
    if record.clock == "real" and not is_free:
        lines.append(labelled("", "Events followed the simulated order. Agents run free only on a rank each."))
    return lines

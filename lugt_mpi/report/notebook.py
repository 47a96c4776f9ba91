"""Results as HTML for a notebook's cell."""

import base64
import html
import io
from collections import Counter
from collections.abc import Mapping, Sequence

lazy from matplotlib.figure import Figure

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.units import counted
from lugt_mpi.results.facts import Facts
from lugt_mpi.results.record import Record
lazy from lugt_mpi.report.convergence import plot_convergence

MOST_ROWS = 60  # as pandas shows
SWEEP_COLUMNS = (
    *("status", "step", "rounds_to_tol", "bytes_to_tol", "rounds_used"),
    *("stationarity", "objective_gap", "test_accuracy", "reason"),
)
FINAL = {
    "objective": "f(x̄)",
    "objective_gap": "f(x̄) − f*",
    "stationarity": "‖∇f(x̄)‖²",
    "consensus_error": "Consensus error",
    "test_loss": "Held-out loss",
    "test_accuracy": "Held-out accuracy",
}


def run_html(record: Record, history: dict[str, Array]) -> str:
    facts, final = Facts.of(record), record.final or {}
    entries = {
        "Name": facts.name,
        "Status": f"{facts.ending} after {counted(record.rounds_to_tol or record.rounds, 'round')}",
        "Method": f"{facts.method}, T_o = {facts.local_steps}",
        "Step size": facts.step_size,
        **facts.parameters,
        "Problem": record.problem.name,
        "Network": f"{facts.graph}, {counted(facts.agents, 'agent')}",
        **{label: final.get(column) for column, label in FINAL.items()},
    }
    rows = "".join(
        _row([label], "th", _cell(_text(value), "td")) for label, value in entries.items() if value is not None
    )
    return _block(f"<table>{rows}</table>{_plot(record, history) if history else ''}")


def sweep_html(varied: Sequence[str], rows: Sequence[Mapping[str, object]]) -> str:
    columns = [*varied, *(name for name in SWEEP_COLUMNS if any(row.get(name) is not None for row in rows))]
    statuses = ", ".join(f"{count:,} {status}" for status, count in Counter(row["status"] for row in rows).items())
    cut = f" These are the first {MOST_ROWS}." * (len(rows) > MOST_ROWS)
    body = "".join(_row([row.get(name) for name in columns], "td") for row in rows[:MOST_ROWS])
    about = f"{counted(len(rows), 'run')}: {statuses}.{cut} table() has every row and column."
    return _block(
        f"<p>{html.escape(about)}</p><table><thead>{_row(columns, 'th')}</thead><tbody>{body}</tbody></table>"
    )


def _block(content: str) -> str:
    """The classes keep MathJax 2 and 3 from typesetting a name with dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{content}</div>'


def _row(values: Sequence[object], tag: str, more: str = "") -> str:
    return f"<tr>{''.join(_cell(value, tag) for value in values)}{more}</tr>"


def _cell(value: object, tag: str) -> str:
    side = "left" if isinstance(value, str) else "right"
    return f'<{tag} style="text-align:{side}">{"" if value is None else html.escape(_text(value))}</{tag}>'


def _text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)


def _plot(record: Record, history: dict[str, Array]) -> str:
    figure, image = Figure(figsize=(6, 3.6), layout="constrained"), io.BytesIO()
    plot_convergence(history, record, figure.add_subplot())
    figure.savefig(image, format="png", dpi=150)
    source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    return f'<img alt="The errors against rounds" style="width:540px;max-width:100%" src="{source}">'

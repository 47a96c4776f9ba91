"""Bring the notes of a checkpoint from an earlier format to today's."""

from collections.abc import Iterable

from lugt_mpi.results import Json


def migrated(notes: Json, arrays: Iterable[str]) -> Json:
    return _from_format_1(notes, arrays) if notes["format_version"] == 1 else notes


def as_in_format_1(config: Json) -> Json:
    """With the options that keep it as it was, when a Dirichlet split left agents empty and batches had no budget."""
    split = {"least_rows": 0} if config["partition"].startswith("dirichlet") else {}
    return config | split | ({"epochs": "unlimited"} if config["batch_size"] and config["rounds"] is None else {})


def _from_format_1(old: Json, arrays: Iterable[str]) -> Json:
    """A search that was under way begins again. The tolerance was another, so what had met it counts no longer."""
    notes = {name: old[name] for name in ("config", "fingerprint", "launch", "launches")}
    notes["config"] = as_in_format_1(old["config"])
    if old["step"] is None:
        return notes
    notes |= {
        "preconditioned": False,
        "parameters": {"step": old["step"]},
        "tuning": old["tuning"],
        "jit_used": old["compiler_used"],
    }
    if position := old["position"]:
        rows = dict.fromkeys(arrays, "agents")
        referee = old["referee"] or {}
        notes["engine"] = {
            "position": position | {"marks": [[*mark[:-1], 0, mark[-1]] for mark in position["marks"]]},
            "counts": [*old["counts"], 0],  # it counted no passes but those of its gradients
            "compiled_from": position["compiled_from"],
            "rows": rows,
        }
        notes["attempt"] = {
            "trend": {name: referee[name] for name in ("latest_round", "error") if name in referee},
            **{name: old[name] for name in ("bound", "history_rows", "final", "totals")},
        }
    return notes

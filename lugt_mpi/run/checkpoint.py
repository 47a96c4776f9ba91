"""Checkpoints: one atomic .npz file with no pickle in it, laid out by agent so that any number of ranks can resume.

Rank 0 streams the ranks' rows to and from the file, so the hosts need no shared file system.
"""

from collections.abc import Mapping
from pathlib import Path
lazy from zipfile import BadZipFile, ZipFile

import numpy as np
lazy import msgspec

from lugt_mpi.base.arrays import Array, block_bounds
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.files import reading
from lugt_mpi.engine.asynchronous.agents import ON_ARCS
from lugt_mpi.engine.system import System
from lugt_mpi.results import CHECKPOINT
from lugt_mpi.run.notes import CHECKPOINT_FORMAT, Axis, Notes
lazy from lugt_mpi.base import npz
lazy from lugt_mpi.results.formats import to_json, versioned
lazy from lugt_mpi.run.migration import migrated

NOTES = "checkpoint.json"


def rows_of(system: System, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Axis]:
    """An array runs over the agents, or the arcs, if it has a row for each on every rank. Else all ranks have it."""
    lengths = [shape[0] if shape else -1 for shape in shapes.values()]

    def classify(ranks: list[tuple[int, int | None, list[int]]]) -> list[Axis]:
        agents, arcs, each = zip(*ranks, strict=True)
        return [
            "agents" if rows == agents else "arcs" if rows == arcs else "shared" for rows in zip(*each, strict=True)
        ]

    found = system.group.combine((len(system.own), system.layers.own_arcs, lengths), classify)
    return {name: "arcs" if name.startswith(ON_ARCS) else axis for name, axis in zip(shapes, found, strict=True)}


def save(system: System, folder: Path, notes: Notes, arrays: Mapping[str, Array]) -> None:
    """`notes` are rank 0's, and say how each array is laid out."""
    group, rows = system.group, notes.engine.rows if notes.engine else {}
    if not group.is_root:
        for name in (name for name in arrays if rows[name] != "shared"):
            group.stream(arrays[name])
        return
    mixing = system.layers.mixing
    totals = {"agents": system.agents, "arcs": len(mixing.matrix.on_arcs) if mixing and mixing.matrix else 0}
    with npz.new_archive(folder / CHECKPOINT) as archive:
        archive.writestr(NOTES, to_json(notes))
        for name, array in arrays.items():
            if rows[name] == "shared":
                npz.write_rows(archive, name, array.shape, [array], array.dtype)
            else:
                npz.write_rows(archive, name, (totals[rows[name]], *array.shape[1:]), group.stream(array), array.dtype)


def read_notes(folder: Path) -> Notes:
    path = folder / CHECKPOINT
    with reading(path, "a checkpoint", BadZipFile, KeyError, msgspec.ValidationError), ZipFile(path) as archive:
        if damaged := archive.testzip():
            raise InputError(f"{path} is damaged (in {damaged}): restore it, or start again with --overwrite")
        arrays = [name.removesuffix(".npy") for name in archive.namelist() if name != NOTES]
        return msgspec.convert(migrated(versioned(archive.read(NOTES), path, CHECKPOINT_FORMAT), arrays), Notes)


def read_arrays(system: System, folder: Path, rows: Mapping[str, Axis]) -> dict[str, Array]:
    group = system.group
    if not group.is_root:
        return {name: group.broadcast(None) if rows[name] == "shared" else group.scatter(None) for name in rows}
    bounds, mixing = block_bounds(system.agents, group.size), system.layers.mixing
    arc_bounds = mixing.matrix.arcs.receivers.searchsorted(bounds) if mixing and mixing.matrix else bounds
    counts = {"agents": np.diff(bounds).tolist(), "arcs": np.diff(arc_bounds).tolist()}

    def read(name: str) -> Array:
        if rows[name] == "shared":
            whole: Array = group.broadcast(np.lib.format.read_array(archive.open(f"{name}.npy")))
            return whole
        return group.scatter(npz.read_rows(archive, name, counts[rows[name]]))

    with ZipFile(folder / CHECKPOINT) as archive:
        return {name: read(name) for name in rows}

"""model.pt: a trained module's `state_dict`, as `torch.save` writes it."""

from pathlib import Path
from zipfile import ZipFile
lazy from io import BytesIO

lazy import torch

from lugt_mpi.base.files import atomic

SIGNATURE = b"lugt-mpi"  # the archive's comment, which PyTorch ignores


def write_weights(path: Path, state: dict[str, object]) -> None:
    with atomic(path) as file:
        torch.save(state, file)
        with ZipFile(file, "a") as archive:
            archive.comment = SIGNATURE


def read_weights(saved: bytes) -> dict[str, object]:
    state: dict[str, object] = torch.load(BytesIO(saved), weights_only=True)
    return state

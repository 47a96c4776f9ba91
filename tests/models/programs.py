"""Models and data that tests load in this process and under mpirun. As a script, it trains with PyTorch's own DDP."""

import os
import sys

import numpy as np
import torch
from torch import nn
from torch.utils.data import TensorDataset

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.standard_normal((90, 4, 4))
LABELS = (IMAGES.reshape(90, 16) @ RANDOM.standard_normal((16, 3))).argmax(axis=1)
SGD = {"lr": 0.05, "momentum": 0.9}
STEPS, BATCH = 25, 8


def plain():
    return nn.Sequential(nn.Conv2d(1, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 3))


def awkward():
    """With a frozen layer, batch normalization, dropout, a lazy layer and a parameter that is never used."""
    module = nn.Sequential(
        nn.Conv2d(1, 4, 2).requires_grad_(False),
        nn.Conv2d(4, 4, 2),
        nn.BatchNorm2d(4),
        nn.Tanh(),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.LazyLinear(3),
    )
    module.unused = nn.Parameter(torch.ones(2))
    return module


def dataset():
    return TensorDataset(torch.tensor(IMAGES[:, None], dtype=torch.float32), torch.tensor(LABELS))


def flat(module):
    return torch.cat([each.detach().ravel() for each in module.parameters() if each.requires_grad]).numpy()


def train(module, batches, optimizer, after_each=lambda: None):
    for rows in batches:
        inputs, targets = dataset()[rows]
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(inputs), targets).backward()
        optimizer.step()
        after_each()
    return flat(module)


if __name__ == "__main__":
    from mpi4py import MPI

    rank, ranks, folder = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size, sys.argv[1]
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=ranks)
    torch.manual_seed(0)
    module = nn.parallel.DistributedDataParallel(plain())
    trained = train(module, np.load(f"{folder}/batches.npy")[:, rank], torch.optim.SGD(module.parameters(), **SGD))
    np.save(f"{folder}/trained{rank}.npy", trained)
    torch.distributed.barrier()
    MPI.Finalize()
    os._exit(0)  # gloo's threads outlive their group, and abort if they free a tensor while Python shuts down

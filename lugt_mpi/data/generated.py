"""The data of the paper's experiment."""

from collections.abc import Iterator

import numpy as np

from lugt_mpi.base.arrays import Stream, random_stream
from lugt_mpi.data.rows import Rows

NOISE = 0.01
TERCILES = (-0.43, 0.43)  # of the standard normal distribution


def generate(agents: range, samples: int, dim: int, seed: int, problem: str) -> Iterator[Rows]:
    """b_i = A_i (x* + v_i) + noise, with v_i ~ N(0, (0.1 i)² I) for i = 1 … n; classes are cut from b_i."""
    truth = random_stream(seed, Stream.TRUTH).standard_normal(dim)
    for agent in agents:
        random = random_stream(seed, Stream.DATA, agent)
        own_truth = truth + 0.1 * (agent + 1) * random.standard_normal(dim)
        features = random.standard_normal((samples, dim))
        targets = features @ own_truth + NOISE * random.standard_normal(samples)
        if problem != "least-squares":
            cuts = (0.0,) if problem == "logistic" else TERCILES
            targets = np.digitize(targets / np.linalg.norm(own_truth), cuts).astype(float)
        yield Rows(features, targets, "the generated data")

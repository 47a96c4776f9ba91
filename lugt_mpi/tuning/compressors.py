"""The constants with which a method converges under a compressor, or the reason why it cannot."""

import math
from collections.abc import Sequence

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.engine.compression import Compression
from lugt_mpi.graphs.mixing import Mixing
from lugt_mpi.methods import AnyMethod, Needs
from lugt_mpi.methods.newton import Newton
from lugt_mpi.network.codecs import Codec, Float16, Float32, Quantize, RandomK, Sign, TopK
from lugt_mpi.problems.facts import ProblemFacts

PROBED_NUMBERS = 20_000
FINE_ERROR = 0.08  # ‖Q(v) − v‖²/‖v‖² up to which no rounds are lost; quantize:3 has up to 0.07
MOST_GOSSIP_ERROR = 0.2  # the size of an average's error beside its input's, if it takes several exchanges
DIRECTED_SHARE = 1 / 3  # of the consensus step: where W turns disagreement round, a lag makes it grow


def compression_for(
    given: str, consensus_step: float | None, name: str, method: type[AnyMethod], mixing: Mixing, problem: ProblemFacts
) -> Compression:
    """A `consensus_step` that the user has chosen is never refused."""
    codec, dim = _codec(given, method.primal_dual), problem.dim
    error, unbiased = _error(codec, dim), _is_unbiased(codec)
    copy_step = 1 / (1 + error) if unbiased and error > FINE_ERROR else 1.0
    if consensus_step:
        return Compression(codec, consensus_step, copy_step)

    # The entries of a Hessian span many orders of magnitude, and each new one brings new errors.
    needs_floats = issubclass(method, Newton) and problem.name != "least-squares"
    gain = _gain(mixing)
    if needs_floats and not isinstance(codec, Float16 | Float32):
        raise UnsuitedError(
            f"{name} cannot converge with {given}, which hides the Hessian's small entries: use --compress float32"
        )
    if math.sqrt(error) * gain > MOST_GOSSIP_ERROR:
        finer = [*(f"quantize:{bits}" for bits in (6, 8, 12, 16) if not needs_floats), "float32"]
        enough = [each for each in finer if math.sqrt(_error(_codec(each), dim)) * gain <= MOST_GOSSIP_ERROR / 5]
        cures = [*(f"--compress {each}" for each in enough[:1]), "--gossip single"]
        raise UnsuitedError(
            f"{name} cannot converge with {given}, because this gossip magnifies its error: use {', or '.join(cures)}"
        )
    drops_entries = isinstance(codec, TopK | RandomK)
    if error <= FINE_ERROR and not (drops_entries and method.second_order):
        return Compression(codec)
    if method.second_order or method.needs in (Needs.EDGES, Needs.AVERAGE):
        raise UnsuitedError(
            f"{name} cannot converge with {given}, which lets only a part of each message count: "
            "use --compress quantize:4, or --method lu-gt"
        )
    if method.primal_dual and isinstance(codec, Sign | TopK):
        instead = f"random-k:{codec.count}" if isinstance(codec, TopK) else "quantize:2"
        raise UnsuitedError(
            f"{name} cannot converge with {given}, because it sums up the lag of a biased compressor: "
            f"use --compress quantize:4 or {instead}, or --method lu-gt"
        )
    share = copy_step**2 if unbiased else (1 - error) / 2
    return Compression(codec, share * (DIRECTED_SHARE if mixing.spectrum.lowest is None else 1), copy_step)


def _gain(mixing: Mixing) -> float:
    """By how much gossip of several exchanges magnifies small random errors in them; 0 for a single exchange."""
    gossip, random = mixing.phases[0], random_stream(0, Stream.PROBE)
    if len(gossip.stages) < 2:
        return 0.0
    matrices, size = [layer[0].matrix() for layer in mixing.layers], 1e-7
    row_sums = [round(layer[0].row_sums[0]) for layer in mixing.layers]
    vectors = random.standard_normal((matrices[0].shape[0], 8))

    def with_errors(layer: int, given: Sequence[Array]) -> list[Array]:
        errors = size * given[0].std() * random.standard_normal(vectors.shape)
        return [matrices[layer] @ (given[0] + errors) - row_sums[layer] * errors]

    (exact,), (rough,) = (
        gossip.apply(exchange, [vectors]) for exchange in (lambda at, given: [matrices[at] @ given[0]], with_errors)
    )
    return float((rough - exact).std() / size)


def _codec(given: str, unbiased: bool = False) -> Codec:
    kind, _, size = given.partition(":")
    if kind in ("quantize", "stochastic"):
        return Quantize(int(size), stochastic=kind == "stochastic")
    if size:
        return TopK(int(size)) if kind == "top-k" else RandomK(int(size), unbiased)
    return Sign() if kind == "sign" else Float16() if kind == "float16" else Float32()


def _is_unbiased(codec: Codec) -> bool:
    return (isinstance(codec, Quantize) and codec.stochastic) or (isinstance(codec, RandomK) and codec.unbiased)


def _error(codec: Codec, dim: int) -> float:
    """The mean of ‖Q(v) − v‖²/‖v‖² for Gaussian v."""
    if isinstance(codec, RandomK):
        kept = min(1, codec.count / dim)
        return 1 / kept - 1 if codec.unbiased else 1 - kept
    random = random_stream(0, Stream.PROBE)
    vectors = random.standard_normal((max(1, PROBED_NUMBERS // dim), 1, dim))

    def dice(shared: bool) -> Array:
        return random.random(vectors.shape)

    errors = codec.decode(codec.encode(vectors, dice), dim, dice) - vectors
    return float(np.square(errors).sum() / np.square(vectors).sum())

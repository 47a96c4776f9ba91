"""Compression for any method: a wrapper around each exchange, which sends what has changed since the last."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, uniform_rows
from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.engine.calls import Memories, Progress
from lugt_mpi.engine.mixing import Mixer
from lugt_mpi.engine.system import System
from lugt_mpi.network.codecs import Codec, Dice


class Compression(NamedTuple):
    codec: Codec
    consensus_step: float = 1.0  # g
    copy_step: float = 1.0  # h

    @property
    def is_fine(self) -> bool:
        """Then a method takes the rounds that it takes without."""
        return self.consensus_step == 1


class Compressed:
    """Each vector of each exchange has a public copy c, which starts at 0, as does d = (W − I) c.

        q = Q(v − c),   which is all that is sent
        W v  becomes  v + g (d + (W − I) q)
        c⁺ = c + h q,   d⁺ = d + h (W − I) q

    The mean of v is kept exactly, and as v settles, q vanishes.
    """

    def __init__(self, compression: Compression, mixer: Mixer, system: System, progress: Progress, memories: Memories):
        self._compression, self._mixer, self._system = compression, mixer, system
        self._progress, self._memories = progress, memories

    def exchange(self, layer: int, vectors: Sequence[Array]) -> list[Array]:
        (codec, g, h), call = self._compression, self._progress.next_call("exchange")
        if g != 1 and self._system.layers.own_arcs is not None and layer == self._system.layers.arcs.layer:
            raise UnsuitedError(
                "mix.swap cannot work with a compressor that lets only a part of each message count: "
                "use --compress quantize:4"
            )
        memory = self._memories.of(f"compression{layer}-{self._progress.stage}{call}")
        rows = self._mixer.rows_of(layer, vectors)
        flat = [
            vector.reshape(*vector.shape[:2], -1) if vector.ndim > 1 else vector[:, None, None] for vector in vectors
        ]
        dice = [self._dice(rows, call, slot, v.shape[-1]) for slot, v in enumerate(flat)]
        messages = [codec.encode(v - memory.get(f"c{slot}", 0), dice[slot]) for slot, v in enumerate(flat)]

        mixed = []
        for slot, (v, heard) in enumerate(zip(flat, self._mixer.carry(layer, messages), strict=True)):
            decoded = codec.decode(heard, v.shape[-1], dice[slot]).astype(v.dtype, copy=False)
            q, own_share = decoded[: len(v)], self._mixer.row_sum(layer)
            pull = self._mixer.weigh(layer, slot, decoded)
            if own_share:
                pull -= q
            c, d = memory.get(f"c{slot}", 0), memory.get(f"d{slot}", 0)
            new_d = d + pull
            memory[f"c{slot}"], memory[f"d{slot}"] = (c + q, new_d) if h == 1 else (c + h * q, d + h * pull)
            mixed.append(((v if own_share else 0) + (new_d if g == 1 else g * new_d)).reshape(vectors[slot].shape))
        return mixed

    def _dice(self, rows: range, call: int, slot: int, width: int) -> Dice:
        key = self._progress.tally.iteration, call, slot

        @cache
        def dice(shared: bool) -> Array:
            return uniform_rows(self._system.seed, Stream.CODEC, key, range(1) if shared else rows, width)[
                :, np.newaxis
            ]

        return dice

"""Compression for any method: a wrapper around each exchange, which sends what has changed since the last."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from lugt_mpi.base.arrays import Array, Stream, uniform_rows
from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.engine.calls import Memories, Progress
from lugt_mpi.engine.mixing import Mixer
from lugt_mpi.engine.system import System
from lugt_mpi.network.codecs import Codec, Dice

# Sends each vector u over a layer, and gives Q(u) and W Q(u).
type CodedExchange = Callable[[int, Sequence[Array]], Iterable[tuple[Array, Array]]]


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

    The mean of v is kept exactly, and as v settles, q vanishes. The tracer calls this on symbols.
    """

    def __init__(
        self, compression: Compression, send: CodedExchange, system: System, progress: Progress, memories: Memories
    ) -> None:
        self._compression, self._send, self._layers = compression, send, system.layers
        self._progress, self._memories = progress, memories
        self._row_sum = cache(lambda layer: system.layers.each[layer].share.row_sum)

    def exchange(self, layer: int, vectors: Sequence[Array]) -> list[Array]:
        (_, g, h), call = self._compression, self._progress.next_call("exchange")
        if g != 1 and self._layers.own_arcs is not None and layer == self._layers.arcs.layer:
            raise UnsuitedError(
                "mix.swap cannot work with a compressor that lets only a part of each message count: "
                "use --compress quantize:4"
            )
        memory, averages = self._memories.of(f"compression{layer}-{self._progress.stage}{call}"), self._row_sum(layer)
        copies = [memory.get(f"c{slot}", 0) for slot in range(len(vectors))]
        sent = self._send(layer, [v - c for v, c in zip(vectors, copies, strict=True)])

        mixed = []
        for slot, (v, c, (q, weighed)) in enumerate(zip(vectors, copies, sent, strict=True)):
            d, pull = memory.get(f"d{slot}", 0), weighed - q if averages else weighed
            new_d = d + pull
            memory[f"c{slot}"], memory[f"d{slot}"] = (c + q, new_d) if h == 1 else (c + h * q, d + h * pull)
            mixed.append((v if averages else 0) + (new_d if g == 1 else g * new_d))
        return mixed


class CodedMixer:
    """Is a `CodedExchange` of arrays."""

    def __init__(self, codec: Codec, mixer: Mixer, seed: int, progress: Progress) -> None:
        self._codec, self._mixer, self._seed, self._progress = codec, mixer, seed, progress

    def __call__(self, layer: int, vectors: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
        rows, call = self._mixer.rows_of(layer, vectors), self._progress.next_call("codec")
        flat = [u.reshape(*u.shape[:2], -1) if u.ndim > 1 else u[:, None, None] for u in vectors]
        dice = [self._dice(rows, call, slot, u.shape[-1]) for slot, u in enumerate(flat)]
        heard = self._mixer.carry(layer, list(map(self._codec.encode, flat, dice, strict=True)))
        for slot, u in enumerate(vectors):
            decoded = self._codec.decode(heard[slot], flat[slot].shape[-1], dice[slot]).astype(u.dtype, copy=False)
            yield decoded[: len(u)].reshape(u.shape), self._mixer.weigh(layer, slot, decoded).reshape(u.shape)

    def _dice(self, rows: range, call: int, slot: int, width: int) -> Dice:
        key, drawn = (self._progress.tally.iteration, call, slot), dict[bool, Array]()

        def dice(shared: bool) -> Array:
            if shared not in drawn:
                drawn[shared] = uniform_rows(self._seed, Stream.CODEC, key, range(1) if shared else rows, width)
            return drawn[shared][:, None]

        return dice

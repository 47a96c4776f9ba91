"""Compressors: each turns the vectors on an array's last axis into the bytes that are sent, and those back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lugt_mpi.base.arrays import Array

BLOCK = 128  # entries that share a scale. Among more, the largest would leave the typical one too few levels

# Uniform numbers in the shape of the vectors: each sender's own, or if `shared` the ones that all agents know.
type Dice = Callable[[bool], Array]


class Codec(Protocol):
    def encode(self, vectors: Array, dice: Dice) -> Array: ...
    def decode(self, message: Array, width: int, dice: Dice) -> Array: ...


class Float32:
    def encode(self, vectors: Array, dice: Dice) -> Array:
        return _bytes(vectors, "<f4")

    def decode(self, message: Array, width: int, dice: Dice) -> Array:
        return _numbers(message, "<f4")


class Float16:
    """Relative to the largest entry: a difference that has become small would otherwise underflow."""

    def encode(self, vectors: Array, dice: Dice) -> Array:
        scale = _largest(vectors)
        return np.concatenate([_bytes(scale, "<f4"), _bytes(vectors / _divisor(scale), "<f2")], axis=-1)

    def decode(self, message: Array, width: int, dice: Dice) -> Array:
        vectors: Array = _numbers(message[..., :4], "<f4") * _numbers(message[..., 4:], "<f2")
        return vectors


@dataclass(frozen=True)
class Quantize:
    """Evenly spaced levels from −M to M. `stochastic` rounding is unbiased."""

    bits: int
    stochastic: bool = False

    def encode(self, vectors: Array, dice: Dice) -> Array:
        width, top = vectors.shape[-1], 2 ** (self.bits - 1) - 1
        scales = np.maximum.reduceat(np.abs(vectors), np.arange(0, width, BLOCK), axis=-1).astype(np.float32)
        levels = vectors * _spread(top / _divisor(scales).astype(float), width)
        levels += top + (dice(False) if self.stochastic else 0.5)
        codes = np.minimum(levels, 2 * top, out=levels).astype(np.uint8 if self.bits <= 8 else np.uint16)
        return np.concatenate([_bytes(scales, "<f4"), _pack(codes, self.bits)], axis=-1)

    def decode(self, message: Array, width: int, dice: Dice) -> Array:
        head, top = 4 * math.ceil(width / BLOCK), 2 ** (self.bits - 1) - 1
        vectors: Array = _unpack(message[..., head:], self.bits, width) - float(top)
        vectors *= _spread(_numbers(message[..., :head], "<f4").astype(float) / top, width)
        return vectors


class Sign:
    """Times the mean magnitude."""

    def encode(self, vectors: Array, dice: Dice) -> Array:
        scale = np.abs(vectors).mean(axis=-1, keepdims=True)
        return np.concatenate([_bytes(scale, "<f4"), _pack(vectors >= 0, 1)], axis=-1)

    def decode(self, message: Array, width: int, dice: Dice) -> Array:
        scale = _numbers(message[..., :4], "<f4")
        return np.where(_unpack(message[..., 4:], 1, width), scale, -scale)


@dataclass(frozen=True)
class TopK:
    """The entries of largest magnitude, and their places."""

    count: int

    def encode(self, vectors: Array, dice: Dice) -> Array:
        places = _lowest(-np.abs(vectors), self.count)
        values = _bytes(np.take_along_axis(vectors, places, axis=-1), "<f4")
        return np.concatenate([values, _pack(places, _bits_for(vectors.shape[-1]))], axis=-1)

    def decode(self, message: Array, width: int, dice: Dice) -> Array:
        count, vectors = min(self.count, width), np.zeros((*message.shape[:-1], width), np.float32)
        places = _unpack(message[..., 4 * count :], _bits_for(width), count).astype(np.intp)
        np.put_along_axis(vectors, places, _numbers(message[..., : 4 * count], "<f4"), axis=-1)
        return vectors


@dataclass(frozen=True)
class RandomK:
    """The places come from the seed, so they are not sent. Times m/k it is `unbiased`."""

    count: int
    unbiased: bool = False

    def encode(self, vectors: Array, dice: Dice) -> Array:
        return _bytes(vectors[..., _lowest(dice(True).ravel(), self.count)], "<f4")

    def decode(self, message: Array, width: int, dice: Dice) -> Array:
        places, vectors = _lowest(dice(True).ravel(), self.count), np.zeros((*message.shape[:-1], width))
        vectors[..., places] = _numbers(message, "<f4") * (width / len(places) if self.unbiased else 1)
        return vectors


def _lowest(keys: Array, count: int) -> Array:
    return np.argpartition(keys, min(count, keys.shape[-1]) - 1, axis=-1)[..., :count]


def _largest(vectors: Array) -> Array:
    largest: Array = np.abs(vectors).max(axis=-1, keepdims=True).astype(np.float32)
    return largest


def _divisor(scales: Array) -> Array:
    return np.where(scales > 0, scales, np.inf)


def _spread(of_blocks: Array, width: int) -> Array:
    return of_blocks if width <= BLOCK else np.repeat(of_blocks, BLOCK, axis=-1)[..., :width]


def _bytes(numbers: Array, dtype: str) -> Array:
    return np.ascontiguousarray(numbers, dtype).view(np.uint8)


def _numbers(message: Array, dtype: str) -> Array:
    return np.ascontiguousarray(message).view(dtype)


def _bits_for(places: int) -> int:
    return max(1, (places - 1).bit_length())


def _pack(codes: Array, bits: int) -> Array:
    """Whole numbers of so many bits each, with no gaps between them."""
    if bits == 4:  # the usual choice, for which this is many times quicker
        pairs = codes[..., ::2].astype(np.uint8)
        pairs[..., : codes.shape[-1] // 2] |= codes[..., 1::2].astype(np.uint8) << 4
        return pairs
    if bits == 8:
        return codes.astype(np.uint8)
    planes = [(codes >> place & 1).astype(np.uint8) for place in range(bits)] if bits > 1 else [codes]
    return np.packbits(np.concatenate(planes, axis=-1), axis=-1)


def _unpack(message: Array, bits: int, count: int) -> Array:
    if bits == 4:
        return np.stack([message & 15, message >> 4], axis=-1).reshape(*message.shape[:-1], -1)[..., :count]
    if bits == 8:
        return message
    planes = np.split(np.unpackbits(message, axis=-1, count=bits * count), bits, axis=-1)
    codes = np.zeros(planes[0].shape, np.min_scalar_type(2**bits - 1))
    for place, plane in enumerate(planes):
        codes |= plane.astype(codes.dtype) << place
    return codes

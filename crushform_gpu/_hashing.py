"""Random draws as hashes, so that no draw depends on what else runs. `kernels/hashing.py` gives the same bits."""

import zlib

import numpy as np
from numpy.typing import ArrayLike

from crushform_gpu._arrays import Array


def mix(key: ArrayLike, value: ArrayLike) -> Array:
    """A new uint32 key from a key and a whole number."""
    with np.errstate(over="ignore"):
        bits = np.asarray(key).astype(np.uint32) + (np.asarray(value).astype(np.uint32) + 1) * np.uint32(0x9E3779B9)
        bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
        bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
        return np.asarray(bits ^ (bits >> 16))


def scene_key(seed: int | Array, scene: ArrayLike) -> Array:
    return mix(mix(mix(0, seed >> 32), seed & 0xFFFFFFFF), scene)


def named(key: ArrayLike, purpose: str) -> Array:
    return mix(key, zlib.crc32(purpose.encode()))


def unit_interval(key: Array) -> Array:
    """Uniform in (0, 1)."""
    return (key + 0.5) / 2.0**32

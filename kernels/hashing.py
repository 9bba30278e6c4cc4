"""The device's half of `crushform_gpu._hashing`."""

from typing import Any

from crushform_gpu.kernels.internals import expression, hold, is_vector, ti
from crushform_gpu.kernels.launch import Float, Int

# What a vehicle's key is mixed with first, so that these draws are independent of each other.
AIM, NOISE, SHARDS, FALL, CHANCE = range(5)


def u32(constant: int) -> Any:
    return expression(constant, ti.u32)


def skipped(key: Any, count: Any) -> Any:
    """`mix(skipped(key, n), m)` is `mix(key, n + m)`."""
    return key + (count if is_vector(count) else ti.cast(count, ti.u32)) * u32(0x9E3779B9)


def mix(key: Any, value: Any) -> Any:
    """A new u32 key from a key and a whole number, or from a u32 vector of them."""
    bits = hold(skipped(key, value) + u32(0x9E3779B9))
    bits = hold((bits ^ (bits >> u32(16))) * u32(0x85EBCA6B))
    bits = hold((bits ^ (bits >> u32(13))) * u32(0xC2B2AE35))
    return hold(bits ^ (bits >> u32(16)))


def share(key: Any) -> Float:
    """Uniform in [0, 1), from a key's upper 24 bits."""
    return ti.cast(ti.cast((key >> u32(8)), ti.i32), ti.f32) * (1 / (1 << 24))


def draw(key: Any, number: Int) -> Float:
    return share(mix(key, number))


def key_of(bits: Int) -> Any:
    return ti.bit_cast(bits, ti.u32)

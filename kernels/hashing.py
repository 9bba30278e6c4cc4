"""The device's half of `crushform_gpu._hashing`."""

from typing import Any

from crushform_gpu.kernels.runtime import Float, Int, ti, traced

# What a vehicle's key is mixed with first, so that these draws are independent of each other.
AIM, NOISE, SHARDS, FALL = range(4)


@traced
def u32(constant: int) -> Any:
    return ti.lang.expr.Expr(constant, dtype=ti.u32)


@traced
def mix(key: Any, value: Any) -> Any:
    """A new u32 key from a key and a whole number, or from a u32 vector of them."""
    hold = ti.lang.impl.expr_init
    number = value if isinstance(value, ti.lang.expr.Expr) and value.is_tensor() else ti.cast(value, ti.u32)
    bits = hold(key + (number + u32(1)) * u32(0x9E3779B9))
    bits = hold((bits ^ (bits >> u32(16))) * u32(0x85EBCA6B))
    bits = hold((bits ^ (bits >> u32(13))) * u32(0xC2B2AE35))
    return hold(bits ^ (bits >> u32(16)))


@traced
def share(key: Any) -> Float:
    """Uniform in [0, 1), from a key's upper 24 bits."""
    return ti.cast(ti.cast((key >> u32(8)), ti.i32), ti.f32) * (1 / (1 << 24))


@traced
def draw(key: Any, number: Int) -> Float:
    return share(mix(key, number))


@traced
def key_of(bits: Int) -> Any:
    return ti.bit_cast(bits, ti.u32)

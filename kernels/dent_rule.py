"""The rule that moves nodes. It is the same for one node and for a tile of them.

`rest` is x, y, z, zone stiffness and zone cap; `moved` is x, y, z and scratch. A dent has the fields of a Shape.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crushform_gpu.kernels.algebra import greater, lesser
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.lanes import each_lane, size_of
from crushform_gpu.kernels.launch import Static, func
from crushform_gpu.kernels.views import Values

_UNDER_THE_CAP = 1 - 3e-7  # rounding must not leave a capped node past its cap
LEFT_SHARE = 0.015  # of its thickness, that metal keeps under a patch: a cell of none has no inside
WRINKLE_SHARE = 0.4  # of its push, that a crumple moves a node up or down at a `noise_amount` of 1
MOST_BUCKLE_CM = 40.0  # a car's hood has then folded double


@dataclass(frozen=True)
class Node:
    """What only some dents need of a node. Each is traced where it is called, so the others do not pay for it."""

    noise: Callable[[], Any]  # from 0 to 1
    buckle: Callable[[], list[Any]]  # y and z


def _above_zero(a: Any) -> Any:
    return greater(a, 0.0)


def _falloff(squared: Any) -> Any:
    """1 at the middle, smoothly 0 from a squared relative distance of 1 on: (1 - q)^2 (1 + q / 2)."""
    left = hold(_above_zero(1 - squared))
    return hold(left * left * (1.5 - 0.5 * left))


def _along(offset: list[Any], axis: Any, count: int = 3) -> Any:
    return hold(sum((offset[n] * axis[n] for n in range(1, count)), offset[0] * axis[0]))


def locate(dent: Values, rest: list[Any], moved: list[Any], is_patch: bool) -> Any:
    """Where nodes stand to the dent. Only those whose `nearness` is under 1 move."""
    offset = [hold(rest[n] * dent.scale[n] + moved[n] - dent.centre[n]) for n in range(3)]
    along = _along(offset, dent.direction)
    inside = hold(_above_zero(along) * dent.per_fold)
    outside = hold(_above_zero((0 - dent.shelter) - along) * dent.per_radius)
    if not is_patch:
        axial = hold(inside + outside)  # one of them is 0
        lateral = _along(offset, offset) - along * along
        distance = hold(lateral * (dent.per_lateral * dent.per_lateral) + axial * axial)
        return Values(offset=offset, along=along, distance=distance, nearness=distance)
    sideways, upright = _along(offset, dent.sideways, 2), _along(offset, dent.upright)
    past = [hold(_above_zero(greater(a, 0 - a) - dent.half_patch[n])) for n, a in enumerate((sideways, upright))]
    off_face = hold(outside * outside + _along(past, past, 2) * (dent.per_lateral * dent.per_lateral))
    distance = hold(off_face + inside * inside)
    nearness = ti.select(along * (1 - LEFT_SHARE) < rest[3] * dent.depth, off_face, distance)
    return Values(
        along=along, inside=inside, sideways=sideways, upright=upright, off_face=off_face, distance=distance,
        nearness=nearness,
    )  # fmt: skip


def nearness_at_rest(dent: Values, rest: list[Any], is_patch: bool) -> Any:
    """At most the `nearness` of undented nodes. Its root changes by no more than `per_radius` or `per_lateral` a cm."""
    place = locate(dent, rest, [0.0] * 3, is_patch)
    if not is_patch:
        return place.nearness
    inside = hold(_above_zero(place.along - dent.deepest) * dent.per_fold)
    return place.off_face + inside * inside


def _crumple(dent: Values, place: Values, fold: Any, rise: Any, node: Node) -> list[Any]:
    """A patch that gathers the metal behind it as a real body does: its push, its fold, and its buckle in y and z."""
    beyond = _above_zero(size_of(place.sideways - dent.peak) - dent.half_peak)
    spread, behind = hold(1 + beyond * dent.tapering), hold(1 + place.inside)
    taper = hold(1 / (spread * spread))
    # Nodes outside the skin carry its slope on, so that the skin between them moves by the whole depth.
    gain = lesser(1 + _above_zero(0 - place.along) * (2 * dent.per_fold), dent.gain)
    fold, noise, (outwards, upwards) = hold(fold * taper), hold(node.noise() - 0.5), node.buckle()
    # A hood is one sheet, so it rises more evenly than the metal under it is crushed.
    buckle = hold(lesser(_above_zero(1 - place.distance) * 2, 1.0) * dent.buckle * (0.5 + 0.5 / spread))
    lift = lesser(buckle * upwards, _above_zero(upwards * MOST_BUCKLE_CM - rise))
    wrinkle = hold(fold * noise * (2 * WRINKLE_SHARE * dent.noise_amount))
    return [fold * gain / (behind * behind), fold, buckle * outwards * (1 + noise), lift + wrinkle]


@func
def _press_or_crumple(dent: Values, place: Values, depth: Any, whole: Any, rise: Any, node: Static) -> Any:
    push = lesser(_above_zero(depth - place.along * (1 - LEFT_SHARE)), depth * dent.gain) * _falloff(place.off_face)
    fold, outwards, upwards = whole, each_lane(0.0), each_lane(0.0)
    if dent.crumples != 0:
        push, fold, outwards, upwards = _crumple(dent, place, whole, rise, node)
    return push, fold, outwards, upwards


def displace(dent: Values, place: Values, rest: list[Any], moved: list[Any], node: Node, is_patch: bool) -> list[Any]:
    """The new `moved`, before any cap."""
    depth, weight = hold(rest[3] * dent.depth), _falloff(place.distance)
    fold = hold(depth * weight)
    if is_patch:
        push, fold, outwards, upwards = _press_or_crumple(dent, place, depth, fold, moved[2], node)
        swell = hold(fold * place.inside)
        widen, lift = hold(swell * place.sideways * dent.swelling[0]), hold(swell * place.upright * dent.swelling[1])
        bulge = [widen * dent.sideways[n] + lift * dent.upright[n] for n in range(2)] + [lift * dent.upright[2]]
        bulge[1:] = bulge[1] + outwards, bulge[2] + upwards
    else:
        swell = hold(fold * dent.swelling[0])
        push = fold * (1 - dent.noise_amount * node.noise()) - swell * place.along
        bulge = [offset * swell for offset in place.offset]
    # The sag, like the rest of the bulge, stays square to the hit, so it never deepens the dent.
    sag = hold(fold * place.distance * dent.sagging)
    push, bulge[2] = hold(push + sag * dent.direction[2]), bulge[2] - sag
    new = [hold(moved[n] + bulge[n] + push * dent.direction[n] + fold * dent.drag[n]) for n in range(3)]
    return [*new, hold(lesser(moved[3] + weight * weight * dent.wear, 1.0))]


def squared_size(moved: list[Any]) -> Any:
    return _along(moved, moved)


def capped(dent: Values, rest: list[Any], moved: list[Any]) -> list[Any]:
    """Held so high that the body between the nodes stays out of the road, and then within the caps."""
    floor = lesser(rest[2] * dent.floor[1] + dent.floor[2], dent.floor[0])
    moved = [*moved[:2], hold(greater(moved[2], floor)), moved[3]]
    cap, size = hold(lesser(rest[4], dent.cap)), hold(ti.sqrt(squared_size(moved) + 1e-20))
    kept = hold(ti.select(size > cap, cap * _UNDER_THE_CAP / size, 1.0))
    return [*(hold(moved[n] * kept) for n in range(3)), moved[3]]

"""Corners give way. A box's corner would stop a vehicle dead that overlaps it by a centimetre; a real one is a wedge.

So the narrower the overlap, the more a contact's normal is turned aside, towards the way in which the two would miss.
"""

import math

from crushform_gpu.kernels.algebra import cross2, dot, heading_of, left_of, length, turned, unturned, vector
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Row, Vector, func

_FULL_OVERLAP_M = 0.4  # from here on they meet as boxes
_FULL_SPEED = 5.0  # [m/s] slower corners hold sooner, in proportion


def _wedge(share: Float) -> Float:
    """[radians] against their motion, at this share of the full overlap.

    At 62 degrees the usual friction holds the corners together, so the impulse is whole before the faces are square.
    """
    return (share * (50 + 12 * share) + 150 * ti.max(share - 1, 0.0)) * (math.pi / 180)


def _relative(contact: Row) -> Vector:
    return left_of(contact.normal) * contact.slide - contact.normal * contact.approach


@func
def _turn_normal(contact: Row, normal: Vector) -> None:
    relative, turn = _relative(contact), unturned(normal, contact.normal)
    contact.push_a, contact.push_b = turned(contact.push_a, turn), turned(contact.push_b, turn)
    contact.approach, contact.slide, contact.slip = (
        -dot(relative, normal),
        cross2(normal, relative),
        cross2(normal, relative),
    )
    contact.normal, contact.half_span, contact.touching, contact.corner = normal, 0.0, 0.0, 0
    contact.bounce = 1.0
    surface = unturned(contact.escape, normal)
    contact.surface = vector(surface[0], ti.select(surface[1] == 0, 1e-20, surface[1]))


@func
def give_way(contact: Row) -> None:
    relative = _relative(contact)
    speed = length(relative)
    full = _FULL_OVERLAP_M * ti.min(speed / _FULL_SPEED, 1.0)
    if contact.approach > 0 and contact.overlap < 1.2 * full:  # a face may lean away, by a little over a right angle
        wedge = heading_of(_wedge(ti.max(contact.overlap, 0.0) / full))
        if dot(contact.normal, contact.escape) < wedge[0]:
            _turn_normal(contact, contact.escape * wedge[0] - relative * (wedge[1] / speed))


@func
def keep_giving_way(contact: Row, normal: Vector) -> None:
    """A pair that has glanced slides on along that wedge, and does not catch on the faces that its corners are past."""
    if -dot(_relative(contact), normal) < contact.approach or contact.approach <= 0:
        _turn_normal(contact, normal)

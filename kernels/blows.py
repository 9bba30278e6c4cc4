"""Summing a pair's contacts into a blow."""

from crushform_gpu.kernels.algebra import greatest, left_of, length, level, vector
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Row, Vector, func
from crushform_gpu.kernels.state import Impact, State
from crushform_gpu.kernels.views import copy_fields


def inverse_masses(s: State, pair: Row) -> Vector:
    return vector(s.bodies[pair.a].inverse_mass, s.bodies[pair.b].inverse_mass)


def delta_vs(s: State, blow: Row) -> Vector:
    """[m/s] along the normal, of a and of b."""
    return (blow.total - blow.passed_on) * inverse_masses(s, blow)


@func
def begin_blow(s: State, blow: Row, contact: Row) -> None:
    copy_fields(Impact, contact, blow)
    blow.impulse, blow.total, blow.force, blow.passed_on, blow.limit = 0.0, 0.0, 0.0, 0.0, 0.0
    blow.speeds = vector(length(level(contact.motion_a)), length(level(contact.motion_b)))


@func
def add_impulse(s: State, blow: Row, contact: Row, impulse: Float, lately: Vector) -> None:
    """All of the contact's, or a part.

    A squeezed body passes on most of what it gets. It takes the speed that it really gains; and of the rest, which
    crushes it, only enough to bring this and what it has taken `lately` [m/s] up to what the closing speed allows.
    Nor does rattling between the two count for more than their speeds allow.
    """
    blow.limit, taken = ti.max(blow.limit, contact.limit, greatest(contact.gained)), delta_vs(s, blow)
    room = ti.max(ti.min(ti.max(contact.squeeze - lately - taken, contact.gained), blow.limit - taken), 0.0)
    blow.passed_on += ti.max(impulse - room / ti.max(inverse_masses(s, contact), 1e-6), 0.0)
    blow.total += impulse
    blow.force += (contact.normal + left_of(contact.normal) * (contact.pushes[2] / contact.impulse)) * impulse
    if impulse > blow.impulse:
        copy_fields(Impact, contact, blow)
        blow.impulse = impulse

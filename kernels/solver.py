"""Contact impulses. A thread solves each island in the order of its pairs, so no result depends on the threads."""

from crushform_gpu.kernels.algebra import clamp, cross2, dot, left_of, length, level, stacked, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.state import Mode, State, unless_stalled

_MOST_ITERATIONS = 32
_SOLVED = 1e-4  # [m/s] iterating stops once no contact changes a speed by more
_IMPACT_SPEED = 0.25  # [m/s] a slower approach is leaning, and does not bounce
_MOST_UNCHECKED_M = 0.2  # how far an impulse may carry a body before the next step looks at what is in its way
_ALLOWED_OVERLAP_M, _MOST_PUSH_M = 0.005, 0.2


def _lever(arm: Vector, direction: Vector) -> Vector:
    return stacked(direction, cross2(arm, direction))


@func
def _relax(s: State, contact: Row, friction: Float, restitution: Float) -> Vector:
    """One contact's turn: friction, then both its points at once. A restitution from 0 up only scales its impulse.

    Returns the change of speed that it made; and the work of its impulse on the speeds before any contact, and now.
    """
    a, b, normal = s.movers[contact.mover_a], s.movers[contact.mover_b], contact.normal
    along, give_a, give_b = left_of(normal), a.inverse_mass, b.inverse_mass
    normal_a, normal_b = _lever(contact.arm_a, normal), _lever(contact.arm_b, normal)
    along_a, along_b = _lever(contact.arm_a, along), _lever(contact.arm_b, along)
    offset = vector(0.0, 0.0, contact.half_span)
    first_a, first_b, second_a, second_b = normal_a + offset, normal_b + offset, normal_a - offset, normal_b - offset
    motion_a, motion_b = a.velocity + a.delta_v, b.velocity + b.delta_v
    before = contact.pushes
    pushes = before * (1 + restitution)
    own_first = dot(first_a * first_a, give_a) + dot(first_b * first_b, give_b)
    if restitution < 0:
        limit = friction * (before[0] + before[1])
        slip = dot(motion_b, along_b) - dot(motion_a, along_a)
        grip = clamp(
            before[2] - slip / (dot(along_a * along_a, give_a) + dot(along_b * along_b, give_b)), -limit, limit
        )
        moved_a = motion_a - along_a * give_a * (grip - before[2])
        moved_b = motion_b + along_b * give_b * (grip - before[2])
        own_second = dot(second_a * second_a, give_a) + dot(second_b * second_b, give_b)
        shared = dot(first_a * second_a, give_a) + dot(first_b * second_b, give_b)
        # The speeds at the two points, were there no impulse at either.
        first = dot(moved_b, first_b) - dot(moved_a, first_a) - own_first * before[0] - shared * before[1]
        second = dot(moved_b, second_b) - dot(moved_a, second_a) - shared * before[0] - own_second * before[1]
        both, determinant = vector(-1.0, -1.0), own_first * own_second - shared * shared
        if determinant > 1e-4 * own_first * own_second:
            both = vector(shared * second - own_second * first, shared * first - own_first * second) / determinant
        if ti.min(both[0], both[1]) < 0:
            alone = ti.max(vector(-first / own_first, -second / own_second), 0.0)
            is_first = alone[0] * first <= alone[1] * second  # the one that takes more energy out
            both = ti.select(is_first, vector(alone[0], 0.0), vector(0.0, alone[1]))
        pushes = vector(both[0], both[1], grip)
    added = pushes - before
    on_a = first_a * pushes[0] + second_a * pushes[1] + along_a * pushes[2]
    on_b = first_b * pushes[0] + second_b * pushes[1] + along_b * pushes[2]
    work_before = dot(on_b, b.velocity) - dot(on_a, a.velocity)
    a.delta_v, b.delta_v, contact.pushes = (
        a.delta_v - (first_a * added[0] + second_a * added[1] + along_a * added[2]) * give_a,
        b.delta_v + (first_b * added[0] + second_b * added[1] + along_b * added[2]) * give_b,
        pushes,
    )
    return vector(length(added) * own_first, work_before, dot(on_b, motion_b) - dot(on_a, motion_a))


@func
def _push_apart(s: State, contact: Row) -> None:
    """Move awake vehicles out of an overlap. It gives them no speed, so it adds no energy and makes no hit."""
    a, b, normal = s.bodies[contact.a], s.bodies[contact.b], contact.normal
    give_a = ti.select(a.mode == Mode.AWAKE.value, a.inverse_mass, 0.0)
    give_b = ti.select(b.mode == Mode.AWAKE.value, b.inverse_mass, 0.0)
    path_a, path_b = ti.select(give_a > 0, level(a.path), 0.0), ti.select(give_b > 0, level(b.path), 0.0)
    wanted = ti.min(-(contact.gap + _ALLOWED_OVERLAP_M) / 2, _MOST_PUSH_M) - dot(path_b - path_a, normal)
    if wanted > 0:
        if give_a > 0:
            a.path = stacked(path_a - normal * (wanted * give_a / (give_a + give_b)), 0.0)
        if give_b > 0:
            b.path = stacked(path_b + normal * (wanted * give_b / (give_a + give_b)), 0.0)


@Kernel
def solve_islands(c: Constants, s: State, moves_bodies: Int) -> None:
    """Fill in each contact's impulse; and, unless they are only asked about, each body's `delta_v`."""
    for island in range(threads(unless_stalled(s, s.counts.groups), 32)):
        first = s.groups[island].first
        last = first + s.groups[island].count
        definition = c.definitions[s.bodies[s.contacts[s.members[first].item].a].definition]
        struck_at, deepest, shock = 2.0, 0.0, 0.0
        for n in range(first, last):
            contact = s.contacts[s.members[n].item]
            deepest, shock = ti.min(deepest, contact.gap), ti.max(shock, contact.approach)
            if contact.approach > _IMPACT_SPEED:
                struck_at = ti.min(struck_at, contact.time)
            contact.pushes = 0.0

        # Sweeps that stop every contact closing; one that measures; and one that adds the bounce to all at once.
        restitution, sweeps, is_measured = -1.0, 0, False
        while True:
            summed = vector(0.0, 0.0, 0.0)
            for n in range(first, last):
                summed += _relax(s, s.contacts[s.members[n].item], definition.contact_friction, restitution)
            sweeps += 1
            if restitution < 0:
                if summed[0] < _SOLVED or sweeps == _MOST_ITERATIONS:
                    restitution = 0.0
                    if struck_at > 1:
                        break
            elif is_measured:
                break
            else:
                # Scaled by s, impulses change the energy by s * before + s^2 * (now - before) / 2. That must be < 0.
                lossless = -2 * summed[1] / ti.max(summed[2] - summed[1], 1e-9) - 1
                restitution, is_measured = clamp(lossless, 0.0, definition.restitution), True

        fastest = 0.0
        for n in range(first, last):
            contact = s.contacts[s.members[n].item]
            a, b = s.movers[contact.mover_a], s.movers[contact.mover_b]
            fastest = ti.max(fastest, length(level(a.delta_v)), length(level(b.delta_v)))
            relative = a.velocity + a.delta_v - b.velocity - b.delta_v
            closing = dot(level(relative), contact.normal)
            if contact.half_span == 0:  # a face that met with one end swings its other end in
                closing += ti.abs(relative[2]) * contact.patch_width / 2
            contact.impulse, contact.closing, contact.shock = contact.pushes[0] + contact.pushes[1], closing, shock
        if moves_bodies:
            lead = ti.select(struck_at > 1, 0.0, struck_at * c.step_seconds)
            lag = ti.max(c.step_seconds - lead - _MOST_UNCHECKED_M / (fastest + 1e-6), 0.0)
            for n in range(first, last):
                contact = s.contacts[s.members[n].item]
                for party in range(2):
                    if ti.select(party, contact.yields_b, contact.yields_a):
                        body = s.bodies[ti.select(party, contact.b, contact.a)]
                        delta_v = s.movers[ti.select(party, contact.mover_b, contact.mover_a)].delta_v
                        body.delta_v, body.lead, body.lag = delta_v, lead, lag
            if deepest < -_ALLOWED_OVERLAP_M:
                for _ in range(4):
                    for n in range(first, last):
                        _push_apart(s, s.contacts[s.members[n].item])

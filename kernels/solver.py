"""Contact impulses. A thread solves each island in the order given, so the result never depends on the threads."""

from crushform_gpu.kernels.algebra import at, clamp, cross2, dot, left_of, length, read, vector, write
from crushform_gpu.kernels.contacts import Contact, ContactCode
from crushform_gpu.kernels.rows import Body, BodyCode, Definition, Mode
from crushform_gpu.kernels.runtime import Float, Floats2, Int, Ints1, Ints2, Kernel, Shared, Vector, func, ti, traced

_MOST_ITERATIONS = 32
_SOLVED = 1e-4  # [m/s] iterating stops once no contact changes a speed by more
_IMPACT_SPEED = 0.25  # [m/s] a slower approach is leaning, and does not bounce
_MOST_UNCHECKED_M = 0.2  # how far an impulse may carry a body before the next step looks at what is in its way
_ALLOWED_OVERLAP_M, _MOST_PUSH_M = 0.005, 0.2


@traced
def _response(bodies: Shared, body: Int, yields: Float) -> Vector:
    return (
        vector(
            at(bodies, body, Body.inverse_mass),
            at(bodies, body, Body.inverse_mass),
            at(bodies, body, Body.inverse_inertia),
        )
        * yields
    )


@traced
def _lever(arm: Vector, direction: Vector) -> Vector:
    return vector(at(direction, 0), at(direction, 1), cross2(arm, direction))


@func
def _relax(contacts: Shared, codes: Shared, c: Int, bodies: Shared, friction: Float, restitution: Float) -> Vector:
    """One contact's turn: friction, then both its points at once. A restitution from 0 up only scales its impulse.

    Returns the change of speed that it made; and the work of its impulse on the speeds before any contact, and now.
    """
    a, b = codes[c, ContactCode.a], codes[c, ContactCode.b]
    normal, arm_a, arm_b = (
        read(2, contacts, c, Contact.normal),
        read(2, contacts, c, Contact.arm_a),
        read(2, contacts, c, Contact.arm_b),
    )
    along, half_span = left_of(normal), contacts[c, Contact.half_span]
    give_a, give_b = (
        _response(bodies, a, contacts[c, Contact.yields]),
        _response(bodies, b, contacts[c, Contact.yields + 1]),
    )
    normal_a, normal_b, along_a, along_b = (
        _lever(arm_a, normal),
        _lever(arm_b, normal),
        _lever(arm_a, along),
        _lever(arm_b, along),
    )
    offset = vector(0.0, 0.0, half_span)
    first_a, first_b, second_a, second_b = normal_a + offset, normal_b + offset, normal_a - offset, normal_b - offset
    # A body that this contact cannot move may be in another thread's island.
    motion_a = read(3, bodies, a, Body.velocity) + read(3, bodies, a, Body.taken) * contacts[c, Contact.yields]
    motion_b = read(3, bodies, b, Body.velocity) + read(3, bodies, b, Body.taken) * contacts[c, Contact.yields + 1]
    before = read(3, contacts, c, Contact.pushes)
    pushes = before * (1 + restitution)
    own_first = dot(first_a * first_a, give_a) + dot(first_b * first_b, give_b)
    if restitution < 0:
        limit = friction * (before[0] + before[1])
        slip = dot(motion_b, along_b) - dot(motion_a, along_a)
        grip = clamp(
            before[2] - slip / (dot(along_a * along_a, give_a) + dot(along_b * along_b, give_b)), -limit, limit
        )
        moved_a, moved_b = (
            motion_a - along_a * give_a * (grip - before[2]),
            motion_b + along_b * give_b * (grip - before[2]),
        )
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
    change_a = (first_a * added[0] + second_a * added[1] + along_a * added[2]) * give_a
    change_b = (first_b * added[0] + second_b * added[1] + along_b * added[2]) * give_b
    if contacts[c, Contact.yields] != 0:
        write(bodies, a, Body.taken, read(3, bodies, a, Body.taken) - change_a)
    if contacts[c, Contact.yields + 1] != 0:
        write(bodies, b, Body.taken, read(3, bodies, b, Body.taken) + change_b)
    write(contacts, c, Contact.pushes, pushes)
    on_a = first_a * pushes[0] + second_a * pushes[1] + along_a * pushes[2]
    on_b = first_b * pushes[0] + second_b * pushes[1] + along_b * pushes[2]
    work_before = dot(on_b, read(3, bodies, b, Body.velocity)) - dot(on_a, read(3, bodies, a, Body.velocity))
    return vector(length(added) * own_first, work_before, dot(on_b, motion_b) - dot(on_a, motion_a))


@func
def _push_apart(contacts: Shared, codes: Shared, c: Int, bodies: Shared, body_codes: Shared) -> None:
    """Move awake vehicles out of an overlap. It gives them no speed, so it adds no energy and makes no hit."""
    a, b, normal = codes[c, ContactCode.a], codes[c, ContactCode.b], read(2, contacts, c, Contact.normal)
    give_a = ti.select(body_codes[a, BodyCode.mode] == Mode.AWAKE.value, bodies[a, Body.inverse_mass], 0.0)
    give_b = ti.select(body_codes[b, BodyCode.mode] == Mode.AWAKE.value, bodies[b, Body.inverse_mass], 0.0)
    path_a = ti.select(give_a > 0, read(2, bodies, a, Body.path), 0.0)
    path_b = ti.select(give_b > 0, read(2, bodies, b, Body.path), 0.0)
    wanted = ti.min(-(contacts[c, Contact.gap] + _ALLOWED_OVERLAP_M) / 2, _MOST_PUSH_M) - dot(path_b - path_a, normal)
    if wanted > 0:
        if give_a > 0:
            write(bodies, a, Body.path, path_a - normal * (wanted * give_a / (give_a + give_b)))
        if give_b > 0:
            write(bodies, b, Body.path, path_b + normal * (wanted * give_b / (give_a + give_b)))


@Kernel
def solve_islands(
    order: Ints1, island_starts: Ints1, contacts: Floats2, codes: Ints2, bodies: Floats2, body_codes: Ints2,
    definitions: Floats2, step_seconds: Float,
) -> None:  # fmt: skip
    """Island n has the contacts order[island_starts[n]:island_starts[n + 1]]. Impulses go to Body.taken."""
    ti.loop_config(block_dim=16)
    for island in range(island_starts.shape[0] - 1):
        first, last = island_starts[island], island_starts[island + 1]
        d = body_codes[codes[order[first], ContactCode.a], BodyCode.definition]
        struck_at, deepest, shock = 2.0, 0.0, 0.0
        for n in range(first, last):
            deepest = ti.min(deepest, contacts[order[n], Contact.gap])
            shock = ti.max(shock, contacts[order[n], Contact.approach])
            if contacts[order[n], Contact.approach] > _IMPACT_SPEED:
                struck_at = ti.min(struck_at, contacts[order[n], Contact.time])

        # Sweeps that stop every contact closing; one that measures; and one that adds the bounce to all at once.
        restitution, sweeps, is_measured = -1.0, 0, False
        while True:
            summed = vector(0.0, 0.0, 0.0)
            for n in range(first, last):
                summed += _relax(
                    contacts, codes, order[n], bodies, definitions[d, Definition.contact_friction], restitution
                )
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
                restitution, is_measured = clamp(lossless, 0.0, definitions[d, Definition.restitution]), True

        fastest = 0.0
        for n in range(first, last):
            c = order[n]
            a, b = codes[c, ContactCode.a], codes[c, ContactCode.b]
            taken_a = read(2, bodies, a, Body.taken) * contacts[c, Contact.yields]
            taken_b = read(2, bodies, b, Body.taken) * contacts[c, Contact.yields + 1]
            fastest = ti.max(fastest, length(taken_a), length(taken_b))
            relative = read(2, bodies, a, Body.velocity) + taken_a - read(2, bodies, b, Body.velocity) - taken_b
            contacts[c, Contact.impulse] = contacts[c, Contact.pushes] + contacts[c, Contact.pushes + 1]
            closing = dot(relative, read(2, contacts, c, Contact.normal))
            if contacts[c, Contact.half_span] == 0:  # a face that met with one end swings its other end in
                spin_a = bodies[a, Body.spin] + bodies[a, Body.taken + 2] * contacts[c, Contact.yields]
                spin_b = bodies[b, Body.spin] + bodies[b, Body.taken + 2] * contacts[c, Contact.yields + 1]
                closing += ti.abs(spin_a - spin_b) * contacts[c, Contact.patch_width] / 2
            contacts[c, Contact.closing], contacts[c, Contact.shock] = closing, shock
        lead = ti.select(struck_at > 1, 0.0, struck_at * step_seconds)
        lag = ti.max(step_seconds - lead - _MOST_UNCHECKED_M / (fastest + 1e-6), 0.0)
        for n in range(first, last):
            for party in range(2):
                if contacts[order[n], Contact.yields + party] != 0:
                    write(bodies, codes[order[n], party], Body.lead, vector(lead, lag))
        if deepest < -_ALLOWED_OVERLAP_M:
            for _ in range(4):
                for n in range(first, last):
                    _push_apart(contacts, codes, order[n], bodies, body_codes)

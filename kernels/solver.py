"""Contact impulses. A thread solves each island in the order of its pairs, so no result depends on the threads."""

from crushform_gpu.kernels.algebra import clamp, cross2, dot, left_of, length, level, stacked, total, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.state import Mode, State, unless_stalled
from crushform_gpu.kernels.walls import hold_at_wall, limit_unswept_move

_SOLVED = 5e-4  # [m/s] iterating stops once the contacts change speeds by less
# After the usual sweeps it need only be nearly solved. A light body between heavy ones takes hundreds.
_USUAL_SWEEPS, _NEARLY_SOLVED, _MOST_TURNS = 32, 0.02, 4096
_SURE_BOUNCE = 2.0  # [m/s] a slower approach bounces only if it begins a blow
_MOST_UNCHECKED_M = 0.2  # how far an impulse may carry a body before the next step looks at what is in its way
_ALLOWED_OVERLAP_M, _MOST_PUSH_M = 0.005, 0.2


def _lever(arm: Vector, direction: Vector) -> Vector:
    return stacked(direction, cross2(arm, direction))


def _tyres(s: State, n: Int) -> Vector:
    return ti.select(s.bodies[n].mode == Mode.AWAKE.value, s.bodies[n].acceleration, 0.0)


def _at_a_corner(body: Row, delta_v: Vector) -> Float:
    return ti.max(length(level(delta_v)), ti.abs(delta_v[2]) * body.half[0])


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
    if wanted > 0 and contact.surface[1] == 0:  # corners that give way overlap until they have passed
        if give_a > 0:
            a.path = stacked(path_a - normal * (wanted * give_a / (give_a + give_b)), 0.0)
        if give_b > 0:
            b.path = stacked(path_b + normal * (wanted * give_b / (give_a + give_b)), 0.0)


def _mover_of(s: State, party: Int) -> Row:
    """Each member of an island has two parties."""
    contact = s.contacts[s.members[party >> 1].item]
    return s.movers[ti.select(party & 1, contact.mover_b, contact.mover_a)]


@func
def _spread_of_speeds(s: State, first: Int, last: Int) -> Float:
    """[m/s] a bound on how fast the bodies of an island move as wholes, against each other or the ground."""
    low, high, turning = vector(0.0, 0.0), vector(0.0, 0.0), 0.0
    for n in range(2 * first, 2 * last):
        mover = _mover_of(s, n)
        low, high = ti.min(low, level(mover.velocity)), ti.max(high, level(mover.velocity))
        if mover.inverse_mass[2] > 0:
            turning = ti.max(turning, mover.velocity[2] ** 2 * mover.inverse_mass[0] / mover.inverse_mass[2])
    return ti.sqrt(ti.max(dot(high - low, high - low), turning))


@func
def _limit_posed_push(s: State, first: Int, last: Int, restitution: Float) -> None:
    """Nothing slows a posed vehicle, so it would shoot out what it wedges at any speed. Real metal gives way first.

    Seen from it, what it pushes can only lose energy, unless that is also pressed by something else that cannot yield.
    """
    pushing = vector(0.0, 0.0, 0.0)
    for n in range(2 * first, 2 * last):
        contact = s.contacts[s.members[n >> 1].item]
        body = s.bodies[ti.select(n & 1, contact.b, contact.a)]
        if body.mode == Mode.POSED.value:
            own = stacked(body.velocity + left_of(ti.select(n & 1, contact.arm_b, contact.arm_a)) * body.spin, 0.0)
            pushing = ti.select(dot(own, own) > dot(pushing, pushing), own, pushing)
    if dot(pushing, pushing) > 0:
        mass, before, after = 0.0, 0.0, 0.0
        for n in range(2 * first, 2 * last):
            mover = _mover_of(s, n)
            if mover.inverse_mass[2] > 0 and mover.is_counted == 0:
                mover.is_counted = 1
                mass += 1 / mover.inverse_mass[0]
                before += total((mover.velocity - pushing) ** 2 / mover.inverse_mass)
                after += total((mover.velocity + mover.delta_v - pushing) ** 2 / mover.inverse_mass)
        most = ti.max(before, mass * (1 + restitution) ** 2 * dot(pushing, pushing))
        for n in range(2 * first, ti.select(after > most, 2 * last, 0)):
            mover = _mover_of(s, n)
            if mover.is_counted != 0:
                mover.is_counted = 0
                mover.delta_v -= (mover.velocity + mover.delta_v - pushing) * (1 - ti.sqrt(most / after))


@func
def _note_outcome(c: Constants, s: State, contact: Row) -> Float:
    """What a solved contact has done. Returns the greatest change of speed [m/s] at a corner of its two bodies."""
    a, b, normal, pushes = s.movers[contact.mover_a], s.movers[contact.mover_b], contact.normal, contact.pushes
    motion_a, motion_b, impulse = a.velocity + a.delta_v, b.velocity + b.delta_v, pushes[0] + pushes[1]
    closing = dot(level(motion_a - motion_b), normal)
    if contact.half_span == 0:  # a face that met with one end swings its other end in
        closing += ti.abs(motion_a[2] - motion_b[2]) * contact.patch_width / 2
    contact.impulse, contact.closing = impulse, closing
    along = left_of(normal)
    contact.slip = dot(motion_b, _lever(contact.arm_b, along)) - dot(motion_a, _lever(contact.arm_a, along))
    contact.gained = vector(-dot(level(a.delta_v), normal), dot(level(b.delta_v), normal))
    pressure = vector(0.0, 0.0, contact.half_span * (pushes[0] - pushes[1]) / (impulse + 1e-9))
    lever_a, lever_b = _lever(contact.arm_a, normal) + pressure, _lever(contact.arm_b, normal) + pressure
    contact.stopped = dot(b.delta_v, lever_b) - dot(a.delta_v, lever_a)
    contact.leaning = (dot(_tyres(s, contact.a), lever_a) - dot(_tyres(s, contact.b), lever_b)) * c.step_seconds
    return ti.max(_at_a_corner(s.bodies[contact.a], a.delta_v), _at_a_corner(s.bodies[contact.b], b.delta_v))


@Kernel
def solve_islands(c: Constants, s: State, moves_bodies: Int) -> None:
    """Fill in each contact's impulse; and, unless they are only asked about, each body's `delta_v`."""
    for island in range(threads(unless_stalled(s, s.counts.groups), 32)):
        first = s.groups[island].first
        last = first + s.groups[island].count
        definition = c.definitions[s.bodies[s.contacts[s.members[first].item].a].definition]
        struck_at, deepest, shock, bounce = 2.0, 0.0, 0.0, 1.0
        for n in range(first, last):
            contact = s.contacts[s.members[n].item]
            bounce = ti.select(contact.approach > shock, contact.bounce, bounce)
            deepest, shock = ti.min(deepest, contact.gap), ti.max(shock, contact.approach)
            if contact.approach > ti.min(contact.least_approach, _SURE_BOUNCE):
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
                may_stop = summed[0] < _NEARLY_SOLVED or sweeps * (last - first) >= _MOST_TURNS
                if summed[0] < _SOLVED or (sweeps >= _USUAL_SWEEPS and may_stop):
                    restitution = 0.0
                    if struck_at > 1:
                        break
            elif is_measured:
                break
            else:
                # Scaled by s, impulses change the energy by s * before + s^2 * (now - before) / 2. That must be < 0.
                lossless = -2 * summed[1] / ti.max(summed[2] - summed[1], 1e-9) - 1
                restitution, is_measured = clamp(lossless, 0.0, definition.restitution * bounce), True

        if last - first > 1:
            _limit_posed_push(s, first, last, definition.restitution)
        fastest, leaning, limit = 0.0, 0.0, (1 + definition.restitution) * _spread_of_speeds(s, first, last)
        squeeze = ti.select(last - first > 1, ti.min((1 + definition.restitution) * shock, limit), 1e30)
        for n in range(first, last):
            contact = s.contacts[s.members[n].item]
            contact.shock, contact.limit, contact.squeeze = shock, limit, squeeze
            fastest = ti.max(fastest, _note_outcome(c, s, contact))
            leaning = ti.max(leaning, ti.select(contact.impulse > 0, contact.leaning, 0.0))
        for n in range(first, last):  # one who leans on a body leans on what is behind it too
            s.contacts[s.members[n].item].leaning = leaning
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
            if c.wall_count > 0:
                for n in range(first, last):
                    limit_unswept_move(c, s, s.contacts[s.members[n].item].a)
                    limit_unswept_move(c, s, s.contacts[s.members[n].item].b)
                for n in range(first, last):
                    hold_at_wall(c, s, s.contacts[s.members[n].item])

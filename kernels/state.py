"""What changes in a world, as tables on the device. Lengths are m and angles radians, unless they say otherwise."""

from enum import IntEnum
from typing import Any

from crushform_gpu.kernels.algebra import heading_of, level, turned, vector
from crushform_gpu.kernels.constants import CELL_M, Constants
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.launch import Int, Row, Vector, func
from crushform_gpu.kernels.messages import HitRow, Report
from crushform_gpu.kernels.records import STAMP_BITS, Record, added, derived, floats, ints, stamp
from crushform_gpu.kernels.tables import Single, Table, Worklist
from crushform_gpu.kernels.tracks import Track

MAX_CRACKS = 4  # on a pane


class Mode(IntEnum):
    ASLEEP = 0
    AWAKE = 1
    POSED = 2
    ABSENT = 3  # also a trunk that lets vehicles through
    LOGGED = 4  # shown where a log puts it; its crashes come from the log too
    WALL = 5
    TRUNK = 6
    FALLEN = 7  # a trunk that lies in the way


class Body(Record, align=16, by_column=True):
    """The rigid box of a vehicle, a wall or a trunk. What a contact reads comes first, in one cache line."""

    cell = ints(2)
    offset = floats(2)  # of its origin, from the corner of its map cell
    heading = floats(2)  # cosine and sine of its yaw
    velocity = floats(2)
    spin = floats()
    half = floats(2)  # of its collision box
    centre = floats(2)  # of that box in body space: crush moves it
    mode = ints()
    definition = ints()  # of a vehicle; of a trunk, its row in `State.trunks`
    is_listed = derived(ints())  # in `State.listed`
    inverse_mass = floats()
    inverse_inertia = floats()
    throttle = floats()
    brake = floats()
    steer = floats()
    dirt = floats()
    still = floats()  # [s] how long it has hardly moved
    scene = ints()  # its index among this world's scenes
    path = floats(3)  # x, y, yaw: a posed vehicle's way to its new pose; for the others, a push out of an overlap
    delta_v = derived(floats(3))  # change of velocity and spin by this step's contacts
    lead = derived(floats())  # [s] of this step that passed before them
    lag = derived(floats())  # [s] of this step that it waits after them
    last_delta_v = floats(3)  # once the step is made
    acceleration = floats(3)  # by the tyres, or between two poses
    low = derived(ints(2))  # its fat box, which it stays inside until pairs are next sought
    high = derived(ints(2))
    island = derived(ints())  # a lesser body that it touches, or itself
    mover = derived(ints())  # its row in `State.movers`
    group = derived(ints())  # see groups.py
    group_size = derived(ints())
    generation = derived(ints())  # counts the times that its crashes were forgotten
    is_shaken = derived(ints())  # in its last step, so none of its parts lies


class SweptBox(Record):
    """All that a body can touch in the next step. Like a fat box it is in whole units, and so exact anywhere."""

    low = ints(2)
    high = ints(2)


class Vehicle(Record, align=8, by_column=True):
    definition = ints()
    key = ints()  # the bits of its hash key
    scale = floats(3)
    directory = derived(ints())  # where its own begins in `State.directories`; 0: it has never been dented
    is_dented = derived(ints())
    has_loose_parts = ints()
    aim_count = ints()  # hits that drew their place or direction
    dent_count = ints()
    least = floats(3)  # [cm] bounds on every node's displacement, which let a dent skip the nodes out of its reach
    greatest = floats(3)
    repairs = ints()  # since its scene began, so that a pane breaks anew each time
    epoch = derived(ints())  # counts repairs and resets, which end its shards
    is_posed = derived(ints())  # from outside, as its fleet says
    has_pose = ints()
    has_velocity = ints()  # a posed vehicle that appears without one is not taken to be at rest
    posed_at = stamp()
    path_steps = ints()  # since the pose that its path starts from; 0: it has just appeared
    given_mass_kg = added(floats())  # with a pose; 0: none
    is_pressed = added(ints())  # by a patch, since its last repair
    chance_count = added(ints())  # hits that drew for glass and latches


class PartState(IntEnum):
    ATTACHED = 0
    SWINGING = 1
    HELD = 2  # torn off, but waiting in its place
    GONE = 3


class PartRow(Record, by_column=True):
    """A row for each vehicle and part slot."""

    state = ints()
    mount = ints()
    angle = floats()
    rate = floats()
    travel = floats()  # since it settled
    settled_at = stamp()  # from when it can tear
    is_moving = ints()  # or it may be, so steps visit it
    lies = derived(ints())  # on a stop, from which only a shake lifts it
    is_listed = derived(ints())  # in `State.swinging`
    lost = derived(ints())  # its row in `State.lost_parts`; 0: it has never come off


class Crack(Record):
    """MAX_CRACKS rows for each vehicle and pane slot."""

    point = floats(3)  # [cm] on the unscaled model
    radius = floats()  # [cm] 0: unused


class Flight(Record, by_column=True):
    """A throw, from an origin on the ground."""

    position = floats(3)
    velocity = floats(3)
    rotation = floats(4)
    spin = floats(3)  # about the world's axes
    half = floats(3)  # of its bounds
    room = floats()  # how far it can go before a wall stops it; 0: any distance
    mesh = ints()  # a shard's entry in its pane's list of meshes


class LostPart(Flight):
    part = ints()  # its row in `State.parts`
    low = floats(3)  # [cm] its bounds in the closed pose
    high = floats(3)
    lost_at = stamp()
    thrown_at = stamp()
    cell = ints(2)  # the flight's origin
    offset = floats(2)
    directory = derived(ints())  # of the lattice around it when it came off
    is_listed = derived(ints())  # in `State.held`
    holder = derived(ints())  # the vehicle that last held it


class Phase(IntEnum):
    UPRIGHT = 0
    FELLING = 1
    RELEASED = 2
    LANDED = 3
    LYING = 4
    BENDING = 5
    LOCKED = 6


class Trunk(Record):
    """A row for each scene and tree."""

    species = derived(ints())
    phase = ints()
    attention = ints()  # 0: dormant; 1: armed; 2: armed, with a vehicle near in this step
    lean = floats(2)
    rate = floats(2)
    locked = floats(2)  # the lean that the spring holds
    since_yield = floats()  # [s]
    pusher = ints()  # the vehicle that last struck it, by its number in the scene; -1: none
    is_listed = derived(ints())  # in `State.armed`
    posed_delta_v_x = derived(ints())  # from posed vehicles in this step; whole units sum alike in any order
    posed_delta_v_y = derived(ints())


class Impact(Record):
    """What a hit needs of the contact between bodies a and b."""

    a = ints()
    b = ints()
    impulse = floats()  # [N s]
    normal = floats(2)  # from a to b
    slide = floats()  # [m/s] of b against a, to the left of the normal
    patch_width = floats()  # 0: a point
    point_a = floats(2)  # in each body's own axes
    point_b = floats(2)
    push_a = floats(2)  # the way that each body's metal is pushed, in its own axes
    push_b = floats(2)


class Touch(IntEnum):
    DRIVEN = 0  # neither body is posed
    FIRST = 1  # a posed vehicle's first touch
    LATER = 2
    STRUCK = 3  # a posed vehicle's touch that begins a blow


class Contact(Impact, align=16, by_column=True):
    arm_a = floats(2)  # from each body's origin to the contact
    arm_b = floats(2)
    half_span = floats()  # of the two points that a flat contact has; 0 for one
    bounce = floats()  # the share of the restitution that it has
    gap = floats()  # under 0: an overlap
    time = floats()  # of touching, as a share of the step
    touching = floats(2)  # the stretch of the face that touches: from the point, to the left of the normal
    corner = ints()  # 1 or 2 if a or b touches with only a corner
    escape = floats(2)  # square to b's motion against a: the shorter way for b to miss a
    overlap = floats()  # and how far that is
    surface = floats(2)  # the normal of what they slide along, as a turn from `normal`; (1, 0) unless they glance
    yields_a = ints()  # 1 for a body that impulses move
    yields_b = ints()
    is_solved = ints()  # in an island
    touch = ints()
    mover_a = ints()
    mover_b = ints()
    pushes = floats(3)  # [N s] at the two points, and along the face
    approach = floats()  # [m/s] at the contact, before the impulse
    closing = floats()  # [m/s] after it: of the two origins, or of the far end of a patch
    slip = floats()  # [m/s] `slide`, after it
    shock = floats()  # [m/s] the fastest approach in its island
    gained = floats(2)  # [m/s] by a and by b the way that it pushes them, from all their contacts
    limit = floats()  # [m/s] the most that a blow can give at its island's speeds
    squeeze = floats()  # [m/s] and the most that being squeezed can
    thrust = floats()  # [N] of the stronger throttle
    crash = ints()  # its pair's row in `State.crashes`; -1: none
    is_known = ints()  # that row is up to date
    is_elsewhere = ints()  # than the pair's last blow
    least_approach = floats()  # [m/s] that would begin a blow
    stopped = floats()  # [m/s] of closing that it took away, at its centre of pressure
    leaning = floats()  # [m/s] the most closing that tyres made in the last step, at any such in its island
    run_up = floats()  # [m/s] that throttles can have added since the last touch
    begins = ints()  # a blow
    motion_a = floats(3)  # the velocity and spin that it is judged by
    motion_b = floats(3)


class Meeting(Record, by_column=True):
    """A pair that may touch in its latest moves; see meetings.py. Threes are x, y and yaw, or velocity and spin."""

    origins = floats(2)  # from a to b, at the start
    seconds = floats()
    way_a = floats(3)  # a touch cuts them short
    way_b = floats(3)
    motion_a = floats(3)  # in the end, those to judge the touch by
    motion_b = floats(3)
    is_solved = ints()  # impulses move one of the two
    has_tracks = ints()  # else only their paths are swept
    is_recent = ints()  # they touched just now
    is_claimed = ints()  # a simulator says that they have collided
    before_a = floats(3)  # had neither been struck; from here on `meet` fills it in
    before_b = floats(3)
    is_late = ints()  # the blow fell at the very end of the move before
    is_inferred = ints()  # those are not simply the two's forecasts
    first_gap = floats()  # this and the next six as in a Sweep
    time = floats()
    normal = floats(2)
    is_face_of_a = ints()
    heading_a = floats(2)
    heading_b = floats(2)
    apart = floats(2)
    share = floats()  # of the move, at the touch
    is_first = ints()  # they had parted
    least_overlap = floats()  # see glancing.py


class PosedMeeting(Meeting, by_column=True):
    a = ints()
    b = ints()
    track_a = ints()  # its row in `State.tracks`
    track_b = ints()
    has_appeared = ints()  # one of the two, in this step


class Mover(Record):
    """A body as the solver sees it. Each is x, y and yaw."""

    velocity = floats(3)
    inverse_mass = floats(3)  # 0 if it does not yield
    delta_v = floats(3)
    is_counted = ints()  # so that a sum over an island's contacts takes it once, where it first comes


class Blow(Impact):
    """A pair's contacts at one place, summed, with the contact of the greatest impulse. Twos are a's and b's."""

    total = floats()  # [N s] along the normal
    force = floats(2)  # [N s] on b, friction included, in the world's axes
    passed_on = floats(2)  # [N s] of the total, through a squeezed body
    limit = floats()  # [m/s] on either's speed change
    speeds = floats(2)  # [m/s] just before it
    track_side = ints(2)  # 1 + the side along which the other has slid; 0: none
    track_low = floats(2)  # along that side, in the body's own axes
    track_high = floats(2)
    order = derived(ints())  # among its pair's that end in one step


class Stage(IntEnum):
    OVER = 0
    STRIKING = 1
    FOLLOWING = 2  # summing what the pair does between blows


class Crash(Blow, align=16):
    """A pair that is crashing or has lately crashed, with its latest blow."""

    generation = derived(ints())  # the sum of its bodies' when it began
    stage = ints()
    has_stopped = derived(ints())  # closing, in this step
    steps_left = floats()
    began = stamp()  # its stage
    touched = stamp()  # last
    follows_until = stamp()
    glances_until = stamp()
    wedge = floats(2)  # the normal that it glances along until then
    hardest = floats()  # [m/s] the greatest speed change of its blows
    lately = floats(2)  # [m/s] that each has taken from the other just before its stage began
    worn = floats(2)  # the length of each track that hits have already marked


class CrashSlot(Record):
    """Of a hash table. The crashes themselves lie close together, so that they touch little memory."""

    claims = ints()  # 0: empty
    a = ints()
    b = ints()
    crash = ints()


class Member(Record):
    """See groups.py."""

    item = ints()
    key = ints(2)
    owner = ints()
    rank = ints()


class Group(Record):
    owner = ints()
    first = ints()  # in `State.members`
    count = ints()


class BurstState(IntEnum):
    ENDED = 0
    WAITING = 1
    STARTING = 2
    LIVE = 3


class Burst(Record):
    """One broken pane's shards. Rows are in the order in which panes were queued, and row 0 is none."""

    state = ints()
    impact_step = ints()  # of its next report, from the throw
    life = ints()  # [steps]
    thrown_at = stamp()
    vehicle = ints()
    epoch = derived(ints())  # its vehicle's
    page = derived(ints())  # that holds its flights
    first = derived(ints())
    count = ints()
    impact_speed = floats()
    pane = ints()
    point = floats(3)  # [cm] on the closed, unscaled model: the tiles nearest it go first
    cell = ints(2)  # the flights' origin
    offset = floats(2)
    walls = derived(ints(2))  # the first that its shards might reach, and the one after the last
    next = derived(ints())  # in its scene
    is_new = derived(ints())
    leads = derived(ints())  # its thread does its scene's share of the work


class BurstList(Record):
    """A row for each scene: its bursts, oldest first, linked by `next`."""

    oldest = ints()
    waiting = ints()  # the first that may still wait
    newest = ints()
    claims = ints()


class Counts(Record):
    """Loops read their lengths here, so the host need not know them. It gets a copy with each step's reports."""

    stall = ints()  # 1 + the phase that found no room; later phases then do nothing
    listed = ints()
    awake = ints()
    moving = ints()  # awake or posed
    pairs_are_stale = ints()
    parked_are_stale = ints()
    pairs = ints()
    meetings = ints()
    contacts = ints()
    posed_contacts = ints()
    groups = ints()
    members = ints()
    sorted_members = ints()
    crashes = ints()
    open_crashes = ints()
    ended = ints()
    scrapes = ints()  # tracks that those have
    hits = ints()
    directory_words = ints()
    armed = ints()
    swinging = ints()
    moving_parts = ints()
    lost_parts = ints()
    held = ints()
    first_waiting = ints()  # no earlier burst waits or starts
    next_waiting = ints()
    waiting = ints()
    unplaced = ints()
    flights = ints()  # rows used in the newest page
    first_flight = ints()  # of this step's
    next_impact = ints()  # [steps] from when impacts were last sought
    last_end = ints()  # [steps] from then until every burst is over
    reports = ints()  # from here on, cleared once the host has them
    paused = ints()  # some hits have yet to dent
    shards_thrown = ints()
    shards_cut = ints()
    panes_kept_waiting = ints()
    panes_too_far = ints()
    poses_too_fast = ints()
    velocities_at_odds = ints()
    collisions_unplaced = ints()
    rows_refused = ints()


class _Slot(Record):
    first = ints()
    count = ints()


class _Entry(SweptBox):
    """A body in a cell, with a copy of its fat box, so that a miss reads nothing else."""

    body = ints()
    scene = ints()
    cell = ints(2)


class _GridSize(Record):
    mask = ints()  # one less than the slots in use
    entries = ints()


class Grid:
    """A hash of map cells to the bodies whose fat boxes reach them."""

    def __init__(self, bodies: int) -> None:
        self.slots, self.size = Table(_Slot, 1 << max(2 * bodies, 64).bit_length()), Single(_GridSize)
        self.entries = Table(_Entry, 4 * bodies)


class State:
    """Tables that the engine grows start empty here."""

    def __init__(self, c: Constants, scene_count: int, spare_bodies: int) -> None:
        self.is_small = c.is_small
        self.step = 0
        self.phase = 0  # which of a step's phases is being launched
        self.hit_room = 0  # how many hits from crashes there is room for
        self.counts = Single(Counts)
        self.bodies = Table(Body, c.body_count + spare_bodies)  # the spare ones stand in for a log's vehicles
        self.vehicles = Table(Vehicle, c.vehicle_count)
        self.tracks = Table(Track, 1 + c.vehicle_count * c.has_posed)  # row 0 stands still; then a row a vehicle
        self.claims, self.claim_count = Table(ints(2)), 0  # the sorted pairs that a simulator says have collided
        self.parts = Table(PartRow, c.vehicle_count * c.part_slots)
        self.cracks = Table(Crack, c.vehicle_count * c.pane_slots * MAX_CRACKS)
        self.trunks = Table(Trunk, scene_count * c.tree_count)
        self.directories = Table(ints())  # see lattice.py
        self.tiles_used = Table(ints())  # in each bank
        self.lost_parts = Table(LostPart)
        self.bursts, self.burst_lists = Table(Burst), Table(BurstList, scene_count)
        self.crashes, self.crash_slots = Table(Crash), Table(CrashSlot)

        # What a step visits.
        self.listed = Table(ints(), c.vehicle_count)  # moving vehicles, and some that have stopped since
        self.swinging, self.held = (Worklist(self.parts.rows) for _ in range(2))
        self.armed, self.open_crashes = Worklist(self.trunks.rows), Worklist(0)

        # What one phase hands to the next.
        self.swept_boxes = Table(SweptBox, c.body_count)
        has_grids = c.has_neighbours and not c.tries_every_pair
        self.moving_grid, self.parked_grid = Grid(c.vehicle_count * has_grids), Grid(c.body_count * has_grids)
        self.pairs, self.contacts, self.movers = Table(ints(2)), Table(Contact), Table(Mover)
        self.meetings = Table(PosedMeeting)
        self.unsorted, self.members, self.groups = Table(Member), Table(Member), Table(Group)
        self.ended, self.hits, self.reports = Table(Blow), Table(HitRow), Table(Report)

    @property
    def step_low(self) -> int:
        return self.step & ((1 << STAMP_BITS) - 1)

    @property
    def step_high(self) -> int:
        return self.step >> STAMP_BITS


def now(s: State, later: int = 0) -> Vector:
    return vector(s.step_low + later, s.step_high)


def steps_since(s: State, then: Vector) -> Int:
    """Exact up to 2^30, and at least that beyond."""
    apart = hold(now(s) - then)
    return ti.select(apart[1] > 1, 1 << STAMP_BITS, (apart[1] << STAMP_BITS) + apart[0])


def unless_stalled(s: State, count: Int) -> Int:
    return ti.select(s.counts.stall == 0, count, 0)


def apart_on_map(first: Row, second: Row) -> Any:
    """[m] from one thing's cell and offset to another's."""
    return (second.cell - first.cell) * CELL_M + (second.offset - first.offset)


@func
def swept_pose(body: Row) -> Any:
    """Its offset and heading. A posed vehicle is already at the end of its path."""
    offset, heading = body.offset, body.heading
    if body.mode == Mode.POSED.value:
        offset, heading = offset + level(body.path), turned(heading, heading_of(body.path[2]))
    return offset, heading

"""The columns of the tables that several kernels share. A whole number under 2^24 is exact in a float table."""

from enum import IntEnum


class _Span(int):
    pass


def span(width: int = 1) -> int:
    """Declares a column, or `width` of them in a row."""
    return _Span(width)


class Row:
    """In a subclass, each `span` becomes the index of its first column."""

    WIDTH: int

    def __init_subclass__(cls) -> None:
        cls.WIDTH = 0
        for name, width in list(vars(cls).items()):
            if isinstance(width, _Span):
                setattr(cls, name, cls.WIDTH)
                cls.WIDTH += width


CELL_M = 16.0  # a place on the map is a whole number of these cells, and a float offset
GRAVITY = 9.81  # [m/s^2]


class Definition(Row):
    """Floats: a kind of vehicle with one scene's settings."""

    kind = span()
    resolution = span(3)
    lattice_low = span(3)  # [cm] the first node
    cell = span(3)  # [cm]
    box_low = span(3)  # [cm] the body's box
    box_high = span(3)
    first_tile = span()  # in the table of nodes
    pane_count = span()
    box_count = span()  # boxes that are judged after a dent
    dents = span()  # 0 or 1, the vehicle's switch included
    judges_glass = span()
    greatest_stiffness = span()  # of its zones
    min_radius_in_cells = span()  # from here on, settings of the same name
    min_delta_v = span()
    stiffness = span()
    max_dent_per_hit = span()
    base_radius = span()
    radius_per_delta_v = span()
    lateral_scale = span()
    crumple_ratio = span()
    drag_fraction = span()
    noise_amount = span()
    bulge = span()
    bulge_down_share = span()
    max_displacement = span()
    breaks_props = span()
    tree_arm_min_speed_cm_s = span()
    tyre_grip = span()
    rolling_resistance = span()
    max_acceleration = span()
    max_speed = span()
    max_steer_degrees = span()
    dirt_per_km = span()
    restitution = span()
    contact_friction = span()


class Vehicle(Row):
    """Ints, a row a body."""

    definition = span()
    key = span()  # the bits of its hash key
    aim_count = span()  # hits that drew their place or direction
    dent_count = span()


class Shape(Row):
    """Floats, a row a body."""

    scale = span(3)
    least = span(3)  # [cm] bounds on every node's displacement, which let a dent skip the nodes out of its reach
    greatest = span(3)


class Hit(Row):
    """Floats. A batch of hits is stored a column to a row, (WIDTH, hits), which is how the host fills and reads it."""

    point = span(3)  # [cm]
    direction = span(3)
    slide = span(3)  # [m/s]
    patch = span(2)  # [cm] width and height; 0 for a point hit
    delta_v = span()  # [m/s]
    press = span()  # [cm] above 0: the depth itself
    spread = span()  # [degrees]
    depth = span()  # [cm] from here on, results
    offset = span(2)  # [m] where it landed, from the corner of its map cell


class HitCode(Row):
    """Ints, stored like Hit."""

    body = span()
    target = span()  # -1: the point and direction are given
    is_random = span()
    kind = span()  # 0: impact
    outcome = span()  # from here on, results
    pane = span()  # -1: none
    capped = span()
    side = span()
    clock = span()
    cell = span(2)


class Outcome(IntEnum):
    DENTS = 0
    NO_DENT = 1
    OUTSIDE = 2
    NO_TARGET = 3


class Box(Row):
    """Floats (definition, box): a list of nodes, and the readings over it that the host wants to hear of."""

    first_node = span()
    node_count = span()
    first_tile = span()  # the same list by tiles, for SIMD
    tile_count = span()
    low = span(3)  # node indices that bound the list
    high = span(3)
    max_threshold = span()  # [cm]
    mean_threshold = span()


class Pane(Row):
    """Floats (definition, pane)."""

    low = span(3)  # [cm]
    high = span(3)
    corner = span(3)  # of the rectangle that its map covers
    u = span(3)
    v = span(3)
    normal = span(3)
    extent = span(2)
    first_cell = span()  # in the table of pane maps
    part = span()  # -1: on the body
    hit_reach_cm = span()
    crack_merge_cm = span()
    max_crack_radius_cm = span()


class Mount(Row):
    """Floats (kind x part, mount)."""

    pin = span(3)  # [cm]
    axis = span(3)
    arm = span(3)  # [cm] from the pin to the centre of mass
    gyration = span()  # [cm^2] inertia per mass about the parallel axis through the centre of mass
    open_angle = span()  # [radians] 0: the hinge's own


class PartState(IntEnum):
    ATTACHED = 0
    SWINGING = 1
    HELD = 2  # torn off, but waiting in its place
    GONE = 3


class Part(Row):
    """Floats, a row for each body and part."""

    state = span()
    mount = span()
    angle = span()  # [radians]
    rate = span()  # [radians/s]
    travel = span()  # [radians] since it settled
    settling = span()  # [steps] until it can tear


class Mode(IntEnum):
    ASLEEP = 0
    AWAKE = 1
    POSED = 2
    ABSENT = 3  # also a trunk that lets vehicles through
    LOGGED = 4  # shown where a log puts it; its crashes come from the log too
    WALL = 5
    TRUNK = 6
    FALLEN = 7  # a trunk that lies in the way


class Body(Row):
    """Floats, a row for each vehicle, then for each wall and trunk. Lengths in m, angles in radians."""

    offset = span(2)  # of its origin, from the corner of its map cell
    heading = span(2)  # cosine and sine of its yaw
    velocity = span(2)
    spin = span()
    half = span(2)  # of its collision box
    centre = span(2)  # of that box in body space: crush moves it
    inverse_mass = span()
    inverse_inertia = span()
    throttle = span()
    brake = span()
    steer = span()
    dirt = span()
    still = span()  # [s] how long it has hardly moved
    path = span(3)  # x, y, yaw: a posed vehicle's way to its new pose; for the others, a push out of an overlap
    taken = span(3)  # change of velocity and spin by the contacts being solved
    lead = span()  # [s] of this step that passed before them
    lag = span()  # [s] of this step that it waits after them
    kick = span(3)  # `taken`, once the step is made
    pull = span(3)  # acceleration by the tyres, or between two poses


class BodyCode(Row):
    """Ints, beside Body."""

    cell = span(2)
    mode = span()
    scene = span()  # its index among this world's scenes
    definition = span()  # of a vehicle; of a trunk, its row in the table of trunks
    is_listed = span()  # in the list of bodies that a step visits
    island = span()  # a body that it touches, or itself
    low = span(2)  # [1/16 m] a box that it will stay inside until pairs are next sought
    high = span(2)

"""A city bus, 1200 x 250 x 320 cm. Its hinges are in presets/models/bus.toml."""

from crushform_gpu._models.model import Material
from crushform_gpu.meshes.coachwork import Coachwork
from crushform_gpu.meshes.gltf import Piece
from crushform_gpu.meshes.hull import Hull
from crushform_gpu.meshes.sheet import corner_view, end_view, rectangle, side_view
from crushform_gpu.meshes.solids import block

PAINT = Material("paint", (0.55, 0.03, 0.025, 1.0), 0.2, 0.4)
LOWER = Hull(
    size=(1200, 250, 92),
    front={30: 596, 40: 600, 68: 600, 78: 597, 122: 597},
    rear={34: -596, 42: -600, 70: -600, 80: -597, 122: -597},
    half_width={30: 123, 50: 125, 122: 125},
    top={600: 122, -600: 122},
    crown=0,
    bow=(6, 3),
    taper=0,
    corner_radius=24,
    edge_radius=1,
)
CABIN = Hull(
    size=(1190, 248, 180),
    front={120: 596, 220: 590, 300: 574},
    rear={120: -596, 300: -590},
    half_width={120: 124, 220: 123, 300: 118},
    top={600: 296, 480: 300, -600: 300},
    crown=6,
    bow=(6, 3),
    taper=0,
    corner_radius=23,
    edge_radius=16,
)
WINDOW_PITCH_CM = 198


def build() -> list[Piece]:
    bus = Coachwork(LOWER, CABIN, floor={600: 32, -400: 30, -600: 38}, step=15, paint=PAINT)
    _draw_sides(bus)
    _draw_ends(bus)
    bus.axle("front", 335, radius=48, width=30, rim_share=0.6, spokes=8)
    bus.axle("rear", -265, radius=48, width=50, rim_share=0.6, spokes=8)
    bus.fit("body", "plate", block((-120, 160), (0, 85), (292, 320), 20, rounding=10))  # air conditioner
    bus.fit("body", "lining", block((-470, 440), (0, 114), (102, 106), 36))  # floor
    bus.fit("body", "lining", block((-470, 440), (0, 66), (36, 102), 36))
    bus.fit("body", "lining", block((440, 580), (0, 112), (36, 44), 36))
    bus.fit("body", "lining", block((548, 584), (0, 104), (44, 126), 36, rounding=8))  # dashboard
    bus.fit("body", "metal", block((-580, -470), (0, 95), (46, 160), 36))  # engine
    for x in range(-420, 400, 95):
        bus.fit("body", "upholstery", block((x, x + 42), (28, 108), (112, 128), 45))
        bus.fit("body", "upholstery", block((x - 8, x), (28, 108), (112, 180), 45, lean=10))
    bus.seat(470, (30, 80), 100)
    bus.steering_wheel(535, 55, 135)
    return bus.pieces()


def _draw_sides(bus: Coachwork) -> None:
    side = side_view(90)
    bus.panel("door_front_left", side, rectangle(445, 555, 40, 266))
    bus.panel("hatch_left", side, rectangle(-110, 110, 40, 106))
    bus.bumper("bumper_front", 562, height=74)
    bus.bumper("bumper_rear", -555, height=76)
    bus.coat("trim", side, rectangle(-562, 558, 136, 262, chamfer=5))
    bus.pane("window_front_left", side, rectangle(453, 547, 142, 256))
    for number in range(1, 6):
        front = 435 - (number - 1) * WINDOW_PITCH_CM
        bus.pane(f"window_{number}_left", side, rectangle(front - WINDOW_PITCH_CM + 8, front, 142, 256))
    bus.coat("plate", side, rectangle(-562, 440, 126, 131))
    bus.coat("metal", side, rectangle(453, 473, 104, 109), border=1)  # a flush handle


def _draw_ends(bus: Coachwork) -> None:
    front, rear = end_view(560), end_view(-565)
    bus.panel("engine_cover", rear, rectangle(-30, 85, 82, 165))
    bus.pane("windshield", front, rectangle(-30, 112, 130, 248, chamfer=8), border=4)
    bus.pane("rear_window", rear, rectangle(-30, 92, 185, 255, chamfer=8), border=4)
    bus.coat("trim", front, rectangle(-30, 95, 252, 277))
    bus.coat("amber_lamp", front, rectangle(-30, 62, 260, 270))  # destination sign
    bus.coat("headlamp", corner_view(560), [(-530, 84), (-472, 84), (-466, 102), (-524, 97)], border=2)
    bus.coat("trim", front, rectangle(-30, 50, 84, 100, chamfer=3))
    bus.coat("trim", side_view(-1), rectangle(563, 620, 0, 73))
    bus.coat("trim", side_view(-1), rectangle(-620, -556, 0, 75))
    bus.coat("plate", front, rectangle(-30, 26, 48, 60))
    bus.coat("plate", rear, rectangle(-30, 26, 52, 64))
    bus.coat("tail_lamp", rear, rectangle(93, 110, 84, 118), border=1.5)
    bus.coat("trim", rear, rectangle(-30, 70, 130, 156))

"""A panel van, 530 x 200 x 220 cm. Its hinges are in presets/models/van.toml."""

from crushform_gpu._models.model import Material
from crushform_gpu.meshes.coachwork import Coachwork
from crushform_gpu.meshes.gltf import Piece
from crushform_gpu.meshes.hull import Hull
from crushform_gpu.meshes.sheet import chamfered, corner_view, end_view, rectangle, side_view, top_view
from crushform_gpu.meshes.solids import block

PAINT = Material("paint", (0.74, 0.75, 0.76, 1.0), 0.1, 0.4)
LOWER = Hull(
    size=(530, 200, 96),
    front={24: 260, 36: 265, 62: 265, 72: 262, 104: 252},
    rear={28: -262, 34: -265, 54: -265, 62: -262, 126: -262},
    half_width={24: 95, 40: 98, 70: 100, 105: 100, 126: 98.5},
    top={265: 100, 235: 114, 190: 124, 100: 125, -265: 125},
    crown=3,
    bow=(6, 1),
    taper=3,
    corner_radius=22,
    edge_radius=3,
)
CABIN = Hull(
    size=(410, 192, 98),
    front={116: 203, 180: 128, 200: 101, 222: 56},
    rear={118: -259.5, 220: -252},
    half_width={118: 96, 170: 92, 220: 83},
    top={130: 208, 40: 219, -60: 220, -260: 219},
    crown=5,
    bow=(17, 1),
    taper=3,
    corner_radius=20,
    edge_radius=12,
)


def build() -> list[Piece]:
    van = Coachwork(LOWER, CABIN, floor={265: 25, -190: 25, -265: 30}, step=11.5, paint=PAINT)
    _draw_panels(van)
    _draw_ends(van)
    van.axle("front", 176, radius=35, width=23, rim_share=0.6, spokes=6)
    van.axle("rear", -155, radius=35, width=23, rim_share=0.6, spokes=6)
    van.fit("body", "lining", block((-250, 132), (0, 68), (30, 56), 22))  # load floor
    van.fit("body", "lining", block((-110, 132), (0, 91), (28, 40), 22))
    van.fit("body", "lining", block((8, 12), (0, 84), (40, 185), 22))  # bulkhead
    van.fit("body", "lining", block((132, 176), (0, 84), (82, 119), 22, rounding=7))  # dashboard
    van.fit("body", "lining", block((132, 244), (0, 66), (32, 84), 22))  # engine bay
    van.fit("body", "metal", block((190, 232), (0, 34), (80, 98), 22, rounding=4))  # engine
    van.seat(50, (16, 72), 85, height=72)
    van.steering_wheel(120, 44, 120)
    return van.pieces()


def _draw_panels(van: Coachwork) -> None:
    side = side_view(60)
    door = [(28, 36), (126, 36), (131, 60), (146, 80), (146, 122), (144, 134), (90, 190), (72, 197), (28, 197)]
    van.panel("door_front_left", side, door)
    van.panel("door_rear_left", end_view(-235), rectangle(0.5, 72, 58, 198, chamfer=3))
    van.bumper("bumper_front", 192, height=68)
    van.bumper("bumper_rear", -215, height=56)
    hood = [(200, -20), (199, 30), (189, 76), (232, 68), (244, 54), (248, 25), (248, -20)]
    van.panel("hood", top_view(90), hood)
    window = [(36, 130), (136, 130), (137, 133), (86, 185), (70, 191), (36, 191)]
    van.pane("window_front_left", side, window, border=2.5)
    van.pane("window_rear_left", end_view(-235), rectangle(8, 65, 135, 187, chamfer=4), border=2)
    front = [(-20, 130), (40, 129.5), (78, 128), (80, 132), (73, 188), (68, 193), (35, 195), (-20, 195.5)]
    van.pane("windshield", end_view(70), front, border=2.5)
    van.coat("trim", side, rectangle(-112, 122, 52, 61, chamfer=2))
    van.handle("door_front_left", 46, 115)
    van.line("door_front_left", (32, 42), (124, 118), depth=9)


def _draw_ends(van: Coachwork) -> None:
    front, rear = end_view(225), end_view(-235)
    van.coat("trim", front, [(-20, 70), (40, 70), (48, 92), (44, 95), (-20, 95)])
    for z in (75, 82, 89):
        van.coat("metal", front, rectangle(-20, 39, z, z + 1.5))
    lamp = [(-209, 77), (-170, 76), (-140, 88), (-126, 105), (-160, 97), (-201, 93)]
    van.coat("headlamp", corner_view(205), lamp, border=1.2)
    van.coat("trim", front, [(-20, 30), (60, 30), (54, 46), (-20, 46)])
    van.coat("amber_lamp", front, chamfered([(66, 40), (80, 40), (80, 48), (64, 48)], 2), border=1)
    van.coat("plate", front, rectangle(-20, 25, 50, 61), border=1)
    van.coat("tail_lamp", corner_view(-235), rectangle(-183, -150, 72, 116, chamfer=3), border=1)
    van.coat("trim", side_view(-1), [(-280, 0), (-216, 0), (-216, 55), (-280, 55)])
    van.coat("plate", rear, rectangle(-20, 25, 39, 50))

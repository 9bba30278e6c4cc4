"""A four-door sedan, 460 x 180 x 145 cm. Its hinges are in presets/models/sedan.toml."""

from crushform_gpu._models.model import Material
from crushform_gpu.meshes.coachwork import Coachwork
from crushform_gpu.meshes.gltf import Piece
from crushform_gpu.meshes.hull import Hull
from crushform_gpu.meshes.sheet import chamfered, corner_view, end_view, rectangle, side_view, top_view
from crushform_gpu.meshes.solids import block

PAINT = Material("paint", (0.03, 0.17, 0.52, 1.0), 0.4, 0.35)
LOWER = Hull(
    size=(460, 180, 76),
    front={20: 225, 31: 230, 52: 230, 62: 228, 80: 221},
    rear={24: -221, 36: -230, 58: -230, 68: -226, 92: -224, 106: -223},
    half_width={18: 83, 30: 87, 42: 87.8, 60: 90, 73: 90, 84: 88.1, 104: 84},
    top={230: 74, 205: 82, 165: 90, 110: 97, 40: 98, -60: 100, -150: 105, -200: 105, -230: 103},
    crown=5,
    bow=(5, 5),
    taper=5,
    corner_radius=28,
    edge_radius=7,
)
CABIN = Hull(
    size=(215, 160, 54),
    front={88: 124, 118: 75, 146: 16},
    rear={96: -192, 124: -144, 146: -92},
    half_width={90: 81, 116: 74, 146: 61},
    top={60: 138, 20: 143, -35: 145, -90: 142.5, -130: 137},
    crown=6,
    bow=(19, 16),
    taper=3,
    corner_radius=12,
    edge_radius=7,
)


def build() -> list[Piece]:
    car = Coachwork(LOWER, CABIN, floor={230: 21, 170: 19, -150: 19, -230: 27}, step=7, paint=PAINT)
    _draw_panels(car)
    _draw_glass(car)
    _draw_ends(car)
    car.axle("front", 141, radius=33, width=22, rim_share=0.7, spokes=10)
    car.axle("rear", -136, radius=33, width=22, rim_share=0.7, spokes=10)
    _furnish(car)
    return car.pieces()


def _draw_panels(car: Coachwork) -> None:
    side = side_view(50)
    front_door = [(-14, 27), (88, 27), (94, 36), (95, 70), (90, 90), (84, 97), (51, 117), (18, 132), (-2, 135.5)]
    car.panel("door_front_left", side, [*front_door, (-24, 136), (-16, 94)])
    rear_door = [(-14.8, 27), (-16.8, 94), (-24.8, 136), (-62, 135), (-90, 131), (-112, 122), (-122, 100), (-121, 82)]
    car.panel("door_rear_left", side, [*rear_door, (-104, 66), (-93, 48), (-88, 27)])
    car.bumper("bumper_front", 165, height=58)
    car.bumper("bumper_rear", -152, height=64)
    car.panel(
        "hood", top_view(68), [(117, -9), (117, 20), (112, 45), (102, 70), (170, 66), (212, 52), (218, 25), (219, -9)]
    )
    lid = [(-185, -20), (-184, 20), (-180, 45), (-171, 70), (-240, 70), (-240, -20)]
    car.panel("trunk", end_view(-160), [(-9, 70), (48, 70), (56, 82), (62, 96), (62, 112), (-9, 112)], plan=lid)
    car.coat("trim", side, rectangle(-100, 105, 0, 23))
    for door, x, z in (("door_front_left", 2, 83), ("door_rear_left", -98, 86)):
        car.handle(door, x, z)
    car.line("door_front_left", (-12, 30), (88, 90), depth=9)
    car.line("door_rear_left", (-87, 30), (-19, 92), depth=9)


def _draw_glass(car: Coachwork) -> None:
    side = side_view(50)
    arc = [(78, 96.5), (49, 114.5), (17, 129.5), (-3, 133), (-24, 133.7), (-62, 132.5), (-90, 128.5), (-118, 118)]
    car.coat("trim", side, [*arc, (-137, 106), (-131, 101), (-16, 96), (70, 94.8)])
    car.pane("window_front_left", side, [(70, 97.5), (47, 112.5), (16, 127.7), (-3, 131.2), (-18, 131.8), (-12, 97.7)])
    car.pane("window_rear_left", side, [(-23, 98), (-29, 131.8), (-62, 130.7), (-89, 126.7), (-106, 120), (-114, 102)])
    front = [(-9, 101), (30, 100.3), (55, 98.6), (68, 98), (69, 101), (63, 119), (54, 134), (30, 136.6), (-9, 137.4)]
    car.pane("windshield", end_view(15), front, border=1.8)
    rear = [(-9, 110), (30, 109.3), (60, 107.5), (63, 110), (58, 122), (50, 133.5), (28, 135.6), (-9, 136.3)]
    car.pane("rear_window", end_view(-95), rear, border=1.8)


def _draw_ends(car: Coachwork) -> None:
    front, rear = end_view(195), end_view(-195)
    car.coat("trim", front, [(-9, 59), (34, 59), (40, 68), (37, 71), (-9, 71.5)])
    for z in (62, 66.5):
        car.coat("metal", front, rectangle(-9, 33, z, z + 1))
    lamp = [(-181, 63), (-150, 62), (-120, 67), (-106, 76), (-128, 74.5), (-160, 70.5), (-177, 69)]
    car.coat("headlamp", corner_view(170), lamp, border=1.0)
    car.coat("trim", front, [(-9, 26), (50, 26), (52, 29), (43, 42), (-9, 42)])
    car.coat("trim", front, chamfered([(58, 28), (75, 28), (76, 44), (64, 40)], 2))
    car.coat("plate", front, rectangle(-9, 24, 44, 54))
    lamp = [(-186, 85), (-178, 81), (-135, 81), (-112, 90), (-116, 92), (-186, 91)]
    car.coat("tail_lamp", corner_view(-170), lamp, border=0.8)
    car.coat("plate", rear, rectangle(-9, 24, 75, 86), border=0.8)
    car.coat("trim", rear, [(-9, 0), (72, 0), (70, 31), (60, 38), (-9, 38)])
    car.coat("tail_lamp", rear, rectangle(52, 70, 44, 46.5))


def _furnish(car: Coachwork) -> None:
    car.fit("body", "lining", block((-95, 98), (0, 80), (20, 26)))
    car.fit("body", "lining", block((62, 100), (0, 74), (62, 91), rounding=7))  # dashboard
    car.fit("body", "lining", block((96, 208), (0, 58), (24, 62)))  # engine bay
    car.fit("body", "lining", block((180, 208), (58, 74), (26, 58)))
    car.fit("body", "metal", block((125, 185), (0, 32), (58, 76), rounding=4))  # engine
    car.fit("body", "trim", block((208, 214), (0, 66), (34, 52)))  # crash beams
    car.fit("body", "trim", block((-215, -209), (0, 66), (38, 56)))
    car.fit("body", "lining", block((-209, -100), (0, 58), (28, 60)))  # boot floor
    car.fit("body", "lining", block((-209, -175), (58, 76), (32, 64)))
    car.fit("body", "lining", block((-172, -122), (0, 70), (74, 97)))  # parcel shelf
    car.seat(-8, (11, 62), 50)
    car.seat(-96, (0, 58), 52, height=50)
    car.fit("body", "upholstery", block((-35, -25), (25, 48), (107, 123), rounding=4, lean=2))  # head rest
    car.steering_wheel(54, 36, 86)

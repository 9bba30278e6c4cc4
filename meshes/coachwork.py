"""Draws panels, panes and lamps on the left half of a body, and mirrors it into a vehicle. All in body space."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._models.model import Material
from crushform_gpu.meshes.gltf import Piece
from crushform_gpu.meshes.hull import Curve, Hull, follow
from crushform_gpu.meshes.sheet import Outline, Sheet, View, grown, rectangle, side_view, top_view
from crushform_gpu.meshes.solids import block, lathe, wheel

FINISHES = (
    Material("glass", (0.03, 0.055, 0.07, 0.72), 0.0, 0.05),
    Material("trim", (0.012, 0.012, 0.012, 1.0), 0.0, 0.6),
    Material("lining", (0.03, 0.03, 0.035, 1.0), 0.0, 0.9),
    Material("upholstery", (0.11, 0.1, 0.09, 1.0), 0.0, 0.9),
    Material("tyre", (0.016, 0.016, 0.016, 1.0), 0.0, 0.9),
    Material("rim", (0.7, 0.71, 0.73, 1.0), 0.6, 0.35),
    Material("metal", (0.4, 0.41, 0.43, 1.0), 0.6, 0.4),
    Material("headlamp", (0.9, 0.93, 1.0, 1.0), 0.1, 0.15),
    Material("tail_lamp", (0.5, 0.008, 0.008, 1.0), 0.1, 0.2),
    Material("amber_lamp", (0.9, 0.35, 0.01, 1.0), 0.1, 0.2),
    Material("plate", (0.8, 0.8, 0.76, 1.0), 0.0, 0.5),
)
MAIN_FINISHES = ("paint", "glass", "tyre")  # a mesh in any other finish has that finish in its name
SEAM_CM = 0.7
ARCH_DEGREES = np.linspace(0, 180, 17)


class Coachwork:
    """Every face has an owner (the body, a part or a pane) and a finish. Each pair of them becomes a mesh."""

    def __init__(self, lower: Hull, cabin: Hull, floor: Curve, step: float, paint: Material) -> None:
        self._materials = {material.name: material for material in (paint, *FINISHES)}
        self._floor = floor
        self._step = step
        self._fittings: list[tuple[str, str, Sheet]] = []
        self._trays: list[tuple[str, float]] = []

        body, rim = lower.left_half(step, lambda x, y: follow(floor, x))
        top, cabin_rim = cabin.left_half(step, lambda x, y: lower.top_at(x, y) - 1.5)
        # The cabin stands slightly sunk in the deck, and the opening is smaller than it, so no gap shows.
        footprint = np.concatenate([cabin_rim[::2, :2], [(cabin_rim[-1, 0], -9), (cabin_rim[0, 0], -9)]])
        _, opening = body.cut(top_view(cabin_rim[:, 2].min() - 5), grown(footprint, -4))
        self._skin = Sheet.joined([body.only(~opening), top])
        self._owner = np.full(len(self._skin.faces), "body", object)
        self._finish = np.full(len(self._skin.faces), "paint", object)
        self._underside = Sheet.from_grid(np.linspace(rim, rim * (1, 0, 1), 5)).flipped().welded()

    def _cut_tracing(self, view: View, outline: Outline) -> tuple[Array, Array]:
        source, inside = self._skin.cut(view, outline)
        self._owner, self._finish = self._owner[source], self._finish[source]
        return source, inside

    def _cut(self, view: View, outline: Outline) -> Array:
        return self._cut_tracing(view, outline)[1]

    def coat(self, finish: str, view: View, outline: Outline, border: float = 0.0) -> None:
        """Give an area another finish, whoever owns it, within a dark border."""
        if border:
            self.coat("trim", view, grown(outline, border))
        inside = self._cut(view, outline)
        self._finish[inside & (self._finish != "glass")] = finish

    def panel(self, name: str, view: View, outline: Outline, plan: Outline | None = None) -> None:
        """Take a part out of the body, and leave a dark seam around it. `plan` also bounds it, seen from above."""
        areas = [(view, outline)] + ([] if plan is None else [(top_view(0), plan)])
        for margin, owner, finish in ((SEAM_CM, "body", "trim"), (0, name, "paint")):
            inside = self._owner == "body"
            for each_view, each_outline in areas:
                source, within = self._cut_tracing(each_view, grown(each_outline, margin))
                inside = inside[source] & within
            self._owner[inside], self._finish[inside] = owner, finish

    def bumper(self, name: str, x: float, height: float) -> None:
        """All that is low and beyond `x`. The underside there goes with it, or it would be left jutting out."""
        self.panel(name, side_view(-1), rectangle(x, 2 * x, 0, height))
        self._trays.append((name, x))

    def pane(self, name: str, view: View, outline: Outline, border: float = 0.0) -> None:
        if border:
            self.coat("trim", view, grown(outline, border))
        inside = self._cut(view, outline)
        self._owner[inside], self._finish[inside] = name, "glass"

    def fit(self, owner: str, finish: str, sheet: Sheet) -> None:
        self._fittings.append((owner, finish, sheet))

    def side_at(self, x: float, z: float) -> float:
        """y of the skin's vertex nearest a place on the side."""
        vertices = self._skin.vertices[self._skin.vertices[:, 1] > 0.6 * self._skin.vertices[:, 1].max()]
        return float(vertices[np.hypot(vertices[:, 0] - x, vertices[:, 2] - z).argmin(), 1])

    def handle(self, door: str, x: float, z: float) -> None:
        """Never wider than the body, whose box sets the contacts."""
        y = min(self.side_at(x, z) + 1.4, self._skin.vertices[:, 1].max())
        self.fit(door, "metal", block((x - 9, x + 9), (y - 3.4, y), (z - 1.5, z + 1.5), rounding=1.2))

    def line(self, door: str, low: tuple[float, float], high: tuple[float, float], depth: float) -> None:
        """A card on the inside of a door, between two (x, z) corners."""
        xs, zs = (np.linspace(a, b, round((b - a) / (1.5 * self._step)) + 2) for a, b in zip(low, high, strict=True))
        points = np.array([[(x, self.side_at(x, z) - depth, z) for z in zs] for x in xs])
        points[[0, -1], :, 1] += depth - 2.5
        points[1:-1, [0, -1], 1] += depth - 2.5
        self.fit(door, "lining", Sheet.from_grid(points))

    def axle(self, name: str, x: float, radius: float, width: float, rim_share: float, spokes: int) -> None:
        """Open an arch, line it, and stand a wheel in it."""
        arch, outer = radius + 4.5, self.side_at(x, radius * 1.5)
        inner = outer - width - 6
        angle = np.radians(ARCH_DEGREES)
        rim = np.stack([x + arch * np.cos(angle), radius + arch * np.sin(angle)], axis=1)
        outline = np.concatenate([[(x + arch, 0)], rim, [(x - arch, 0)]])
        self.coat("trim", side_view(inner), grown(outline, 1.2))
        keep = ~self._cut(side_view(inner), outline)
        self._skin, self._owner, self._finish = self._skin.only(keep), self._owner[keep], self._finish[keep]
        _, gap = self._underside.cut(top_view(0), rectangle(x - arch, x + arch, inner, outer + 20))
        self._underside = self._underside.only(~gap)

        sills = follow(self._floor, np.array([x + arch, x - arch]))
        edge = np.concatenate([[(x + arch, sills[0])], rim, [(x - arch, sills[1])]])
        lip = np.array([(along, self.side_at(along, z) - 0.1, z) for along, z in edge])
        back = lip * (1, 0, 1) + (0, inner, 0)
        hub = np.broadcast_to((x, inner, sills.mean()), back.shape)
        for start, end in ((lip, back), (back, hub)):
            self.fit("body", "lining", Sheet.from_grid(np.linspace(start, end, 4)).welded())
        for finish, sheet in zip(("tyre", "rim"), wheel(radius, width, rim_share, spokes), strict=True):
            self.fit(f"wheel_{name}_left", finish, sheet.moved((x, outer - 1, radius)))

    def seat(self, x: float, y: tuple[float, float], z: float, height: float = 58.0) -> None:
        """`x` and `z` are where the cushion's top meets the back."""
        self.fit("body", "upholstery", block((x - 5, x + 48), y, (z - 16, z), 24, rounding=5))
        self.fit("body", "upholstery", block((x - 12, x + 2), y, (z - 6, z + height), 24, rounding=5, lean=16))

    def steering_wheel(self, x: float, y: float, z: float) -> None:
        """The one fitting that is not mirrored."""
        ring = lathe([(17 + 1.6 * np.cos(turn), 1.6 * np.sin(turn)) for turn in np.linspace(0, 2 * np.pi, 6)], 16)
        both = Sheet.joined([ring, block((-16, 16), (-1.5, 4), (-4, 3), 40, rounding=1)])
        facing_driver = np.array([(0, -1, 0), (0.92, 0, -0.39), (0.39, 0, 0.92)])
        self.fit("steering", "trim", Sheet(both.vertices @ facing_driver + (x, y, z), both.faces))

    def pieces(self) -> list[Piece]:
        halves: dict[tuple[str, str], list[Sheet]] = {}
        for owner, finish in sorted(set(zip(self._owner, self._finish, strict=True))):
            halves[owner, finish] = [self._skin.only((self._owner == owner) & (self._finish == finish))]
        fittings, underside = list(self._fittings), self._underside
        for bumper, x in self._trays:
            is_tray = underside.centres()[:, 0] / x > 1
            fittings.append((bumper, "lining", underside.only(is_tray)))
            underside = underside.only(~is_tray)
        for owner, finish, sheet in [*fittings, ("underside", "lining", underside)]:
            halves.setdefault((owner, finish), []).append(sheet)

        pieces = []
        for (owner, finish), sheets in halves.items():
            name = owner if finish in MAIN_FINISHES else f"{owner}_{finish}"
            left, material = Sheet.joined(sheets), self._materials[finish]
            if "left" in owner:
                pieces += [Piece(name, left, material), Piece(name.replace("left", "right"), left.mirrored(), material)]
            else:
                pieces.append(Piece(name, left if owner == "steering" else _with_mirror_image(left), material))
        return sorted(pieces, key=lambda piece: piece.name)


def _with_mirror_image(left: Sheet) -> Sheet:
    """Joined along y = 0 alone, so that creases elsewhere stay sharp."""
    count = len(left.vertices)
    twin = np.arange(count) + np.where(np.abs(left.vertices[:, 1]) < 1e-6, 0, count)
    right = left.mirrored()
    both = Sheet(np.concatenate([left.vertices, right.vertices]), np.concatenate([left.faces, twin[right.faces]]))
    return both.only(np.arange(len(both.faces)))

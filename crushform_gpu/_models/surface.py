"""What the engine needs to know of a model's shape, sampled once into small fixed-size arrays."""

from dataclasses import dataclass

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._models.even_points import by_area
from crushform_gpu._models.model import SIDES, Model
from crushform_gpu._models.outer_skin import Spots, Triangles, look_from_outside
from crushform_gpu._models.panels import Panel, sheet_moments
from crushform_gpu._models.raster import MISS, Section, recess
from crushform_gpu._sample_counts import (
    BODY_POINTS,
    PANE_GRID,
    PROFILE_SAMPLES,
    SKIN_SAMPLES,
    TARGET_TRIANGLES,
    UNIT_POINTS,
)

SIDE_NORMALS = np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1)], float)
DOOR_HEIGHT_SHARES = (0.4, 0.33, 0.26, 0.2)  # of the body's height: a side's middle is at the first that is not glass
PROFILE_INSET_SHARE = 0.02  # of the span, at each end
ARCH_DEPTH_SHARE = 0.08  # of the width: a ray that goes deeper than this behind the skin has found an opening


@dataclass(frozen=True, eq=False)
class Surface:
    """Float32, in body space and cm. T targets, P panes, H hinged parts."""

    target_names: tuple[str, ...]  # the panes, then the parts, then the five sides, then "body"
    target_middle: Array  # (T, 2, 3) a point on the middle of the outer surface, and the outward unit normal there
    target_triangles: Array  # (T, TARGET_TRIANGLES, 4, 3) outer triangles drawn by area: three corners, outward normal
    skin: Array  # (6, SKIN_SAMPLES, 3) the foremost skin seen from +x, -x, +y, -y, +z, -z; foremost first
    profiles: Array  # (4, PROFILE_SAMPLES, 3) even skin points across front, rear, left, right, from C1's end to C6's
    body_points: Array  # (BODY_POINTS, 3) by area over the skin, the underside included
    is_fixed_metal: Array  # (BODY_POINTS,) bool: on no pane or part
    pane_points: Array  # (P, UNIT_POINTS, 3) the same over each pane
    part_points: Array  # (H, UNIT_POINTS, 3) and over each part, less its panes
    pane_box: Array  # (P, 2, 3) least and greatest corner
    pane_frame: Array  # (P, 4, 3) the corner of the pane's rectangle, its unit axes u and v, the outward normal u x v
    pane_extent: Array  # (P, 2) the rectangle's size along u and v
    pane_map: Array  # (P, PANE_GRID, PANE_GRID, 7) per cell [u, v]: nearest surface point, outward normal, cover
    part_box: Array  # (H, 2, 3) of the part's own meshes, less its panes
    part_centre: Array  # (H, 3) centre of mass, as a uniform sheet
    part_spread: Array  # (H, 3, 3) [cm^2] second moments about that centre, per unit of mass


def sample_surface(model: Model) -> Surface:
    """Deterministic, and indifferent to winding, interiors and the size of the triangles."""
    triangles = Triangles.of(model)
    box = triangles.box()
    (*sides, underside), skin = look_from_outside(triangles)
    body = Spots.joined(sides)
    if not body:
        body = Spots.at_centres(triangles, np.arange(len(triangles.area)), SIDE_NORMALS[4])

    def panel(what: str, name: str, is_own: Array) -> Panel:
        if not is_own.any():
            raise InputError(f"model {model.name!r}: the {what} {name!r} has no triangle with an area")
        return Panel(triangles, np.flatnonzero(is_own), body.only(is_own[body.triangle]), box.mean(axis=0), PANE_GRID)

    panes = [panel("pane", pane.name, triangles.pane == index) for index, pane in enumerate(model.panes)]
    parts = [panel("part", part.name, triangles.part == index) for index, part in enumerate(model.parts)]
    moments = [sheet_moments(triangles, np.flatnonzero(triangles.part == index)) for index in range(len(parts))]

    heights = [model.bumper_height_cm] * 2 + [model.sill_height_cm] * 2
    contours = [_Contour(triangles, box, side, height) for side, height in enumerate(heights)]
    points = [contours[0].middle, contours[1].middle, *(_door_middle(triangles, box, side) for side in (2, 3))]
    points.append(_Contour(triangles, box, 4, box[:, 1].mean()).middle)
    side_middles = list(np.stack([points, SIDE_NORMALS], axis=1))
    spots = [*(unit.spots for unit in panes + parts), *(side or body for side in sides), body]

    everywhere = Spots.joined([body, underside])
    dense = by_area(everywhere.area, BODY_POINTS)

    return Surface(
        target_names=(*(pane.name for pane in model.panes), *(part.name for part in model.parts), *SIDES, "body"),
        target_middle=_stack([unit.middle() for unit in panes + parts] + side_middles + side_middles[4:], 2, 3),
        target_triangles=_stack([each.draw(triangles, TARGET_TRIANGLES) for each in spots], TARGET_TRIANGLES, 4, 3),
        skin=_stack(list(skin), SKIN_SAMPLES, 3),
        profiles=_stack([contour.profile for contour in contours], PROFILE_SAMPLES, 3),
        body_points=everywhere.point[dense].astype(np.float32),
        is_fixed_metal=((triangles.pane < 0) & (triangles.part < 0))[everywhere.triangle[dense]],
        pane_points=_stack([_by_area(pane.spots, UNIT_POINTS) for pane in panes], UNIT_POINTS, 3),
        part_points=_stack([_by_area(part.spots, UNIT_POINTS) for part in parts], UNIT_POINTS, 3),
        pane_box=_stack([pane.box for pane in panes], 2, 3),
        pane_frame=_stack([pane.frame for pane in panes], 4, 3),
        pane_extent=_stack([pane.extent for pane in panes], 2),
        pane_map=_stack([pane.cell_map() for pane in panes], PANE_GRID, PANE_GRID, 7),
        part_box=_stack([part.box for part in parts], 2, 3),
        part_centre=_stack([centre for centre, _ in moments], 3),
        part_spread=_stack([spread for _, spread in moments], 3, 3),
    )


def _by_area(spots: Spots, count: int) -> Array:
    return spots.point[by_area(spots.area, count)]


def _stack(rows: list[Array], *shape: int) -> Array:
    return np.array(rows, np.float32, order="C").reshape(len(rows), *shape)


class _Contour:
    """The outer skin of one side where a plane cuts it: at the height `at`, or for the roof at y = `at`."""

    def __init__(self, triangles: Triangles, box: Array, side: int, at: float) -> None:
        out, sign = side // 2, -1 if side % 2 else 1
        cut, along = ((2, 1), (2, 0), (1, 0))[out]
        corners = triangles.corners
        section = Section(corners[cut], corners[along], sign * corners[out], at)
        if not section:
            at = corners[cut].flat[np.abs(corners[cut] - at).argmin()]
            section = Section(corners[cut], corners[along], sign * corners[out], at)

        low, high = section.span
        inset = PROFILE_INSET_SHARE * (high - low)
        even = np.linspace(low + inset, high - inset, PROFILE_SAMPLES)
        wanted = np.append(even[::-1] if along == 1 else even, np.clip(box[:, along].mean(), low, high))
        # Rays between the wanted ones find the edges of an arch, and those at the ends cannot miss.
        places = np.unique(np.concatenate([wanted, np.linspace(low, high, 2 * PROFILE_SAMPLES)]))
        depth, triangle = section.foremost(places)
        is_skin = (triangle != MISS) & ~triangles.is_wheel[triangle]
        if out == 1:
            is_skin &= recess(np.where(is_skin, depth, -np.inf)) <= ARCH_DEPTH_SHARE * (box[1, 1] - box[0, 1])
        if not is_skin.any():
            is_skin = triangle != MISS

        points = np.full((len(wanted), 3), at, float)
        points[:, along] = wanted
        points[:, out] = sign * np.interp(wanted, places[is_skin], depth[is_skin])
        self.profile, self.middle = points[:-1], points[-1]
        ray = np.searchsorted(places, wanted[-1])
        self.middle_is_metal = bool(is_skin[ray] and triangles.pane[triangle[ray]] < 0)


def _door_middle(triangles: Triangles, box: Array, side: int) -> Array:
    middles = []
    for share in DOOR_HEIGHT_SHARES:
        contour = _Contour(triangles, box, side, box[0, 2] + share * (box[1, 2] - box[0, 2]))
        if contour.middle_is_metal:
            return contour.middle
        middles.append(contour.middle)
    return middles[0]

"""What the engine needs to know of a model's shape, sampled once into small fixed-size arrays."""

from dataclasses import dataclass

from crushform_gpu._arrays import Array

TARGET_TRIANGLES = 1024
SKIN_SAMPLES = 96
PROFILE_SAMPLES = 36
PANE_GRID = 32


@dataclass(frozen=True, eq=False)
class Surface:
    """All float32, in body space and cm. T targets, P panes, H hinged parts."""

    target_names: tuple[str, ...]  # the panes, then the parts, then the five sides, then "body"
    target_middle: Array  # (T, 2, 3) a point on the middle of the outer surface, and the outward unit normal there
    target_triangles: Array  # (T, TARGET_TRIANGLES, 4, 3) outer triangles drawn by area: three corners, outward normal
    skin: Array  # (6, SKIN_SAMPLES, 3) the foremost skin seen from +x, -x, +y, -y, +z, -z; foremost first
    profiles: Array  # (4, PROFILE_SAMPLES, 3) even skin points across front, rear, left, right, from C1's end to C6's
    pane_box: Array  # (P, 2, 3) least and greatest corner
    pane_frame: Array  # (P, 4, 3) the corner of the pane's rectangle, its unit axes u and v, the outward normal u x v
    pane_extent: Array  # (P, 2) the rectangle's size along u and v
    pane_map: Array  # (P, PANE_GRID, PANE_GRID, 7) per cell [u, v]: nearest surface point, outward normal, cover
    part_box: Array  # (H, 2, 3) of the part's own meshes, less its panes
    part_centre: Array  # (H, 3) centre of mass, as a uniform sheet
    part_spread: Array  # (H, 3, 3) [cm^2] second moments about that centre, per unit of mass

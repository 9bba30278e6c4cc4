"""The ground as an image: a grid that shows scale and motion, and soft shadows."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from crushform_gpu._arrays import Array
from crushform_gpu._views.geometry import outline

BACKDROP = (74, 79, 87)  # sRGB; the ground fades into it, so there is no horizon
_ROAD = (116, 120, 127)
_PIXELS = 1024


def ground_image(casters: list[Array], origin_m: Array, half_m: float, sun: Array) -> Array:
    """(n, n, 3) uint8 of the square `half_m` around the origin, first row at +y. Casters are convex (k, 3) points."""
    pixel_m = 2 * half_m / _PIXELS
    across = (np.arange(_PIXELS, dtype=np.float32) + 0.5) * np.float32(pixel_m) - np.float32(half_m)
    light = np.ones((_PIXELS, _PIXELS), np.float32)
    for direction, darkness, blur_m in ((sun, 0.4, 0.1), (np.array([0, 0, 1]), 0.55, 0.14)):
        mask = Image.new("L", (_PIXELS, _PIXELS))
        pen = ImageDraw.Draw(mask)
        for points in casters:
            if points[:, 2].max() > 0 and (
                direction is sun or points[:, 2].min() < 0.4
            ):  # the sky lights what is under
                flat = outline(points[:, :2] - points[:, 2:].clip(0) * direction[:2] / direction[2])
                pen.polygon(((flat + half_m) / pixel_m).ravel().tolist(), fill=255)
        light *= 1 - darkness / 255 * np.asarray(mask.filter(ImageFilter.GaussianBlur(blur_m / pixel_m)), np.float32)

    spacing_m = 1 if half_m < 40 else 10
    x_lines, y_lines = (
        (1 - np.abs((across + place % spacing_m + spacing_m / 2) % spacing_m - spacing_m / 2) / pixel_m).clip(0)
        for place in origin_m[:2].tolist()
    )
    light *= 1 + 0.09 * np.maximum(x_lines, y_lines[:, None])
    near = (1 - (across**2 + across[:, None] ** 2) / half_m**2).clip(0) ** 3
    colors = np.array(BACKDROP, np.float32) + near[..., None] * np.subtract(_ROAD, BACKDROP, dtype=np.float32)
    return np.rint(colors * (1 + (light - 1) * (8 * near).clip(0, 1))[..., None]).astype(np.uint8)[::-1]

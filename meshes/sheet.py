"""A triangle mesh that can be cut along outlines, the way panels are drawn on a body."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from crushform_gpu._arrays import Array

Outline: TypeAlias = Sequence[tuple[float, float]] | Array

SNAP_CM = 0.12  # a vertex this near a cut lies on it, which spares the thinnest slivers


@dataclass(frozen=True)
class View:
    """A parallel projection, of the faces that lie further than `beyond` along `towards`."""

    across: tuple[float, float, float]
    up: tuple[float, float, float]
    towards: tuple[float, float, float]
    beyond: float


def side_view(y: float) -> View:
    """Outlines are (x, z)."""
    return View((1, 0, 0), (0, 0, 1), (0, 1, 0), y)


def top_view(z: float) -> View:
    """Outlines are (x, y)."""
    return View((1, 0, 0), (0, 1, 0), (0, 0, 1), z)


def end_view(x: float) -> View:
    """The front ahead of a positive `x`, or the rear behind a negative one. Outlines are (y, z)."""
    return View((0, 1, 0), (0, 0, 1), (np.sign(x), 0, 0), abs(x))


def corner_view(x: float) -> View:
    """As `end_view`, from 45 degrees to the left, for what wraps round a corner. Outlines are (y - |x|, z)."""
    return View((-np.sign(x), 1, 0), (0, 0, 1), (np.sign(x), 0, 0), abs(x))


def rectangle(left: float, right: float, bottom: float, top: float, chamfer: float = 0.0) -> Array:
    corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)], float)
    return chamfered(corners, chamfer) if chamfer else corners


def chamfered(outline: Outline, distance: float) -> Array:
    points = np.array(outline, float)
    steps = [np.roll(points, shift, axis=0) - points for shift in (1, -1)]
    ends = [points + step * np.minimum(distance / np.hypot(*step.T), 0.3)[:, None] for step in steps]
    return np.stack(ends, axis=1).reshape(-1, 2)


def grown(outline: Outline, distance: float) -> Array:
    """The outline with every edge moved outwards."""
    points = np.array(outline, float)
    edges = np.roll(points, -1, axis=0) - points
    turn = np.sign(np.sum(points[:, 0] * edges[:, 1] - points[:, 1] * edges[:, 0]))
    after = turn * np.stack([edges[:, 1], -edges[:, 0]], axis=1) / np.hypot(*edges.T)[:, None]
    before = np.roll(after, 1, axis=0)
    return points + distance * (before + after) / (1 + np.sum(before * after, axis=1))[:, None]


def _inside(points: Array, outline: Array) -> Array:
    inside = np.zeros(len(points), bool)
    for start, end in zip(outline, np.roll(outline, -1, axis=0), strict=True):
        if start[1] != end[1]:
            crossing = start[0] + (points[:, 1] - start[1]) * (end[0] - start[0]) / (end[1] - start[1])
            inside ^= ((start[1] > points[:, 1]) != (end[1] > points[:, 1])) & (points[:, 0] < crossing)
    return inside


@dataclass
class Sheet:
    vertices: Array  # [cm] (n, 3)
    faces: Array  # (m, 3), counter-clockwise seen from outside

    @classmethod
    def from_grid(cls, points: Array) -> Self:
        """From (rows, columns, 3) points. The outside is where row direction x column direction points."""
        index = np.arange(points.shape[0] * points.shape[1]).reshape(points.shape[:2])
        quads = np.stack([index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]], axis=-1).reshape(-1, 4)
        return cls(points.reshape(-1, 3).astype(float), quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))

    @classmethod
    def joined(cls, sheets: Sequence["Sheet"]) -> Self:
        starts = np.cumsum([0] + [len(sheet.vertices) for sheet in sheets[:-1]])
        faces = [sheet.faces + start for sheet, start in zip(sheets, starts, strict=True)]
        return cls(np.concatenate([sheet.vertices for sheet in sheets]), np.concatenate(faces))

    def only(self, faces: Array) -> "Sheet":
        used, index = np.unique(self.faces[faces], return_inverse=True)
        return Sheet(self.vertices[used], index.reshape(-1, 3))

    def welded(self) -> "Sheet":
        keys = np.round(self.vertices * 997).astype(int)  # a prime keeps round coordinates off the rounding edges
        _, first, index = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        faces = index.reshape(-1)[self.faces]
        return Sheet(self.vertices[first], faces).only((faces != np.roll(faces, 1, axis=1)).all(axis=1))

    def flipped(self) -> "Sheet":
        return Sheet(self.vertices, self.faces[:, ::-1])

    def mirrored(self) -> "Sheet":
        return Sheet(self.vertices * (1, -1, 1), self.faces).flipped()

    def moved(self, offset: Sequence[float] | Array) -> "Sheet":
        return Sheet(self.vertices + offset, self.faces)

    def centres(self) -> Array:
        return self.vertices[self.faces].mean(axis=1)

    def vertex_normals(self) -> Array:
        corners = self.vertices[self.faces]
        areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals = np.zeros_like(self.vertices)
        np.add.at(normals, self.faces, areas[:, None])
        return normals / np.linalg.norm(normals, axis=1, keepdims=True)

    def cut(self, view: View, outline: Outline) -> tuple[Array, Array]:
        """Split faces along an outline. Returns each face's index before the cut, and whether it is inside."""
        points = np.array(outline, float)
        axes = np.array([view.across, view.up], float).T
        source = np.arange(len(self.faces))
        in_view = self.centres() @ view.towards > view.beyond
        for start, end in zip(points, np.roll(points, -1, axis=0), strict=True):
            length = np.hypot(*(end - start))
            along = (end - start) / length
            flat = self.vertices @ axes - start
            source = source[self._split(flat @ along / length, flat @ (-along[1], along[0]), in_view[source])]
        return source, in_view[source] & _inside(self.centres() @ axes, points)

    def _split(self, along: Array, aside: Array, in_view: Array) -> Array:
        """Split the faces that the segment `aside` = 0, 0 < `along` < 1 crosses, and their neighbours to match."""
        aside = np.where(np.abs(aside) < SNAP_CM, 0, aside)
        first, second = self.faces, np.roll(self.faces, -1, axis=1)
        crossed = aside[first] * aside[second] < 0
        share = np.divide(aside[first], aside[first] - aside[second], out=np.zeros(first.shape), where=crossed)
        place = along[first] + share * (along[second] - along[first])
        on_line = crossed | (aside[first] == 0)
        touched = in_view & (on_line & (place > 0)).any(axis=1) & (on_line & (place < 1)).any(axis=1)

        count = len(self.vertices)
        keys = np.minimum(first, second) * count + np.maximum(first, second)
        split = np.unique(keys[crossed & touched[:, None]])
        low, high = np.divmod(split, count)
        weight = (aside[low] / (aside[low] - aside[high]))[:, None]
        self.vertices = np.concatenate(
            [self.vertices, self.vertices[low] * (1 - weight) + self.vertices[high] * weight]
        )

        source = np.arange(len(self.faces))
        for _ in range(2):  # a line crosses two edges of a face at most
            ends = self.faces, np.roll(self.faces, -1, axis=1)
            keys = np.where(np.maximum(*ends) < count, np.minimum(*ends) * count + np.maximum(*ends), -1)
            is_split = np.isin(keys, split)
            rows = np.flatnonzero(is_split.any(axis=1))
            edge = is_split[rows].argmax(axis=1)
            start, end, apex = (self.faces[rows, (edge + shift) % 3] for shift in range(3))
            middle = count + np.searchsorted(split, keys[rows, edge])
            self.faces = np.concatenate([self.faces, np.stack([middle, end, apex], axis=1)])
            self.faces[rows] = np.stack([start, middle, apex], axis=1)
            source = np.concatenate([source, source[rows]])
        return source

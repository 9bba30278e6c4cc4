"""A profile's rules for real crashes, as rows for the device: crush by face, buckles, and the curves of chance."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.setup.shapes import surface_of, tiled
from crushform_gpu._inputs.kinds import Kind
from crushform_gpu._models.roles import deck
from crushform_gpu._settings.shapes import FACES
from crushform_gpu.kernels.constants import CURVE_PLACES, Curve, Face, Role

_CAR_HOOD_CM = 115.0  # a shorter deck rises less
_LEAST_DECK_CM = 40.0
_REAR_SHARE = 0.6  # a trunk's lid rises less than a hood
_FOLD_SHARE = 0.45  # of the hood's rise, that a fender folds outwards
_NEVER = -1e4  # as a logit


def faces(kinds: list[Kind]) -> Array:
    """Face rows (kinds, faces)."""
    rows = Face.rows(len(kinds) * len(FACES), stiffness=1).reshape(len(kinds), -1)
    for own, kind in zip(rows, kinds, strict=True):
        for face, values in kind.values["profile.crush_by_face"].items():
            own[FACES.index(face)] = tuple(values[name] for name in Face.fields)
    return rows


def curves(kinds: list[Kind]) -> Array:
    """Curve rows (kinds, roles, the lesser and the worse failure, faces)."""
    rows = Curve.rows(len(kinds) * len(Role) * 2 * len(FACES), base=_NEVER).reshape(len(kinds), -1, 2, len(FACES))
    for own, kind in zip(rows, kinds, strict=True):
        for outcome, by_face in kind.values["profile.chances"].items():
            for face, values in by_face.items():
                own[(*CURVE_PLACES[outcome], FACES.index(face))] = tuple(values[name] for name in Curve.fields)
    return rows


def buckles(kind: Kind) -> Array:
    """(tiles, 2, LANES): how far each node goes in y and z, for each cm that a crushed end buckles.

    A deck rises to a ridge across its middle. The fenders beside it fold out at the ridge, and in next to it.
    """
    model, layout, shape = kind.model, kind.layout, np.zeros((*kind.layout.resolution, 2))
    if kind.values["profile.buckle"] == 0:
        return tiled(shape)
    x, y, z = np.moveaxis(layout.nodes, -1, 0)
    outboard = (y - model.bounds_cm[:, 1].mean()) / (model.size_cm[1] / 2)
    for sign, share in ((1, 1.0), (-1, _REAR_SHARE)):
        length, height = deck(model, surface_of(model), sign)
        inwards = (model.bounds_cm[(1 + sign) // 2, 0] - x) * sign
        # The ridge and the foot lie on layers of nodes, so that the one is sharp and the other spares the glass.
        layers = np.sort(inwards[:, 0, 0])
        foot = layers[max(np.searchsorted(layers, length + 0.25 * layout.cell_cm[0]) - 1, 0)]
        between = layers[(layers > 0) & (layers < foot)]
        if length < _LEAST_DECK_CM or not len(between):
            continue
        ridge = between[np.abs(between - 0.55 * length).argmin()]
        tent = np.interp(inwards, [0, ridge, foot], [0, 1, 0]) * share * min((length / _CAR_HOOD_CM) ** 0.5, 1.2)
        pleats = np.where(tent > 0, np.cos(np.pi * (inwards - ridge) / max(layout.cell_cm[0], length / 4)), 0)
        is_fender = np.interp(np.abs(outboard), [0.5, 0.8], [0, 1]) * np.interp(z / height, [0.3, 0.6], [0, 1])
        is_deck = np.interp(np.abs(outboard), [0.6, 1.05], [1, 0.15]) * np.interp(z / height, [0.65, 0.95], [0, 1])
        shape += np.stack([np.sign(outboard) * pleats * is_fender * _FOLD_SHARE * tent.max(), tent * is_deck], axis=-1)
    return tiled(shape)

"""How a hit's depth depends on the face that it strikes, and on the width and place of the contact."""

from typing import Any

from crushform_gpu.kernels.algebra import clamp
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.launch import Float, Int, Row, func
from crushform_gpu.kernels.views import Values

FACE_COUNT = 3  # front, rear and side; the roof counts as a side
LEAST_WIDTH_CM, USUAL_WIDTH_CM = 25.0, 100.0  # of a contact
RAIL_OFFSET = 0.5  # from here to an end's corner, real crush grows no further
_EVEN_FROM, _EVEN_BY = 0.85, 0.95  # shares of a face that a contact covers, as it comes to load all of it alike
_EVEN_SAVING = 0.12  # of a tapered dent's greatest depth, when the same crush is spread evenly


def face_of(hit: Row) -> Int:
    return ti.min(hit.side, FACE_COUNT - 1)


def along_face(hit: Row, values: Any) -> Float:
    """The component that runs along the struck face: y on an end, and x on a side."""
    return ti.select(hit.side < 2, values[1], values[0])


@func
def contact_of(definition: Row, vehicle: Row, hit: Row) -> Values:
    """The stretch of the face that is struck [cm]; and its middle's `offset`, from -1 to 1 between the corners."""
    scale = along_face(hit, vehicle.scale)
    low, high = along_face(hit, definition.box_low) * scale, along_face(hit, definition.box_high) * scale
    place, half = along_face(hit, hit.point), hit.patch[0] / 2
    first, last = clamp(place - half, low, high), clamp(place + half, low, high)
    evenness = clamp(((last - first) / (high - low) - _EVEN_FROM) / (_EVEN_BY - _EVEN_FROM), 0.0, 1.0)
    return Values(first=first, last=last, offset=(first + last - low - high) / (high - low), evenness=evenness)


def least_delta_v(c: Constants, definition: Row, hit: Row) -> Float:
    return definition.min_delta_v + c.faces[definition.kind * FACE_COUNT + face_of(hit)].extra_delta_v


def crumples(definition: Row, hit: Row) -> Int:
    """A press, and so a scrape, stays flat."""
    return (definition.taper + definition.buckle > 0) & (hit.patch[0] > 0) & (hit.press_cm == 0) & (hit.delta_v > 0)


@func
def asked_depth(c: Constants, definition: Row, vehicle: Row, hit: Row) -> Float:
    """[cm] Before any cap."""
    depth = definition.stiffness * ti.max(hit.delta_v - definition.min_delta_v, 0.0)
    if definition.has_faces != 0 or definition.taper > 0:
        face, contact = c.faces[definition.kind * FACE_COUNT + face_of(hit)], contact_of(definition, vehicle, hit)
        narrowness = hold(ti.log(USUAL_WIDTH_CM / ti.max(contact.last - contact.first, LEAST_WIDTH_CM)))
        depth = definition.stiffness * face.stiffness * ti.max(hit.delta_v - least_delta_v(c, definition, hit), 0.0)
        offset = ti.min(ti.abs(contact.offset), ti.select(hit.side < 2, RAIL_OFFSET, 1.0))
        depth *= ti.exp(face.narrowing * narrowness + face.off_centre * offset * offset)
        depth *= 1 - _EVEN_SAVING * contact.evenness * float(definition.taper > 0)
    return depth

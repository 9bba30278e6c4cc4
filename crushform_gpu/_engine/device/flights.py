"""Where thrown things are at a time."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu.kernels.constants import Ground
from crushform_gpu.kernels.flight import Whereabouts, settle
from crushform_gpu.kernels.records import floats
from crushform_gpu.kernels.state import Flight
from crushform_gpu.kernels.tables import Table


def whereabouts(flights: Array, grounds: Array, ages: Array) -> Array:
    """Whereabouts rows, from a Flight, a Ground and an age [s] for each."""
    found = np.empty(len(flights), Whereabouts.dtype)
    if len(found):
        given = Table(Flight).lend(flights), Table(Ground).lend(grounds), Table(floats()).lend(ages.astype(np.float32))
        with Table(Whereabouts).filling(found) as table:
            settle(*given, len(found), table)
    return found

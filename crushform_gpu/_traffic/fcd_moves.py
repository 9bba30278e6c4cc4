"""What SUMO does to a vehicle that is no driving: it parks it beside the road, or stops it after a collision."""

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, row_count, take
from crushform_gpu._traffic.boxes import heading, norm
from crushform_gpu._traffic.tracks import latest_before

_STANDING_SPEED = 0.5  # [m/s]
_MIN_JUMP_M = 1.5  # under half a lane
_ROUNDING_M = 0.02  # positions are written in centimetres
_ACCELERATION = 3.0  # [m/s^2] a little over a default car's
_EMERGENCY_DECELERATION = 9.0  # [m/s^2] a default car's
_MAX_STEP_SECONDS = 1.0


class Moves:
    """Takes batches of samples at the front bumper, each later than the last. A `lane` of 0 is unknown."""

    def __init__(self) -> None:
        self._held: list[Columns] = []  # the latest time step
        self._set_back: list[Columns] = []

    def explain(self, window: Columns) -> Columns:
        """The samples with the velocities at which they were reached, and `off_road` where that was no drive."""
        count = row_count(window)
        both = concatenate([window | {"is_parked": np.zeros(count, bool)}, *self._held])
        order = np.lexsort((both["time"], both["vehicle"]))
        now = take(both, order)
        # Each sample's predecessor; a vehicle's first sample is its own.
        follows = np.append(False, (np.diff(now["vehicle"]) == 0) & (np.diff(now["time"]) > 0))
        before = take(now, np.arange(len(order)) - follows)
        seconds = np.where(follows, now["time"] - before["time"], 1.0)
        is_parked, off_road = _parking(before, now, seconds, follows)
        velocity, is_set_back = _velocity_before_stop(before, now, seconds)
        now |= {"is_parked": is_parked, "velocity": velocity}
        if is_set_back.any():
            steps = {"vehicle": now["vehicle"], "start": before["time"], "end": now["time"], "velocity": velocity}
            self._set_back.append(take(steps, is_set_back))
        self._held = [take(now, now["time"] == now["time"].max())]
        samples = take(now | {"off_road": off_road}, order < count)
        del samples["lane"], samples["is_parked"]
        return samples

    def before_stops(self, touches: Columns) -> Columns:
        """The touches, with the true velocity of each party whose move in that step SUMO cut short."""
        if not self._set_back:
            return touches
        steps, vehicle, time = concatenate(self._set_back), touches["vehicle"], np.repeat(touches["time"], 2)
        step = latest_before(steps["vehicle"], steps["start"], vehicle.ravel(), time)
        within = ((step >= 0) & (time <= steps["end"][step])).reshape(-1, 2, 1)
        return touches | {"velocity": np.where(within, steps["velocity"][step].reshape(-1, 2, 2), touches["velocity"])}


def _parking(before: Columns, now: Columns, seconds: Array, follows: Array) -> tuple[Array, Array]:
    """Which samples are parked, and which are reached by parking, staying parked or pulling out.

    FCD shows a parked vehicle only by a jump to the roadside and back, in which its lane stays the same.
    """
    move, forward = now["position_m"] - before["position_m"], heading(before["yaw_deg"])
    ahead = np.abs(np.sum(move * forward, axis=1))
    sideways = np.abs(move[:, 1] * forward[:, 0] - move[:, 0] * forward[:, 1])
    earlier, later = (np.nan_to_num(norm(end["velocity"]), nan=ahead / seconds) for end in (before, now))
    # On a bend, a long step is partly sideways too.
    is_too_far = norm(move) > _MIN_JUMP_M + 1.3 * np.maximum(earlier, later) * seconds
    jumps = (sideways > _MIN_JUMP_M) & ((sideways > _MIN_JUMP_M + 0.3 * ahead) | is_too_far)
    jumps &= (now["lane"] == before["lane"]) & (np.minimum(earlier, later) < _STANDING_SPEED)
    stays = follows & (norm(move) < _ROUNDING_M)
    arrival = np.maximum.accumulate(np.where(stays, 0, np.arange(len(stays))))
    # Without a lane, the jump may have been a change of lane in a queue.
    parks = jumps & (later < _STANDING_SPEED) & (now["lane"] != 0)
    # A jump from one standstill to another goes alternately off the road and back onto it.
    returns = parks & follows & np.roll((parks | now["is_parked"])[arrival], 1)
    is_parked = ((parks & ~returns) | now["is_parked"])[arrival]
    return is_parked, jumps | is_parked | (follows & np.roll(is_parked, 1))


def _velocity_before_stop(before: Columns, now: Columns, seconds: Array) -> tuple[Array, Array]:
    """The velocity at which each sample was reached, and whether the vehicle was then set back.

    With --collision.stoptime, the step of a collision is driven in full, and then logged with a lower speed. A vehicle
    that has driven deep into another is also set back, and logged as standing.
    """
    forward = heading(now["yaw_deg"])
    travel = np.sum((now["position_m"] - before["position_m"]) * forward, axis=1) / seconds
    earlier, logged, rounding = norm(before["velocity"]), norm(now["velocity"]), _ROUNDING_M / seconds
    is_steady = np.abs(travel - earlier) <= rounding
    is_lowered = logged < np.where(is_steady, travel - rounding, 0.8 * travel - rounding)
    is_lowered &= travel <= earlier + _ACCELERATION * seconds + rounding
    # Braking to a halt within a step covers at most half of the way that the earlier speed would.
    is_set_back = is_lowered & (logged < 0.05) & (travel < earlier) & (seconds <= _MAX_STEP_SECONDS)
    is_set_back &= (travel > earlier / 2 + rounding) | (earlier > _EMERGENCY_DECELERATION * seconds)
    speed = np.where(is_steady | is_set_back, earlier, travel)
    return np.where(is_lowered[:, None], forward * speed[:, None], now["velocity"]), is_set_back

"""The state in a file of format 1, as format 2 names it.

This reader is frozen. It shares no layout and no number with the engine, so that neither can drift under the other.
"""

from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._engine.stored import Stored

# Format 1 kept rows as plain matrices. These are their columns, by name and width; "" is one that format 2 lacks.
_BODY = (
    "offset:2 heading:2 velocity:2 spin half:2 centre:2 inverse_mass inverse_inertia throttle brake steer dirt still "
    "path:3 :5 last_delta_v:3 acceleration:3"
)
_BODY_CODES = "cell:2 mode scene definition :6"
_VEHICLE, _SHAPE = "definition key aim_count dent_count", "scale:3 least:3 greatest:3"
_PART = "state mount angle rate travel settling"
_TRUNK = ":1 phase attention lean:2 rate:2 locked:2 since_yield"
_FLIGHT = "position:3 velocity:3 rotation:4 spin:3 half:3 mesh"
_CONTACT = "normal:2 :12 impulse :2 slide patch_width point_a:2 point_b:2 push_a:2 push_b:2 :1"
_WHOLE = {"state", "mount", "settling", "phase", "attention", "mesh"}  # numbers that rode in floats

_CELL_M, _NEVER = 16.0, 1 << 30
_WAITING, _LIVE = 1, 3  # a burst's states in format 2
_KEPT = {  # groups and arrays that only have a new path
    "stage/tally/": "tally/",
    "stage/step": "world/step",
    "hit_kinds": "world/hit_kinds",
    "posing/has_paths": "world/has_paths",
    "stage/events/": "events/",
    "glass/level": "panes/level",
    "glass/cause": "panes/cause",
    "glass/hit_cracks": "panes/hit_cracks",
    "hinges/attachment": "hinges/attachment",
    "hinges/cause": "hinges/cause",
    "hits/count": "hit_totals/count",
    "hits/max_delta_v": "hit_totals/max_delta_v",
    "hits/hardest": "hit_totals/hardest",
    "stage/version": "hit_totals/version",
    "hits/felt/": "recent_hits/",
    "hits/history/last_felt/": "last_call_hits/",
    "hits/history/ledger/": "hits/history/",
    "crashes/counts": "hits/crash_counts",
    "trees/is_passable": "trees/is_passable",
    "trees/respawn_count": "trees/respawn_count",
    "trees/respawned_at": "trees/respawned_at",
    "script/": "script/",
    "skipped/ledger/": "skipped/",
    "journal/": "journal/",
    "frames/": "frames/",
}


def migrated(old: Stored, dented: Array, repairs_itself: bool) -> dict[str, Any]:
    """`dented` are the vehicles that have lattices."""
    new: dict[str, Any] = {}
    for path in old.names():
        for before, after in _KEPT.items():
            if path == before or (before.endswith("/") and path.startswith(before)):
                new[after + path.removeprefix(before)] = old[path]
    step, count = int(old["stage/step"]), len(old["stage/epoch"])
    is_dented, last_damage = np.isin(np.arange(count), dented), old["hits/last_damage"]
    repairs_at, (due, (body, damaged_at)) = (
        np.full(count * repairs_itself, -1, "i8"),
        _timers(old, "hits/auto_repairs", 2),
    )
    is_current = last_damage[body.astype(int)] == damaged_at
    repairs_at[body[is_current].astype(int)] = due[is_current]
    cracks = old["glass/cracks"].reshape(-1, 4)
    groups = {
        "bodies": _columns(old["stage/bodies/rows"], _BODY) | _columns(old["stage/bodies/codes"], _BODY_CODES),
        "vehicles": _vehicles(old, count),
        "parts": _parts(old, step),
        "cracks": {"point": cracks[:, :3], "radius": cracks[:, 3]},
        "trunks": _columns(old["trees/rows"], _TRUNK) | {"pusher": old["trees/pusher"]},
        "trees": {"passes_at": _trunk_timers(old, "passings"), "respawns_at": _trunk_timers(old, "respawns")},
        "crashes": _crashes(old, step),
        "hits/history": _unknown_of_hits(old),
        "deferred": _deferred(old, count),
        "lost_parts": _lost_parts(old),
        "boxes": {"crossed": old["hits/reported"][is_dented].ravel().astype("i1")},
        "auto_repairs": {"due": repairs_at},
        "hit_totals": {"is_dented": is_dented},
        "events/pending": {"step": np.full(len(old["stage/events/pending/owner"]), step, "i8")},
        "unfitted": {"vehicle": np.unique(old.columns("hits/fresh_dents").get("body", np.zeros(0, "i4")))},
        **_shards(old, step),
    }
    return new | {f"{group}/{name}": values for group, columns in groups.items() for name, values in columns.items()}


def _columns(matrix: Array, layout: str) -> Columns:
    columns, first = {}, 0
    for name, _, stated in (entry.partition(":") for entry in layout.split()):
        width = int(stated or 1)
        if name:
            column = matrix[:, first] if width == 1 else matrix[:, first : first + width]
            columns[name] = column.astype("i4") if name in _WHOLE else column
        first += width
    if matrix.shape[1:] != (first,):
        raise ValueError(f"a table has {matrix.shape[1:]} columns, not {first}")
    return columns


def _timers(old: Stored, name: str, width: int) -> tuple[Array, Array]:
    """The step at which each is due, and its numbers (width, n)."""
    timers = old.columns(name)
    return (timers["due"], timers["rows"].T) if timers else (np.zeros(0, "i8"), np.zeros((width, 0)))


def _in_cells(origin_m: Array) -> Columns:
    cell, offset = np.divmod(origin_m, _CELL_M)
    return {"cell": cell.astype("i4"), "offset": offset.astype("f4")}


def _vehicles(old: Stored, count: int) -> Columns:
    posed_at, swept_at, has_velocity = (old[f"posing/{name}"] for name in ("posed_at", "swept_at", "has_velocity"))
    if not len(posed_at):
        posed_at, swept_at, has_velocity = np.full(count, -1, "i8"), np.full(count, -1, "i8"), np.zeros(count, bool)
    flags = {
        "has_loose_parts": old["hinges/attachment"].reshape(count, -1 if count else 0).any(axis=1),
        "repairs": old["stage/repairs"],
        "has_pose": posed_at >= 0,
        "has_velocity": has_velocity,
        "path_steps": np.where(swept_at < 0, 0, posed_at - swept_at).clip(0, _NEVER),
    }
    columns = _columns(old["stage/bodies/vehicles"], _VEHICLE) | _columns(old["stage/bodies/shapes"], _SHAPE)
    return columns | {name: values.astype("i4") for name, values in flags.items()} | {"posed_at": posed_at.clip(0)}


def _parts(old: Stored, step: int) -> Columns:
    columns = _columns(old["stage/parts"], _PART)
    settled_at = step + columns.pop("settling").astype("i8")
    return columns | {"settled_at": settled_at, "is_moving": old["hinges/is_moving"].astype("i4")}


def _trunk_timers(old: Stored, name: str) -> Array:
    due, (trunk, epoch) = _timers(old, f"trees/{name}", 2)
    steps, is_current = np.full(len(old["trees/epoch"]), -1, "i8"), old["trees/epoch"][trunk.astype(int)] == epoch
    steps[trunk[is_current].astype(int)] = due[is_current]
    return steps


def _unknown_of_hits(old: Stored) -> Columns:
    if "hits/history/ledger/scene" not in old.names():
        return {}
    count = len(old["hits/history/ledger/scene"])
    unknown = dict.fromkeys(("total_delta_v", "pdof_deg", "speed", "other_speed"), np.full(count, np.nan, "f4"))
    scrape = dict.fromkeys(("scrape_from_cm", "scrape_to_cm", "scrape_depth_cm"), np.zeros(count, "f4"))
    return unknown | scrape | {"scrape_side": np.zeros(count, "i2")}


def _flights(matrix: Array) -> Columns:
    """No wall stopped them."""
    return _columns(matrix, _FLIGHT) | {"room": np.zeros(len(matrix), "f4")}


def _crashes(old: Stored, step: int) -> Columns:
    opened, spent = old.columns("crashes/open"), old.columns("crashes/spent")
    is_spent = ~np.isin(spent["key"], opened["key"])
    key, count = np.r_[opened["key"], spent["key"][is_spent]], len(opened["key"])

    def padded(values: Array, dtype: str) -> Array:
        return np.concatenate([values, np.zeros((len(key) - count, *values.shape[1:]))]).astype(dtype)

    contact, total = _columns(padded(opened["contact"], "f4"), _CONTACT), padded(opened["impulse"], "f4")
    touched, twos = np.r_[np.full(count, step, "i8"), spent["touched"][is_spent]], np.zeros((len(key), 2), "f4")
    none: Columns = dict.fromkeys(("passed_on", "track_low", "track_high", "wedge", "lately", "worn"), twos)
    none |= dict.fromkeys(("began", "follows_until", "glances_until"), np.zeros(len(key), "i8"))
    return (
        contact
        | none
        | {
            "track_side": twos.astype("i4"),
            "speeds": twos + np.float32("nan"),
            "force": contact["normal"] * total[:, None],  # its friction was not kept
            "hardest": np.zeros(len(key), "f4"),
            "limit": np.full(len(key), 1e30, "f4"),
            "a": (key >> 32).astype("i4"),
            "b": (key & 0xFFFFFFFF).astype("i4"),
            "stage": padded(np.ones(count), "i4"),
            "steps_left": padded(opened["steps_left"], "f4"),
            "total": total,
            "touched": touched,
        }
    )


def _deferred(old: Stored, count: int) -> Columns:
    due, (part, epoch, cause, value) = _timers(old, "hinges/deferred", 4)
    slots = len(old["hinges/attachment"]) // max(count, 1) or 1
    kept = old["stage/epoch"][part.astype(int) // slots] == epoch
    return {
        "due": due[kept],
        "part": part[kept].astype("i4"),
        "cause": cause[kept].astype("i1"),
        "value": value[kept].astype("f4"),
    }


def _lost_parts(old: Stored) -> Columns:
    shapes = old.columns("hinges/lost/shapes") or {
        "row": np.zeros(0, "i4"),
        "step": np.zeros(0, "i8"),
        "values": np.zeros((0, 0), "f4"),
    }
    count, order = len(shapes["row"]), np.argsort(shapes["row"])
    found: Columns = {"bounds": np.zeros((count, 6), "f4"), "flight": np.zeros((count, 17), "f4")}
    found |= {"origin_m": np.zeros((count, 2)), "start": np.zeros(count, "i8")}
    for parts in filter(None, (old.columns("hinges/lost/held"), old.columns("hinges/lost/fallen"))):
        for name in found.keys() & parts.keys():
            found[name][np.searchsorted(shapes["row"][order], parts["row"])] = parts[name]
    columns = _flights(found["flight"]) | _columns(found["bounds"], "low:3 high:3") | _in_cells(found["origin_m"])
    kept = {
        "part": shapes["row"][order].astype("i4"),
        "lost_at": shapes["step"][order],
        "shape": shapes["values"][order],
    }
    return columns | kept | {"thrown_at": found["start"]}


def _shards(old: Stored, step: int) -> dict[str, Columns]:
    """Live bursts, oldest first; then the panes that have waited; and apart from them those that broke in this step."""
    none, no_points = np.zeros(0, "i8"), np.zeros((0, 3), "f4")
    waiting = old.columns("shards/waiting") or {"body": none, "pane": none, "since": none, "point": no_points}
    order = np.lexsort((waiting["pane"], waiting["body"], waiting["since"]))
    waited, new = order[waiting["since"][order] < step], order[waiting["since"][order] >= step]
    names = ("number", "body", "pane", "block", "first", "count", "start", "end")
    live = old.columns("shards/bursts") or dict.fromkeys(names, none) | {"origin_m": np.zeros((0, 2))}
    live = {name: values[live["end"] > step] for name, values in live.items()}
    blocks = old.columns("shards/flights")
    pieces = zip(live["block"].tolist(), live["first"].tolist(), live["count"].tolist(), strict=True)
    flights = np.concatenate([np.zeros((0, 17), "f4"), *(blocks[str(block)][at : at + n] for block, at, n in pieces)])

    # Only each burst's next impact is kept, which is the last one written here. Those after it follow from it.
    impact_step, impact_speed = np.full(len(live["body"]), _NEVER), np.zeros(len(live["body"]))
    due, (number, speed) = _timers(old, "shards/impacts", 2)
    latest_first = np.argsort(-due)
    own = latest_first[np.isin(number[latest_first], live["number"])]
    rows = np.searchsorted(live["number"], number[own])
    impact_step[rows], impact_speed[rows] = due[own] - live["start"][rows], speed[own]

    def both(of_live: Array, of_waiting: Any, dtype: str) -> Array:
        return np.concatenate([of_live, np.broadcast_to(of_waiting, (len(waited), *of_live.shape[1:]))]).astype(dtype)

    bursts = _in_cells(both(live["origin_m"], 0, "f8")) | {
        "state": both(np.full(len(impact_step), _LIVE), _WAITING, "i4"),
        "impact_step": both(impact_step, 0, "i4"),
        "impact_speed": both(impact_speed, 0, "f4"),
        "life": both((live["end"] - live["start"]).clip(max=_NEVER // 2), 0, "i4"),
        "thrown_at": both(live["start"], 0, "i8"),
        "vehicle": both(live["body"], waiting["body"][waited], "i4"),
        "pane": both(live["pane"], waiting["pane"][waited], "i4"),
        "count": both(live["count"], 0, "i4"),
        "point": both(np.zeros((len(impact_step), 3)), waiting["point"][waited], "f4"),
    }
    broken = {
        "vehicle": waiting["body"][new].astype("i4"),
        "pane": waiting["pane"][new].astype("i4"),
        "point": waiting["point"][new],
    }
    return {"bursts": bursts, "flights": _flights(flights), "broken_panes": broken}

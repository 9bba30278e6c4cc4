"""A run's counts in words."""

import json
from pathlib import Path

from crushform_gpu._runfile.run import open_file

_BROKEN = {
    "vehicles_dented": "vehicles dented",
    "pane_cracked": "panes cracked",
    "pane_broken": "panes broken",
    "shards_thrown": "shards thrown",
    "part_swinging": "parts loosened",
    "part_detached": "parts off",
    "tree_yielded": "trees and poles yielded",
}
_LIMITS = {
    "hits_capped": "hits were capped by profile.max_dent_per_hit",
    "shards_cut": "shards were cut or released early by shards.max_live_shards",
    "panes_kept_waiting": "panes were kept waiting by shards.shard_systems_per_frame",
    "panes_too_far": "panes threw no shards, being beyond shards.debris_max_spawn_distance_cm",
}


def count_lines(counts: dict[str, int]) -> list[str]:
    """What broke, then what was capped, cut or not applied."""
    broken = [f"{counts[key]:,} {words}" for key, words in _BROKEN.items() if counts.get(key)]
    lines = [", ".join([f"{counts.get('hits_applied', 0):,} hits applied", *broken])]
    lines += [f"{counts[key]:,} {words}" for key, words in _LIMITS.items() if counts.get(key)]
    skipped = {key.removeprefix("skipped: "): count for key, count in counts.items() if key.startswith("skipped: ")}
    return lines + [f"{count:,} input rows not applied (skipped): {reason}" for reason, count in skipped.items()]


def summary(path: Path, seconds: float) -> str:
    with open_file(path) as file:
        counts, facts = json.loads(file["counts"][()]), dict(file.attrs)
    cast = " in ".join(f"{counts[key]:,} {key[:-1] if counts[key] == 1 else key}" for key in ("vehicles", "scenes"))
    rate = counts["vehicles"] * facts["time"] / seconds
    return "\n".join(
        [
            f"{cast}, on {facts['backend']} ({facts['device']})",
            *count_lines(counts),
            f"{facts['time']:g} s simulated in {seconds:.1f} s: {rate:,.0f} vehicle-seconds a second",
            f"wrote {path} ({path.stat().st_size / 1e6:,.1f} MB)",
        ]
    )

"""A run's counts in words."""

import json
from pathlib import Path

from crushform_gpu._runfile.opening import open_file

_BROKEN = {
    "vehicles_dented": "vehicle dented",
    "pane_cracked": "pane cracked",
    "pane_broken": "pane broken",
    "shards_thrown": "shard thrown",
    "part_jammed": "door jammed",
    "part_swinging": "part loosened",
    "part_detached": "part off",
    "tree_yielded": "trunk yielded",
}
_LIMITS = {
    "hits_capped": "hit capped by profile.max_dent_per_hit",
    "shards_cut": "shard cut or released early by shards.max_live_shards",
    "panes_kept_waiting": "pane kept waiting by shards.shard_systems_per_frame",
    "panes_too_far": "pane threw no shards, being beyond shards.debris_max_spawn_distance_cm",
}


def counted(count: int, phrase: str) -> str:
    """The count, then a phrase whose first word is a noun in the singular."""
    noun, space, rest = phrase.partition(" ")
    return f"{count:,} {noun}{'' if count == 1 else 's'}{space}{rest}"


def population_line(counts: dict[str, int]) -> str:
    return f"{counted(counts['vehicles'], 'vehicle')} in {counted(counts['scenes'], 'scene')}"


def count_lines(counts: dict[str, int]) -> list[str]:
    """What broke, then what was capped, cut or not applied."""
    broken = [counted(counts[key], words) for key, words in _BROKEN.items() if counts.get(key)]
    lines = [", ".join([counted(counts.get("hits_applied", 0), "hit applied"), *broken])]
    lines += [counted(counts[key], words) for key, words in _LIMITS.items() if counts.get(key)]
    skipped = {key.removeprefix("skipped: "): count for key, count in counts.items() if key.startswith("skipped: ")}
    return lines + [f"{counted(count, 'row of input')} not applied (skipped): {why}" for why, count in skipped.items()]


def summary(path: Path, seconds: float) -> str:
    with open_file(path) as file:
        counts, facts = json.loads(file["counts"][()]), dict(file.attrs)
    rate = counts["vehicles"] * facts["time"] / seconds
    return "\n".join(
        [
            f"{population_line(counts)}, on {facts['backend']} ({facts['device']})",
            *count_lines(counts),
            f"{facts['time']:g} s simulated in {seconds:.1f} s: {rate:,.0f} vehicle-seconds a second",
            f"wrote {path} ({path.stat().st_size / 1e6:,.1f} MB)",
        ]
    )

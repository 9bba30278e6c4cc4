"""The limits of the Linux control groups that hold this process, of version 1, version 2 or both."""

import math
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

ROOT = Path("/")
_UNLIMITED = 1 << 62  # version 1 says so with a number just under 2^63, which depends on the page size
_MOST_CODE_BYTES = 1 << 27  # of mapped files; more than our libraries take is someone's data, and can be read again


class MemoryLimit(NamedTuple):
    group: Path
    limit: int  # [bytes]
    used: int  # [bytes] that the kernel could not take back


def _text(path: Path) -> str:
    """Empty where there is no such file, as off Linux or for a controller that a group does not have."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _number(path: Path, otherwise: int) -> int:
    text = _text(path).strip()
    return int(text) if text.isdigit() else otherwise  # version 2 says "max", and a quota of version 1 says -1


def _mounts(root: Path, controller: str) -> Iterator[tuple[int, PurePosixPath, Path]]:
    """The version of each mount that may have this controller, the group that it shows at its top, and its folder."""
    for line in _text(root / "proc/self/mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind, options = source.partition(" ")[0], source.rpartition(" ")[2].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options):
            top, folder = (re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), own) for own in mount.split()[3:5])
            yield 2 if kind == "cgroup2" else 1, PurePosixPath(top), root / folder.lstrip("/")


@lru_cache(4)
def _find_groups(root: Path, memberships: str, controller: str) -> tuple[int, list[Path]]:
    places = {}
    for line in memberships.splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            places[1 if controllers else 2] = PurePosixPath(path)
    version = min(places, default=2)  # where both are mounted, a controller that version 1 has is not in version 2
    mounts = [(top, folder) for own, top, folder in _mounts(root, controller) if own == version]
    if not places or not mounts or ".." in places[version].parts:  # the last is outside all that its namespace shows
        return version, []
    for top, folder in mounts:
        if places[version].is_relative_to(top):
            inner = places[version].relative_to(top)
            return version, [folder / own for own in (inner, *inner.parents) if (folder / own).is_dir()]
    return version, [mounts[-1][1]]  # a container's own group, by another name than the one that it is told


def _groups(controller: str) -> tuple[int, list[Path]]:
    """The version that has this controller, and the folders of this process's group and of those above it."""
    return _find_groups(ROOT, _text(ROOT / "proc/self/cgroup"), controller)


def _statistics(group: Path) -> dict[str, int]:
    words = _text(group / "memory.stat").split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=False))


def _used(group: Path, version: int) -> int:
    """All but the page cache. Shared memory and tmpfs are on the kernel's lists of anonymous pages, so they count."""
    stated = _statistics(group)
    if version == 1:
        usage, names = "memory.usage_in_bytes", ("total_active_file", "total_inactive_file", "total_mapped_file")
    else:
        usage, names = "memory.current", ("active_file", "inactive_file", "file_mapped")
    active, inactive, mapped = (stated.get(name, 0) for name in names)
    reclaimable = max(0, active + inactive - min(mapped, _MOST_CODE_BYTES)) + stated.get("slab_reclaimable", 0)
    return max(0, _number(group / usage, 0) - reclaimable)


def memory_limits() -> Iterator[MemoryLimit]:
    version, groups = _groups("memory")
    for group in groups:
        # Past memory.high a group is not killed, but it is all but stopped.
        names = ("memory.limit_in_bytes",) if version == 1 else ("memory.max", "memory.high")
        limit = min(_number(group / name, _UNLIMITED) for name in names)
        if version == 1 and group == groups[0]:  # this one also tells of groups above a container's top
            limit = min(limit, _statistics(group).get("hierarchical_memory_limit", _UNLIMITED))
        if limit < _UNLIMITED:
            yield MemoryLimit(group, limit, _used(group, version))


def cpu_quotas() -> Iterator[int]:
    """In cores, rounded up."""
    version, groups = _groups("cpu")
    names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version == 1 else ("cpu.max",)
    for group in groups:
        words = " ".join(_text(group / name) for name in names).split()
        if len(words) == 2 and words[0].isdigit():
            yield math.ceil(int(words[0]) / int(words[1]))


def boot_id() -> str:
    """The same in all of a machine's containers, whatever they call themselves."""
    return _text(ROOT / "proc/sys/kernel/random/boot_id").strip()

"""From a key as it was written, under our name or the plugin's, to its setting."""

import difflib
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from crushform_gpu._errors import InputError, shown, unknown_name
from crushform_gpu._settings.registry import GROUPS, SETTINGS
from crushform_gpu._settings.setting import Setting
from crushform_gpu._settings.unreal import OWNERS, owner_of, unreal_name
from crushform_gpu._text.names import snake_case

_ABSENT = {
    r"mounts": "mounts are geometry, so give them as parts.<name>.mounts in a model file",
    r"treecollisionprofile|treewheeltracechannel": "there are no collision channels here",
    r"maxlivedebrispieces": "there is no pool of debris here; shards.max_live_shards caps glass",
    r"cfshardmesh\d+": "list the meshes in glass.shard_meshes",
    r"cfshard(positions|rotations|(angular)?velocities|scales|meshindices|count|callback)": "each throw works it out",
}


def _plain(name: str) -> str:
    return snake_case(name).replace("_", "")


def _plain_owner(owner: str) -> str:
    """Unreal's editor shows a class without its first letter."""
    return re.sub(r"^[ua](?=cf)", "", _plain(owner))


_OWNERS = {_plain_owner(owner) for owner in OWNERS}


@cache
def _by_word() -> dict[str, list[Setting]]:
    found = defaultdict(list)
    for setting in SETTINGS.values():
        for word in {_plain(setting.name.partition(".")[2]), _plain(setting.reference)} - {""}:
            found[word].append(setting)
    return dict(found)


def _named(word: str) -> list[Setting]:
    return _by_word().get(_plain(word)) or _by_word().get(_plain(snake_case(word).removeprefix("b_")), [])


def last_word(key: str) -> str:
    return re.split(r"\.|::", key)[-1]


def names_a_setting(key: str) -> bool:
    return bool(_named(last_word(key)))


def names_meshes(key: str) -> bool:
    return any(setting.name in ("tree.mesh", "glass.shard_meshes") for setting in _named(last_word(key)))


def is_heading(key: str) -> bool:
    """Whether a dotted key is only the way to some settings: a group, an owner, or the start of one."""
    group, owner = _group_and_rest(f"{key}.")
    owner = _plain_owner(owner.removesuffix("."))
    return owner in (*_OWNERS, "crushform") or bool(group and not owner)


def _group_and_rest(key: str) -> tuple[str | None, str]:
    first, dot, rest = key.partition(".")
    return (snake_case(first), rest) if dot and snake_case(first) in GROUPS else (None, key)


def find_setting(key: str, where: str, groups: Sequence[str] = GROUPS) -> Setting:
    """A key is `[group.][owner::]name`. Among settings of one name, the group, the owner and then `groups` decide."""
    group, rest = _group_and_rest(key)
    word = last_word(rest)
    written_owner = rest.removesuffix(word)
    owner, found = _plain_owner(written_owner.rstrip(".:")), _named(word)
    place = group or (groups[0] if len(groups) == 1 else None)
    owned = [setting for setting in found if setting.reference and _plain_owner(owner_of(setting)) == owner]
    fitting = [setting for setting in found if setting.group == place] or ([] if group else owned or found)
    if owned and fitting and fitting[0] not in owned:
        notice = f"{where}: {shown(key)} is read as {fitting[0].name}, since it is among {place} settings"
        logging.getLogger("crushform_gpu").warning(f"{notice}; its owner's is {owned[0].name}")
    fitting = [setting for setting in fitting if setting.group in groups] or fitting
    # `MassKg` is the plugin's, and it has that only for a tree.
    fitting = [setting for setting in fitting if setting.reference == word.replace(" ", "")] or fitting
    if written_owner.endswith(".") and owner not in _OWNERS:
        fitting = []
    if len(fitting) == 1:
        if owner in _OWNERS and not owned:
            own = unreal_name(fitting[0]) or fitting[0].name
            logging.getLogger("crushform_gpu").warning(
                f"{where}: {shown(key)} has the wrong owner, and is read as {own}"
            )
        return fitting[0]
    if fitting:
        names = " or ".join(own.name + (f" ({unreal_name(own)})" if own.reference else "") for own in fitting)
        raise InputError(f"{where}: {shown(key)} may be {names}; write which")
    for pattern, reason in _ABSENT.items():
        if re.fullmatch(pattern, _plain(word)):
            raise InputError(f"{where}: the plugin's {shown(key)} is not a setting here: {reason}")
    if owner in _OWNERS and not found:
        known = {unreal_name(setting).lower(): unreal_name(setting) for setting in SETTINGS.values()}
        if nearest := difflib.get_close_matches(key.lower(), known, n=1):
            raise InputError(f"{where}: unknown setting {shown(key)}; did you mean {known[nearest[0]]!r}?")
    written = ".".join(map(snake_case, filter(None, (place, *re.split(r"\.|::", rest)))))
    raise unknown_name("setting", written, [setting.name for setting in found] or SETTINGS, where)

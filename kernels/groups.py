"""Order without a host sort: items are grouped by the body that owns them, and each group is sorted by key.

Where a group lies varies from run to run. The order inside it does not.
"""

from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Int, Vector, func, short_pass
from crushform_gpu.kernels.state import State, unless_stalled


@func
def clear_groups(s: State) -> None:
    if s.counts.stall == 0:
        s.counts.groups, s.counts.members, s.counts.sorted_members = 0, 0, 0


@func
def join_group(s: State, owner: Int, item: Int, key: Vector) -> None:
    rank = ti.atomic_add(s.bodies[owner].group_size, 1)
    if rank == 0:
        s.groups[ti.atomic_add(s.counts.groups, 1)].owner = owner
    member = s.unsorted[ti.atomic_add(s.counts.members, 1)]
    member.item, member.key, member.owner, member.rank = item, key, owner, rank


@func
def sort_groups(s: State) -> None:
    """Three passes, after which each of `groups` is a sorted run of `members`."""
    for n in range(short_pass(unless_stalled(s, s.counts.groups))):
        group = s.groups[n]
        owner = s.bodies[group.owner]
        first = ti.atomic_add(s.counts.sorted_members, owner.group_size)
        group.first, group.count, owner.group, owner.group_size = first, owner.group_size, first, 0
    for n in range(short_pass(unless_stalled(s, s.counts.members))):
        joined = s.unsorted[n]
        placed = s.members[s.bodies[joined.owner].group + joined.rank]
        placed.item, placed.key = joined.item, joined.key
    for n in range(short_pass(unless_stalled(s, s.counts.groups))):
        _shell_sort(s, s.groups[n].first, s.groups[n].count)


@func
def _shell_sort(s: State, first: Int, count: Int) -> None:
    gap = count
    while gap > 1:
        gap = (gap + 1) // 3 | 1
        for n in range(first + gap, first + count):
            item, key, place = s.members[n].item, s.members[n].key, n
            while place >= first + gap:
                before = s.members[place - gap]
                if before.key[0] < key[0] or (before.key[0] == key[0] and before.key[1] < key[1]):
                    break
                s.members[place].item, s.members[place].key = before.item, before.key
                place -= gap
            s.members[place].item, s.members[place].key = item, key

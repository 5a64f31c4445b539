"""A pairing heap of each owner's edges, with the best edge at the root.

Insertion takes one comparison, so the many edges that are never shortlisted are never sorted.
"""

from dispatch.matching.workspace import NO_INDEX, MatchWorkspace
from hexcommon.jit.decorators import jit_inline


@jit_inline
def merge_heaps(workspace: MatchWorkspace, first_root: int, second_root: int) -> int:
    """Merge two heaps, of which `first_root` may be NO_INDEX, and return the new root.

    The better edge has the higher weight, then the shorter pickup distance, then the lower index.
    """
    if first_root == NO_INDEX:
        return second_root
    first = workspace.edges[first_root]
    second = workspace.edges[second_root]
    if first.weight != second.weight:
        is_first_better = first.weight > second.weight
    elif first.pickup_m != second.pickup_m:
        is_first_better = first.pickup_m < second.pickup_m
    else:
        is_first_better = first_root < second_root
    if is_first_better:
        second.sibling = first.child
        first.child = second_root
        return first_root
    first.sibling = second.child
    second.child = first_root
    return second_root


@jit_inline
def remove_root(workspace: MatchWorkspace, root: int) -> int:
    """Remove `root` from its heap by two-pass pairing, and return the new root, or NO_INDEX."""
    edges = workspace.edges
    paired = NO_INDEX
    child = int(edges[root].child)
    while child != NO_INDEX:
        merged = child
        partner = int(edges[child].sibling)
        child = NO_INDEX
        if partner != NO_INDEX:
            child = int(edges[partner].sibling)
            merged = merge_heaps(workspace, merged, partner)
        edges[merged].sibling = paired
        paired = merged
    new_root = NO_INDEX
    while paired != NO_INDEX:
        remaining = int(edges[paired].sibling)
        new_root = merge_heaps(workspace, new_root, paired)
        paired = remaining
    return new_root

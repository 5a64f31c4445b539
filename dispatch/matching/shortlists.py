"""Each owner's best edges, and the connected components in which those shortlists conflict.

A matching contains at most one edge of each owner. So if the owners' best edges share no node, they are the
optimum. Otherwise an owner's shortlist grows, best edge first, until one of these holds:

- Its last target is *private*: no other shortlist contains it, and it owns no edges. That edge is always
  available, so no worse edge can be in the optimum.
- It contains all the owner's edges.
- It has `list_limit` edges. The owner is then *limited*, and its best unlisted edge stands for all the others.
"""

from typing import Any

from dispatch.matching.edge_heap import remove_root
from dispatch.matching.workspace import NO_INDEX, MatchWorkspace, get_or_add_node
from hexcommon.jit.decorators import jit_inline, jit_internal


@jit_inline
def enqueue_owner(workspace: MatchWorkspace, owner_index: int) -> None:
    """Schedule the shortlist of `owner_index` for `extend_shortlists`."""
    state = workspace.state[0]
    if not workspace.nodes[owner_index].is_queued:
        workspace.nodes[owner_index].is_queued = True
        workspace.queue[state.queue_length] = owner_index
        state.queue_length += 1


@jit_inline
def has_private_target(workspace: MatchWorkspace, owner: Any) -> bool:
    """Return whether the shortlist of the node `owner` ends with a private target."""
    if owner.last_listed == NO_INDEX:
        return False
    target = workspace.nodes[workspace.node_by_key[workspace.edges[owner.last_listed].target_key]]
    return target.lister_count == 1 and not target.is_owner


@jit_internal
def extend_shortlists(workspace: MatchWorkspace) -> None:
    """Extend the shortlists of the queued owners, and of all owners that they conflict with.

    An owner whose next best edge may be among the pairs that the engine withholds is added to
    `expansion_requests` instead. So the shortlists do not depend on where the engine truncated its search.
    """
    state = workspace.state[0]
    while state.queue_length:
        state.queue_length -= 1
        owner_index = int(workspace.queue[state.queue_length])
        owner = workspace.nodes[owner_index]
        needs_expansion = False
        while not has_private_target(workspace, owner):
            _remove_listed_root(workspace, owner)
            needs_expansion = _may_withhold_better_edge(workspace, owner)
            if needs_expansion or owner.heap_root == NO_INDEX or owner.listed_count >= state.list_limit:
                break
            _list_best_edge(workspace, owner_index)
        # An owner that waits for an expansion stays flagged as queued, so that it makes only one request.
        owner.is_queued = needs_expansion
        if needs_expansion:
            workspace.expansion_requests[state.expansion_count] = owner.truncation
            state.expansion_count += 1


@jit_inline
def _remove_listed_root(workspace: MatchWorkspace, owner: Any) -> None:
    """Take the last listed edge out of the heap of `owner`.

    This is deferred until the next best edge is needed, because most owners need only their best edge.
    """
    if owner.last_listed != NO_INDEX and owner.heap_root == owner.last_listed:
        owner.heap_root = remove_root(workspace, int(owner.heap_root))


@jit_inline
def _may_withhold_better_edge(workspace: MatchWorkspace, owner: Any) -> bool:
    """Return whether a pair that the engine withholds could be better than the best unlisted edge of `owner`."""
    if owner.truncation == NO_INDEX:
        return False
    if owner.heap_root == NO_INDEX:
        return True
    edge = workspace.edges[owner.heap_root]
    if edge.weight == owner.weight_bound:
        return edge.pickup_m > owner.withheld_from_m
    return not edge.weight > owner.weight_bound  # A bound of NaN proves nothing.


@jit_inline
def _list_best_edge(workspace: MatchWorkspace, owner_index: int) -> None:
    """Append the root of the heap of `owner_index` to its shortlist, and record any conflict at the target."""
    owner = workspace.nodes[owner_index]
    edge = workspace.edges[owner.heap_root]
    edge.sibling = owner.last_listed
    owner.last_listed = owner.chosen_edge = owner.heap_root
    owner.listed_count += 1
    workspace.state[0].listed_edge_count += 1
    target_index = get_or_add_node(workspace, int(edge.target_key))
    target = workspace.nodes[target_index]
    target.lister_count += 1
    if target.lister_count == 1:
        target.first_lister = owner_index
    elif target.lister_count == 2:
        _merge_components(workspace, int(target.first_lister), target_index)
        enqueue_owner(workspace, int(target.first_lister))
    if target.lister_count > 1 or target.is_owner:
        _merge_components(workspace, owner_index, target_index)
    elif owner.next_member != owner_index:
        workspace.nodes[_find_root(workspace, owner_index)].is_unsolved = True


@jit_inline
def _find_root(workspace: MatchWorkspace, index: int) -> int:
    """Return the root of the component of the node `index`, with path halving."""
    nodes = workspace.nodes
    while nodes[index].parent != index:
        nodes[index].parent = nodes[nodes[index].parent].parent
        index = int(nodes[index].parent)
    return index


@jit_inline
def _merge_components(workspace: MatchWorkspace, first_index: int, second_index: int) -> None:
    """Merge the components of two nodes, and flag the result as unsolved."""
    root_index = _find_root(workspace, second_index)
    root = workspace.nodes[root_index]
    absorbed = workspace.nodes[_find_root(workspace, first_index)]
    absorbed.parent = root_index
    absorbed.is_unsolved = False
    root.is_unsolved = True
    # This joins two circular lists, and does nothing if the two roots are the same node.
    root.next_member, absorbed.next_member = absorbed.next_member, root.next_member


@jit_internal
def enqueue_limited_owners(workspace: MatchWorkspace, root_index: int, only_if_infeasible: bool) -> None:
    """Schedule the limited owners of the component `root_index` for longer shortlists.

    With `only_if_infeasible`, do so only if they outnumber the component's targets. Some of them are then
    certain to need an unlisted edge, so a call of the solver would be wasted.
    """
    state = workspace.state[0]
    previous_length = state.queue_length
    target_count = 0
    index = root_index
    while True:
        node = workspace.nodes[index]
        target_count += node.lister_count > 0
        if node.heap_root != NO_INDEX and not has_private_target(workspace, node):
            enqueue_owner(workspace, index)
        index = int(node.next_member)
        if index == root_index:
            break
    if only_if_infeasible and state.queue_length - previous_length <= target_count:
        while state.queue_length > previous_length:
            state.queue_length -= 1
            workspace.nodes[workspace.queue[state.queue_length]].is_queued = False

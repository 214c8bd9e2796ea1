"""The rank of D in each group: how many parameters some effects really have."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regpipe.maths.arrays import Array, outer
from regpipe.maths.equations.absorb.panel import Panel

# Within these, counting exactly takes under a second or so. The levels are a group's, outside the largest effect.
EXACT_LEVELS, EXACT_LINKS, EXACT_PRODUCTS = 3000, 2_000_000, 3 * 10**8

_NO_PIVOT = 1e-10
_LINKS_A_LEVEL = 20


def rank_of(panel: Panel, effects: Sequence[int]) -> Array:
    """Exact for two effects, and for more while that is cheap. Otherwise an upper bound.

    Two effects share one parameter for each part that their links fall into. So from the finest effect down, each adds
    at most its levels less the most parts that it forms with one before it.
    """
    live = panel.count > 0
    rank = np.zeros(panel.frame.group_count, int)
    adding: list[int] = []
    for effect in sorted(effects, key=lambda effect: -live[panel.spans[effect]].sum()):
        parts = [_count_parts(panel, effect, connected_parts(panel, finer, effect)[1]) for finer in adding]
        shared = np.max(parts, axis=0) if parts else 0
        if (new := panel.by_group(live, panel.spans[effect]).astype(int) - shared).any():
            rank += new
            adding.append(effect)
    return _tightened(panel, adding, rank) if len(adding) > 2 else rank


def connected_parts(panel: Panel, fine: int, coarse: int) -> tuple[Array, Array]:
    """For the levels of each of two effects, the number of the part that links join them into."""
    own, other, size = panel.links[coarse], panel.links[fine], len(panel.tables[coarse])
    anchor = np.zeros(len(panel.tables[fine]), own.dtype)  # a fine level joins all its coarse ones to one of them
    anchor[other] = own
    sample = slice(None, None, 1 + len(own) // (_LINKS_A_LEVEL * size))  # which most often joins everything
    part = _components(size, own[sample], anchor[other[sample]])
    if _count_parts(panel, coarse, part).max() > 1:
        left, right = part[own], part[anchor][other]
        part = _components(size, left[apart := left != right], right[apart])[part]
    return part[anchor], part


def _count_parts(panel: Panel, effect: int, part: Array) -> Array:
    live = np.flatnonzero(panel.count[panel.spans[effect]])
    first = live[np.unique(part[live], return_index=True)[1]]
    return np.bincount(panel.group[panel.spans[effect]][first], minlength=panel.frame.group_count)


def _components(size: int, left: Array, right: Array) -> Array:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    return connected_components(coo_array((np.ones(len(left)), (left, right)), (size, size)), directed=False)[1]


def _tightened(panel: Panel, effects: list[int], bound: Array) -> Array:
    """The exact rank, if that is cheap. A sample of the links that reaches the bound settles it sooner."""
    finest, *others = (panel.by_group(panel.count > 0, panel.spans[effect]).astype(int) for effect in effects)
    sizes, links = np.sum(others, axis=0, dtype=float), panel.links[effects[0]]
    if len(links) > EXACT_LINKS or np.sum(sizes**3) > EXACT_LEVELS**3:
        return bound
    stride = int(len(links) / (_LINKS_A_LEVEL * sizes.sum()))
    sampled = _rank_beyond_first(panel, effects, links % stride == 0) if stride > 2 else None
    if sampled is not None and (finest + sampled == bound).all():
        return bound
    beyond = _rank_beyond_first(panel, effects, slice(None))
    return bound if beyond is None else finest + beyond


def _rank_beyond_first(panel: Panel, effects: list[int], chosen: Array | slice) -> Array | None:
    """Over some links, the rank of what the first effect leaves of the others. None if that is not cheap."""
    from scipy.linalg.lapack import dpstrf
    from scipy.sparse import csr_array, diags_array

    def indicators(own: list[int]) -> Any:
        levels = np.column_stack([panel.spans[effect].start + panel.links[effect][chosen] for effect in own])
        starts = np.arange(0, levels.size + 1, len(own))
        return csr_array((np.ones(levels.size), levels.ravel(), starts), (len(levels), len(panel.group)))

    first, others = indicators(effects[:1]), indicators(effects[1:])
    between = (first.T @ others).tocsr()
    if np.sum(np.diff(between.indptr).astype(float) ** 2) > EXACT_PRODUCTS:
        return None
    left = (others.T @ others - between.T @ diags_array(1 / np.maximum(first.sum(axis=0), 1)) @ between).tocsr()
    norms = np.sqrt(others.sum(axis=0))
    used = np.flatnonzero(norms)
    used = used[np.argsort(panel.group[used], kind="stable")]
    rank = np.zeros(panel.frame.group_count, int)
    for own in np.split(used, np.flatnonzero(np.diff(panel.group[used])) + 1):
        block = left[own][:, own].toarray() / outer(norms[own], norms[own])
        if block.max(initial=0) > _NO_PIVOT:  # LAPACK takes the first pivot whatever its size
            rank[panel.group[own[0]]] += dpstrf(block, tol=_NO_PIVOT)[2]
    return rank

"""Splits a graph of points into trees, and each tree into its trunk and branches."""

from collections.abc import Iterator

import numpy as np
import scipy

from crackwatch.arrays import Array


def trees(points: Array, edges: Array) -> Iterator[list[Array]]:
    """For each connected set, its paths as point indices: the longest first, and each branch from its fork.

    A loop is opened at its longest edge.
    """
    count = len(points)
    if not count:
        return
    edges = np.unique(np.sort(edges, axis=1), axis=0)
    spans = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1) + 1e-3
    forest = scipy.sparse.csgraph.minimum_spanning_tree(
        scipy.sparse.coo_matrix((spans, edges.T.astype(np.int32)), shape=(count, count))
    )
    _, labels = scipy.sparse.csgraph.connected_components(forest, directed=False)
    distance = scipy.sparse.csgraph.dijkstra(
        forest, directed=False, indices=np.unique(labels, return_index=True)[1], min_only=True
    )
    by_tree = np.lexsort((-distance, labels))
    tips = by_tree[np.unique(labels[by_tree], return_index=True)[1]]
    distance, parents, _ = scipy.sparse.csgraph.dijkstra(
        forest, directed=False, indices=tips, min_only=True, return_predecessors=True
    )

    # Walking back from the farthest tips first gives each fork to its longest branch.
    is_leaf = np.ones(count, bool)
    is_leaf[parents[parents >= 0]] = False
    leaves = np.flatnonzero(is_leaf)
    parent, taken = parents.tolist(), [False] * count
    paths: list[list[Array]] = [[] for _ in tips]
    for leaf in leaves[np.argsort(-distance[leaves], kind="stable")].tolist():
        path, node = [], leaf
        while node >= 0:
            path.append(node)
            if taken[node]:
                break
            taken[node], node = True, parent[node]
        paths[labels[leaf]].append(np.array(path[::-1]))
    yield from paths

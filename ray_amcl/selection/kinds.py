"""The kinds among the user's conversations: groups that have little in common but the language."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.linalg import eigh
from scipy.sparse import csr_array

from ray_amcl.selection.space import inner_products, unit

MOST_KINDS = 12
SMALLEST = 5  # conversations
ALIKE = 0.5  # the cosine of two groups' centres, seen from the heap's, from which they are one kind


def kinds_of(own: csr_array, sample: csr_array) -> np.ndarray:
    """[own] Each one's kind, the commonest being 0. Both arguments are `Space.vectors`."""
    own, count = unit(own), own.shape[0]
    centre = unit(sample).mean(0)
    towards = own @ centre
    alike = inner_products(own, own) - towards - towards[:, None] + centre @ centre
    np.fill_diagonal(alike, 0)  # so that a small group seems no tighter than a large one

    # Too many groups first, which are then joined.
    most = int(np.clip(count // SMALLEST, 1, MOST_KINDS))
    values, vectors = eigh(alike, subset_by_index=(count - most, count - 1))
    points = vectors * np.sqrt(values.clip(0))
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-9)
    labels = fcluster(linkage(points, "ward"), most, "maxclust")
    while len(names := np.unique(labels)) > 1:
        members = (labels == names[:, None]).astype(float)  # [groups, own]
        sizes = members.sum(1)
        means = members @ alike @ members.T / (np.outer(sizes, sizes) - np.diag(sizes)).clip(1)
        lengths = np.sqrt(means.diagonal().clip(1e-6))
        cosines = means / np.outer(lengths, lengths)
        np.fill_diagonal(cosines, -np.inf)
        if cosines.max() < ALIKE:
            if sizes.min() >= SMALLEST:
                break
            cosines[sizes >= SMALLEST] = -np.inf
        one, other = np.unravel_index(cosines.argmax(), cosines.shape)
        labels[labels == names[one]] = names[other]
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[labels]

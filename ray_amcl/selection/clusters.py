"""Clusters of the user's conversations, by a spectral embedding and Ward's linkage."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.linalg import eigh
from scipy.sparse import csr_array

from ray_amcl.words.terms import inner_products, unit

# These were tuned with the rest of the method, as `likeness.py` says. More or smaller clusters give
# a rare subject its share of the choice, but leave each too few examples to judge by.
MOST_CLUSTERS = 12
SMALLEST = 5  # conversations
ALIKE = 0.5  # two clusters merge from this cosine of their centroids, less the heap's centroid


def clusters_of(own: csr_array, sample: csr_array) -> np.ndarray:
    """[own] Each one's cluster, the largest being 0. Both arguments are `Features.vectors`."""
    own, count = unit(own), own.shape[0]
    centre = unit(sample).mean(0)
    towards = own @ centre
    alike = inner_products(own, own) - towards - towards[:, None] + centre @ centre
    np.fill_diagonal(alike, 0)  # or self-similarity would make small clusters seem tighter

    # Cut into too many clusters, and then merge those that are alike or too small.
    most = int(np.clip(count // SMALLEST, 1, MOST_CLUSTERS))
    values, vectors = eigh(alike, subset_by_index=(count - most, count - 1))
    points = vectors * np.sqrt(values.clip(0))
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-9)
    labels = fcluster(linkage(points, "ward"), most, "maxclust")
    while len(names := np.unique(labels)) > 1:
        members = (labels == names[:, None]).astype(float)  # [clusters, own]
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

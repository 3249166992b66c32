"""One of each set of conversations that are all but the same."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array

from ray_amcl.selection.copies import near_copies
from ray_amcl.selection.space import Space
from ray_amcl.selection.terms import phrases_of

SAME = 0.75  # the cosine of two of a flood
_SALTS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F, 0x165667B1, 1], np.uint32)


def originals(texts: Sequence[str], space: Space, fixed: int = 0) -> np.ndarray:
    """[texts] The earlier text that each nearly copies, or itself. The first `fixed` all stay."""
    links = np.hstack([near_copies(texts), _floods(texts, space)])
    shape = (len(texts), len(texts))
    earlier = coo_array((np.ones(links.shape[1]), (links.max(0), links.min(0))), shape).tocsr()
    found = np.arange(len(texts))
    for text in np.unique(links.max(0)[links.max(0) >= fixed]):
        others = earlier.indices[earlier.indptr[text] : earlier.indptr[text + 1]]
        found[text] = found[others].min()
    return found


def _floods(texts: Sequence[str], space: Space) -> np.ndarray:
    """[2, links] Copies so many that `near_copies` takes what they share for a template.

    Each text is compared with the first that has the same least hash of a phrase.
    """
    phrases = phrases_of(space.words(texts), 3)
    phrases = phrases.where(phrases.values != 0)
    said = np.flatnonzero(phrases.lengths)
    pairs = [np.zeros((2, 0), int)]
    for salt in _SALTS if len(said) else ():
        least = np.minimum.reduceat(phrases.values * salt, phrases.offsets[said])
        _, firsts, groups = np.unique(least, return_index=True, return_inverse=True)
        pairs.append(np.stack([said, said[firsts[groups]]]))
    links = np.unique(np.hstack(pairs), axis=1)
    links = links[:, links[0] != links[1]]
    vectors = space.topics(texts)
    return links[:, (vectors[links[0]] * vectors[links[1]]).sum(1) >= SAME]

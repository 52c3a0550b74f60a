"""Turns embeddings of any width and origin into evidence for links, with no training.

A graph calibrates itself. Boxes within one tracklet show how alike two views of one object are,
and links that geometry rules out show how alike two objects are. For normal similarities s with
those two means and one variance, the log-likelihood ratio is

    (same - other) * (s - other - m * (same - other)) / variance,  with m = 1/2,

which adds to a link's logit. Embeddings that tell nothing have `same = other`, and add nothing.
"""

import numpy as np
from scipy.sparse import csr_array

from graphtraj.tracking.hierarchy.tracklets import Tracklets

_VIEWS = 64  # the most boxes of a tracklet that are looked at
_LEAST_EXAMPLES = 3  # of each kind
_LEAST_SECONDS = 0.3  # of a tracklet that shows how an object's looks vary
_RULED_OUT = -3.0  # logit
_MIDDLE = 0.4  # m; below a half, as an object looks less like itself after a gap
_LIMITS = (-4.0, 2.0)  # real embeddings have heavier tails than normal ones
_LINKS_AT_ONCE = 4096


class Looks:
    """A queue of embeddings, scaled to length 1. It has room to grow without a copy."""

    def __init__(self) -> None:
        self._store, self._start, self._stop = np.empty((0, 0), np.float32), 0, 0

    @property
    def rows(self) -> np.ndarray:
        return self._store[self._start : self._stop]

    def extend(self, embedding: np.ndarray) -> None:
        count, old = len(embedding), self.rows
        if self._stop + count > len(self._store):
            self._store = np.empty((2 * len(old) + count, embedding.shape[1]), np.float32)
            self._store[: len(old), : old.shape[1]] = old
            self._start, self._stop = 0, len(old)
        length = np.sqrt(np.einsum("ij,ij->i", embedding, embedding, dtype=np.float64))
        self._store[self._stop : self._stop + count] = embedding / (length[:, None] + 1e-300)
        self._stop += count

    def drop(self, count: int) -> None:
        self._start = min(self._start + count, self._stop)


def appearance_evidence(
    boxes: np.ndarray,
    embedding: np.ndarray,
    tracklets: Tracklets,
    links: np.ndarray,
    logits: np.ndarray,
) -> np.ndarray:
    """What to add to the `logits` [L] of `links` [2, L]. `embedding` has a unit row per box."""
    behind = tracklets.spread(tracklets.ptr[1:] - 1) - np.arange(len(tracklets.rows))
    tracklets = tracklets.where(behind % tracklets.spread(tracklets.sizes // _VIEWS + 1) == 0)
    rows, time = tracklets.rows, boxes["time"]
    # A hidden or doubtful box shows mostly something else.
    quality = (1.05 - boxes["hidden"][rows]) * np.minimum(0.1 + 4 * boxes["rank"][rows], 1)
    total = tracklets.sum(quality)
    share = quality / tracklets.spread(total)
    means = csr_array((share, rows, tracklets.ptr), (len(tracklets), len(boxes))) @ embedding
    own = tracklets.sum(share**2)  # the part of a mean's square that pairs a box with itself
    is_example = (time[tracklets.tails] - time[tracklets.heads] >= _LEAST_SECONDS) & (own < 0.6)
    is_other = logits < _RULED_OUT
    if min(is_example.sum(), is_other.sum()) < _LEAST_EXAMPLES:
        return np.zeros_like(logits)

    # Similarities are means over pairs of boxes, less what all boxes have in common.
    examples = means[is_example]
    repeated = (1 - np.einsum("ij,ij->i", examples, examples)) * (own / (1.001 - own))[is_example]
    means -= examples.mean(0)
    selves = np.einsum("ij,ij->i", means[is_example], means[is_example]) - repeated
    similarity = np.concatenate(
        [
            np.einsum("ij,ij->i", means[one], means[other])
            for one, other in np.array_split(links, len(logits) // _LINKS_AT_ONCE + 1, axis=1)
        ]
    )
    same, other = selves.mean(), similarity[is_other].mean()
    variance = similarity[is_other].var() + selves.var() + 1e-12
    # With few examples, the means may differ by chance.
    doubt = 2 * np.sqrt(variance * (1 / len(selves) + 1 / is_other.sum()))
    slope = max(same - other - doubt, 0) / variance
    middle = other + _MIDDLE * (same - other)
    return np.clip(slope * (similarity - middle), *_LIMITS)

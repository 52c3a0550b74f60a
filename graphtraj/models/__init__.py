"""The published networks, built from `graphtraj.nn`. They know of no files and no training loop."""

from graphtraj.models.mpntrack import MPNTrack

__all__ = ["MPNTrack"]

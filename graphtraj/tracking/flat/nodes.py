"""Detections as nodes: what the network knows of a box."""

import numpy as np
import torch
from scipy.optimize import isotonic_regression
from torch_geometric.data import Data

from graphtraj.tracking.boxes import frame_slices, iou
from graphtraj.tracking.flat.sampling import steadiness
from graphtraj.tracking.records import Detections

NODE_FEATURES = 4


def score_features(detections: Detections) -> np.ndarray:
    """Two readings of each box's score that do not depend on the detector's scale, [N, 2].

    One is its rank in the video, from 0 to 1. A rank means little without knowing how many boxes
    are junk, so the other is how steady the video's boxes with that score are, fitted to rise.
    """
    rank, level, count = np.unique(detections.ranks(), return_inverse=True, return_counts=True)
    steady = np.bincount(level, steadiness(detections)) / count
    return np.stack([rank, isotonic_regression(steady, weights=count).x], axis=1)[level]


def node_features(detections: Detections, scores: np.ndarray) -> np.ndarray:
    """The `score_features`, the largest IoU with a surer box of its frame and class,
    and the logarithm of width over height, [N, 4]. Rows are sorted by frame."""
    covered, rank = np.zeros(len(detections)), scores[:, 0]
    for rows in frame_slices(detections.frame):
        overlap = iou(detections.boxes[rows], detections.boxes[rows])
        if detections.category is not None:
            overlap *= detections.category[rows, None] == detections.category[rows]
        # Ties go to the earlier row: two boxes on one person must not look alike, or both lose.
        place = np.argsort(np.argsort(-rank[rows], kind="stable"))
        covered[rows] = (overlap * (place[:, None] > place)).max(axis=1)
    aspect = np.log(detections.boxes[:, 2] / detections.boxes[:, 3])
    return np.column_stack([4 * scores - 2, 4 * covered - 1, aspect]).astype(np.float32)


def as_nodes(detections: Detections, features: np.ndarray, fps: float) -> Data:
    """What `TemporalGraph` and the network read. Embeddings are scaled to length 1."""
    data = Data(
        x=torch.from_numpy(features),
        frame=torch.from_numpy(detections.frame),
        boxes=torch.from_numpy(detections.boxes),
        fps=fps,
    )
    if detections.embedding is not None:
        data.embedding = torch.nn.functional.normalize(torch.from_numpy(detections.embedding))
    if detections.category is not None:
        data.category = torch.from_numpy(np.unique(detections.category, return_inverse=True)[1])
    return data

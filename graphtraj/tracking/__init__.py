"""Multiple-object tracking: from a detector's boxes to tracks."""

from graphtraj.tracking.folders import read_videos
from graphtraj.tracking.ground import fit_homography, on_ground
from graphtraj.tracking.io import read_detections, read_labels, read_tracks, write_tracks
from graphtraj.tracking.records import Detections, Labels, Tracks, Video
from graphtraj.tracking.rendering import render_tracks
from graphtraj.tracking.simulation import simulate_crowd
from graphtraj.tracking.tracker import Tracker

__all__ = [
    "Detections",
    "Labels",
    "Tracker",
    "Tracks",
    "Video",
    "fit_homography",
    "on_ground",
    "read_detections",
    "read_labels",
    "read_tracks",
    "read_videos",
    "render_tracks",
    "simulate_crowd",
    "write_tracks",
]

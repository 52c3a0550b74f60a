"""Builders of graphs, as PyG transforms, and their export."""

from graphtraj.graphs.export import to_networkx
from graphtraj.graphs.scene import SceneGraph, scene_edges
from graphtraj.graphs.temporal import TemporalGraph, flow_labels, link_features

__all__ = [
    "SceneGraph",
    "TemporalGraph",
    "flow_labels",
    "link_features",
    "scene_edges",
    "to_networkx",
]

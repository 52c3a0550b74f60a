"""Builders of graphs, as PyG transforms, and their export."""

from graphtraj.graphs.export import to_networkx
from graphtraj.graphs.grid import GridGraph, direction_types, upstream_edges
from graphtraj.graphs.memory_flow import Link, MemoryFlow
from graphtraj.graphs.scene import SceneGraph, scene_edges
from graphtraj.graphs.temporal import TemporalGraph, flow_labels, link_features

__all__ = [
    "GridGraph",
    "Link",
    "MemoryFlow",
    "SceneGraph",
    "TemporalGraph",
    "direction_types",
    "flow_labels",
    "link_features",
    "scene_edges",
    "to_networkx",
    "upstream_edges",
]

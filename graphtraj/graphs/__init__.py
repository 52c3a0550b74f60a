"""Builders of graphs, as PyG transforms, and their export."""

from graphtraj.graphs.export import to_networkx
from graphtraj.graphs.temporal import TemporalGraph, flow_labels, link_features

__all__ = ["TemporalGraph", "flow_labels", "link_features", "to_networkx"]

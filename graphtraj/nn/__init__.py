"""Layers for PyTorch Geometric: tensors in, tensors out."""

from graphtraj.nn.edge_update import EdgeUpdate
from graphtraj.nn.time_aware_conv import TimeAwareConv, TimeSplit, split_by_time
from graphtraj.nn.time_aware_meta_layer import TimeAwareMetaLayer

__all__ = ["EdgeUpdate", "TimeAwareConv", "TimeAwareMetaLayer", "TimeSplit", "split_by_time"]

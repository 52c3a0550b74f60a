"""Layers for PyTorch Geometric: tensors in, tensors out."""

from graphtraj.graphs import GridGraph, MemoryFlow
from graphtraj.nn.aggregations import (
    MaxAggregation,
    MeanAggregation,
    MinAggregation,
    SoftmaxAggregation,
    StdAggregation,
    SumAggregation,
    VarAggregation,
)
from graphtraj.nn.angular_bins import AngularBinAggregation
from graphtraj.nn.causal_lstm_cell import CausalLSTMCell, GradientHighway
from graphtraj.nn.edge_update import EdgeUpdate
from graphtraj.nn.grid_conv import GridConv
from graphtraj.nn.recurrent_stack import RecurrentStack
from graphtraj.nn.social_circle_conv import SocialCircleConv
from graphtraj.nn.social_grid_conv import SocialGridConv
from graphtraj.nn.social_pool_conv import SocialPoolConv
from graphtraj.nn.st_lstm_cell import ConvLSTMCell, STLSTMCell
from graphtraj.nn.time_aware_conv import TimeAwareConv, TimeSplit, split_by_time
from graphtraj.nn.time_aware_meta_layer import TimeAwareMetaLayer

__all__ = [
    "AngularBinAggregation",
    "CausalLSTMCell",
    "ConvLSTMCell",
    "EdgeUpdate",
    "GradientHighway",
    "GridConv",
    "GridGraph",
    "MaxAggregation",
    "MeanAggregation",
    "MemoryFlow",
    "MinAggregation",
    "RecurrentStack",
    "STLSTMCell",
    "SocialCircleConv",
    "SocialGridConv",
    "SocialPoolConv",
    "SoftmaxAggregation",
    "StdAggregation",
    "SumAggregation",
    "TimeAwareConv",
    "TimeAwareMetaLayer",
    "TimeSplit",
    "VarAggregation",
    "split_by_time",
]

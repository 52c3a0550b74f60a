"""Every layer against the shared suite."""

import torch

from graphtraj import nn
from tests.helpers import run_python
from tests.nn.suite import LayerSuite


class TestEdgeUpdate(LayerSuite):
    level = "edge"
    arguments = ("x", "edge_index", "edge_attr")

    def build(self):
        return nn.EdgeUpdate(8, 6, 6)

    def call(self, layer, **inputs):
        return layer.on_graph(**inputs)


class TestTimeAwareConv(LayerSuite):
    def build(self):
        return nn.TimeAwareConv(8, 10, 6)


class TestTimeAwareConvMean(LayerSuite):
    def build(self):
        return nn.TimeAwareConv(8, 10, 6, aggr="mean")


class TestTimeAwareConvUnfused(LayerSuite):
    def build(self):
        return nn.TimeAwareConv(8, 10, 6, hidden_channels=(7, 9), norm="batch_norm")


class TestTimeAwareMetaLayer(LayerSuite):
    def build(self):
        return nn.TimeAwareMetaLayer(nn.EdgeUpdate(8, 6, 6), nn.TimeAwareConv(8, 10, 6, aggr="max"))

    def call(self, layer, **inputs):
        return layer(**inputs)[0]


def test_every_public_layer_has_a_suite():
    public = [getattr(nn, name) for name in nn.__all__]
    layers = {
        kind for kind in public if isinstance(kind, type) and issubclass(kind, torch.nn.Module)
    }
    assert layers <= {type(suite().build()) for suite in LayerSuite.__subclasses__()}


def test_importing_layers_loads_no_pipeline():
    # PyG itself imports pandas wherever it is installed, so here it is not.
    code = """
import sys
sys.modules["pandas"] = None
import graphtraj.nn, graphtraj.models, graphtraj.graphs
print({"lightning", "matplotlib", "graphtraj.runtime"} & set(sys.modules))
"""
    assert run_python(code) == "set()"

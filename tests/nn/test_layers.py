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


class TestSocialPoolConv(LayerSuite):
    arguments = ("x", "edge_index", "pos")

    def build(self):
        return nn.SocialPoolConv(8, 10, pos_channels=5, hidden_channels=70)


class TestSocialGridConv(LayerSuite):
    arguments = ("x", "edge_index", "pos")

    def build(self):
        return nn.SocialGridConv(8, 10, side=3, cells=4)


class TestSocialCircleConv(LayerSuite):
    arguments = ("x", "edge_index", "history")

    def build(self):
        return nn.SocialCircleConv(2, 6, sectors=4, hidden_channels=12)

    def call(self, layer, x, **inputs):
        return layer(x.view(x.shape[0], 4, 2), **inputs).flatten(1)


class TestAngularBinAggregation(LayerSuite):
    arguments = ("x", "edge_index")

    def build(self):
        return nn.AngularBinAggregation(5)

    def call(self, layer, x, edge_index):
        return layer(x[edge_index[0]], edge_index[1], dim_size=x.shape[0])


class OnTypedEdges:
    arguments = ("x", "edge_index", "edge_type")


class AsCell(OnTypedEdges):
    def call(self, layer, **inputs):
        """Two steps, so that the states count."""
        return layer(**inputs, **dict(zip(layer.states, layer(**inputs), strict=True)))[0]


class TestGridConv(OnTypedEdges, LayerSuite):
    def build(self):
        return nn.GridConv(8, 10)


class TestSTLSTMCell(AsCell, LayerSuite):
    def build(self):
        return nn.STLSTMCell(8, 5, 3, memory_channels=4, form="compact")


class TestConvLSTMCell(AsCell, LayerSuite):
    def build(self):
        return nn.ConvLSTMCell(8, 5, 3)


class TestCausalLSTMCell(AsCell, LayerSuite):
    def build(self):
        return nn.CausalLSTMCell(8, 5, 3)


class TestGradientHighway(AsCell, LayerSuite):
    def build(self):
        return nn.GradientHighway(8, 5, 3)


class TestRecurrentStack(OnTypedEdges, LayerSuite):
    def build(self):
        return nn.RecurrentStack([nn.STLSTMCell(8, 5, 3)], nn.MemoryFlow(1))

    def call(self, layer, **inputs):
        return layer(**inputs, state=layer(**inputs).state).output


class InWholeScenes:
    """Gives a layer the batch in place of the edges."""

    test_explainer = None  # which masks edges

    def run(self, layer, graph):
        inputs = {name: graph[name] for name in self.arguments if name != "edge_index"}
        return self.call(layer, **inputs, batch=graph.batch)


class TestSocialPoolConvInScenes(InWholeScenes, TestSocialPoolConv):
    pass


class TestSocialGridConvInScenes(InWholeScenes, TestSocialGridConv):
    pass


class TestSocialCircleConvInScenes(InWholeScenes, TestSocialCircleConv):
    pass


class AggregationAsLayer:
    arguments = ("x", "edge_index")

    def build(self):
        return getattr(nn, type(self).__name__.removeprefix("Test"))()

    def call(self, layer, x, edge_index):
        return layer(x[edge_index[0]], edge_index[1], dim_size=x.shape[0])


for _kind in ("Sum", "Mean", "Min", "Max", "Var", "Std", "Softmax"):
    _name = f"Test{_kind}Aggregation"
    globals()[_name] = type(_name, (AggregationAsLayer, LayerSuite), {})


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

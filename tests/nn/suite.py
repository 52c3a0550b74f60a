"""The tests that every layer must pass. Subclass `LayerSuite`, and fill in its first methods."""

import copy
import pickle

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import MessagePassing

from graphtraj import ops


def random_graph(nodes, edges):
    """Shuffled nodes with ties in time, and shuffled edges, loops and repeats among them."""
    return Data(
        x=torch.randn(nodes, 8),
        edge_index=torch.randint(nodes, (2, edges)),
        edge_attr=torch.randn(edges, 6),
        edge_type=torch.randint(9, (edges,)),
        time=torch.randint(5, (nodes,)).float(),
        pos=torch.randn(nodes, 2),
        history=torch.randn(nodes, 3, 2),
    )


class LayerSuite:
    level = "node"  # or "edge": what the rows of the output stand for
    arguments = ("x", "edge_index", "edge_attr", "time")

    def build(self):
        raise NotImplementedError

    def call(self, layer, **inputs):
        """The layer's output as one tensor."""
        return layer(**inputs)

    def graph(self, nodes=12, edges=70):
        return random_graph(nodes, edges)

    def run(self, layer, graph):
        return self.call(layer, **{name: graph[name] for name in self.arguments})

    def differentiate(self, layer, graph):
        """The output, and the gradients of its float inputs and of the parameters."""
        graph = graph.clone()
        inputs = [
            graph[name].requires_grad_()
            for name in self.arguments
            if graph[name].is_floating_point()
        ]
        out = self.run(layer, graph)
        cotangent = torch.arange(out.numel()).sin().view_as(out).to(out.dtype)
        wanted = [*inputs, *layer.parameters()]
        return out, *torch.autograd.grad(out, wanted, cotangent, materialize_grads=True)

    def plain(self, layer):
        """A copy with hooks everywhere, which rules out every fused path."""
        layer = copy.deepcopy(layer)
        for module in layer.modules():
            module.register_forward_hook(lambda *_: None)
        return layer

    @pytest.fixture
    def layer(self):
        return self.build().eval()

    def test_fused_equals_plain(self, layer, monkeypatch):
        graph = self.graph()
        fused = self.differentiate(layer, graph)
        assert all(gradient.any() for gradient in fused[-2:])
        with ops.backend("reference"):
            assert_close(self.differentiate(layer, graph), fused, atol=1e-4, rtol=1e-4)
        for name in ("circle_mlp", "edge_mlp", "gather_scatter", "grid_sum", "sector_sum"):
            monkeypatch.delattr(ops, name)
        assert_close(self.differentiate(self.plain(layer), graph), fused, atol=1e-4, rtol=1e-4)

    def test_batch_equals_separate(self, layer):
        graphs = [self.graph(9, 40), self.graph(1, 0), self.graph(5, 11)]
        separate = torch.cat([self.run(layer, graph) for graph in graphs])
        assert_close(self.run(layer, Batch.from_data_list(graphs)), separate)

    def test_permutation(self, layer):
        graph = self.graph()
        nodes, edges = torch.randperm(graph.num_nodes), torch.randperm(graph.num_edges)
        shuffled = graph.edge_subgraph(edges).subgraph(nodes)
        expected = self.run(layer, graph)[nodes if self.level == "node" else edges]
        assert_close(self.run(layer, shuffled), expected)

    @pytest.mark.parametrize("nodes", [0, 4])
    def test_no_edges(self, layer, nodes):
        graph = self.graph(4, 0).subgraph(torch.arange(nodes))
        results = self.differentiate(layer, graph)
        assert len(results[0]) == (nodes if self.level == "node" else 0)
        assert all(tensor.isfinite().all() for tensor in results)
        assert_close(self.differentiate(self.plain(layer), graph), results)

    def test_pickling(self, layer):
        graph = self.graph()
        expected = self.run(layer, graph)
        assert_close(self.run(pickle.loads(pickle.dumps(layer)), graph), expected, rtol=0, atol=0)

    def test_reset_parameters(self, layer):
        for parameter in layer.parameters():
            parameter.data.fill_(7)
        layer.reset_parameters()
        assert not any((parameter == 7).any() for parameter in layer.parameters())

    def test_autocast(self, layer):
        graph = self.graph()
        expected = self.run(layer, graph)
        with torch.autocast(graph.x.device.type, torch.bfloat16):
            out, *gradients = self.differentiate(layer, graph)
        assert_close(out.float(), expected, atol=0.05, rtol=0.05)
        assert all(gradient.isfinite().all() for gradient in gradients)

    def test_compile(self, layer, compiled):
        graphs = self.graph(), self.graph(4, 0)
        expected = [self.differentiate(layer, graph) for graph in graphs]
        self.call = compiled(self.call)
        assert_close([self.differentiate(layer, graph) for graph in graphs], expected)

    def test_explainer(self, layer):
        suite, graph = self, self.graph()

        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = layer

            def forward(self, x, edge_index, **others):
                return suite.call(self.layer, x=x, edge_index=edge_index, **others).view(-1, 1)

        passes_messages = any(isinstance(module, MessagePassing) for module in layer.modules())
        explainer = Explainer(
            Model().eval(),
            GNNExplainer(epochs=3),
            explanation_type="model",
            model_config={"mode": "regression", "task_level": self.level, "return_type": "raw"},
            node_mask_type="attributes",
            edge_mask_type="object" if passes_messages else None,
        )
        inputs, before = {name: graph[name] for name in self.arguments}, self.run(layer, graph)
        explanation = explainer(**inputs)
        assert explanation.node_mask.any()
        if passes_messages:
            assert explanation.edge_mask.shape == (graph.num_edges,)
            assert explanation.edge_mask.any()
            masked = explainer.get_masked_prediction(
                edge_mask=torch.zeros(graph.num_edges), **inputs
            )
            assert not torch.allclose(masked.flatten(), before.flatten())
        assert_close(self.run(layer, graph), before, rtol=0, atol=0)

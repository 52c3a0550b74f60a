from itertools import pairwise

import pytest
import torch
from torch.testing import assert_close

from benchmarks.plain_mpntrack import PlainMPNTrack
from graphtraj.models import MPNTrack
from tests.helpers import read_parity
from tests.nn.suite import LayerSuite, random_graph
from tests.nn.test_time_aware import arguments


class TestMPNTrack(LayerSuite):
    level = "edge"

    def build(self):
        return MPNTrack(8, num_steps=3)


def assert_relatively_close(found, expected, name):
    assert (found - expected).abs().max() <= 1e-4 * expected.abs().max(), name


@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
def test_parity_with_the_authors_code(aggr, real_data):
    part, settings = read_parity(real_data, f"mpntrack-{aggr}")
    stored = part("")
    model = MPNTrack.from_original(part("weights."), **settings).eval()
    logits = model(**part("input."))
    assert_relatively_close(logits, stored["output.logits"], "logits")
    assert_relatively_close(
        model(**part("input."), all_steps=True), stored["output.step_logits"], "steps"
    )
    (logits * stored["cotangent"]).sum().backward()
    gradients = MPNTrack.from_original(part("grad."), **settings).state_dict()
    assert len(gradients) == len(part("grad."))
    for name, parameter in model.named_parameters():
        assert_relatively_close(parameter.grad, gradients[name], name)


@pytest.mark.parametrize(
    ("options", "classified"),
    [
        ({}, 11),
        ({"aggr": "mean", "num_steps": 4, "num_classified_steps": 2}, 2),
        ({"aggr": "max", "reattach_nodes": True, "num_steps": 3, "num_classified_steps": 3}, 3),
        ({"reattach_edges": False, "edge_hidden": (9, 7), "num_steps": 2}, 1),
        ({"num_steps": 1}, 1),
        ({"num_steps": 0}, 1),
    ],
)
def test_options_against_the_plain_equations(options, classified):
    model, inputs = MPNTrack(8, **options), arguments(random_graph(12, 70))
    steps = model(*inputs, all_steps=True)
    assert steps.shape == (classified, 70)
    assert_close(steps, PlainMPNTrack(model)(*inputs, all_steps=True))
    assert_close(model(*inputs), steps[-1])


def test_the_defaults_are_the_papers():
    shapes = [
        tuple(p.shape) for name, p in MPNTrack().named_parameters() if name.endswith("weight")
    ]
    encoders, messages = [(128, 2048), (32, 128), (18, 6), (18, 18), (16, 18)], [(56, 48), (32, 56)]
    assert shapes == [
        *encoders,
        (80, 96),
        (16, 80),
        *messages,
        *messages,
        (32, 64),
        (8, 16),
        (1, 8),
    ]


def test_more_classified_steps_than_steps():
    with pytest.raises(ValueError, match="cannot classify 3 of 2 steps"):
        MPNTrack(num_steps=2, num_classified_steps=3)


def test_a_cnn_reads_crops_and_adds_their_distance():
    cnn = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 4), torch.nn.Flatten())
    model, without = MPNTrack(8, 5, cnn=cnn, num_steps=2), MPNTrack(8, 6, num_steps=2)
    without.load_state_dict(model.state_dict(), strict=False)
    _, edge_index, edge_attr, time = arguments(random_graph(12, 70))
    crops = torch.randn(12, 3, 4, 4)
    logits = model(crops, edge_index, edge_attr[:, :5], time)
    edge_attr[:, 5] = torch.cdist(cnn(crops), cnn(crops))[edge_index[0], edge_index[1]]
    assert_close(logits, without(cnn(crops), edge_index, edge_attr, time))
    logits.sum().backward()
    assert cnn[0].weight.grad.isfinite().all()
    assert cnn[0].weight.grad.any()


def test_original_weights_with_a_prefix_and_batch_norm_in_one_mlp():
    def mlp(*sizes, norm=False):
        layers = []
        for inputs, outputs in pairwise(sizes):
            layers.append(torch.nn.Linear(inputs, outputs))
            if outputs > 1:
                layers += [torch.nn.BatchNorm1d(outputs)] * norm + [
                    torch.nn.ReLU(),
                    torch.nn.Dropout(0),
                ]
        return torch.nn.Sequential(*layers)

    parts = {
        "encoder.node_mlp.fc_layers": mlp(8, 4),
        "encoder.edge_mlp.fc_layers": mlp(6, 9, 5, norm=True),
        "MPNet.edge_model.edge_mlp.fc_layers": mlp(13, 7, 5),
        "MPNet.node_model.flow_in_mlp.fc_layers": mlp(9, 7, 4),
        "MPNet.node_model.flow_out_mlp.fc_layers": mlp(9, 7, 4),
        "MPNet.node_model.node_mlp": mlp(8, 4),
        "classifier.edge_mlp.fc_layers": mlp(5, 3, 1),
    }
    encoder, graph = parts["encoder.edge_mlp.fc_layers"], random_graph(12, 70)
    encoder(graph.edge_attr)
    state = {
        f"model.{n}.{key}": t for n, part in parts.items() for key, t in part.state_dict().items()
    }
    model = MPNTrack.from_original(state, num_steps=0).eval()
    assert not model.reattach_edges
    expected = parts["classifier.edge_mlp.fc_layers"](encoder.eval()(graph.edge_attr))
    assert_close(model(*arguments(graph)), expected.squeeze(1))
    with pytest.raises(ValueError, match="no layers named encoder"):
        MPNTrack.from_original({})

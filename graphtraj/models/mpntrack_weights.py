"""Reads the state dicts of the authors' MPNTrack."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from graphtraj.models.original_weights import read_mlp

_MLPS = {
    "node_encoder": "encoder.node_mlp.fc_layers",
    "edge_encoder": "encoder.edge_mlp.fc_layers",
    "step.edge_model.mlp": "MPNet.edge_model.edge_mlp.fc_layers",
    "step.node_model.past_mlp": "MPNet.node_model.flow_in_mlp.fc_layers",
    "step.node_model.future_mlp": "MPNet.node_model.flow_out_mlp.fc_layers",
    "classifier": "classifier.edge_mlp.fc_layers",
}


def read_mpntrack(
    state_dict: Mapping[str, Tensor], has_cnn: bool
) -> tuple[dict[str, Any], dict[str, Tensor], list[str]]:
    """The arguments of `MPNTrack`, its state dict less the CNN's, and the names of the MLPs that
    have no batch norm: the authors set it for each MLP apart."""
    mlps = {ours: read_mlp(state_dict, theirs) for ours, theirs in _MLPS.items()}
    nodes, edges, update, message, _, classifier = (mlp.channels for mlp in mlps.values())
    node_width = message[0] - edges[-1]
    sizes: dict[str, Any] = {
        "in_channels": nodes[0],
        "edge_dim": edges[0] - has_cnn,
        "node_channels": nodes[-1],
        "edge_channels": edges[-1],
        "reattach_nodes": node_width > nodes[-1],
        "reattach_edges": update[0] - 2 * node_width > edges[-1],
        "node_encoder_hidden": nodes[1:-1],
        "edge_encoder_hidden": edges[1:-1],
        "edge_hidden": update[1:-1],
        "message_hidden": message[1:-1],
        "classifier_hidden": classifier[1:-1],
        "batch_norm": any(mlp.has_batch_norm for mlp in mlps.values()),
    }
    weights = {f"{name}.{key}": t for name, mlp in mlps.items() for key, t in mlp.state.items()}
    combine = read_mlp(state_dict, "MPNet.node_model.node_mlp").state
    weights |= {
        f"step.node_model.lin.{key}": combine[f"lins.0.{key}"] for key in ("weight", "bias")
    }
    return sizes, weights, [name for name, mlp in mlps.items() if not mlp.has_batch_norm]

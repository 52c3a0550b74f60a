"""MPNTrack in plain PyTorch, straight from its equations: the baseline, and an oracle for tests."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


class _OneDNN(nn.Linear):
    """For inference only: shows how much of a ratio is owed to the library that multiplies."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")


def _sequential(kind: type[nn.Linear], mlp: Any, plain_last: bool = False) -> nn.Sequential:
    """torch's own layers around the same parameters as one of our MLPs."""
    layers: list[nn.Module] = []
    for ours in mlp:
        linear = kind(ours.in_channels, ours.out_channels)
        linear.weight, linear.bias = ours.weight, ours.bias
        layers += [linear, nn.ReLU(inplace=True)]
    return nn.Sequential(*(layers[:-1] if plain_last else layers))


class PlainMPNTrack(nn.Module):
    """Shares the parameters and settings of a graphtraj `MPNTrack`, and none of its code."""

    def __init__(self, model: Any, onednn: bool = False) -> None:
        super().__init__()
        sequential = partial(_sequential, _OneDNN if onednn else nn.Linear)
        conv = model.step.node_model
        self.node_encoder = sequential(model.node_encoder.lins)
        self.edge_encoder = sequential(model.edge_encoder.lins)
        self.edge_mlp = sequential(model.step.edge_model.mlp.lins)
        self.past_mlp = sequential(conv.past_mlp.lins)
        self.future_mlp = sequential(conv.future_mlp.lins)
        self.node_mlp = sequential([conv.lin])
        self.classifier = sequential(model.classifier.lins, plain_last=True)
        self.aggr = conv.aggr
        self.steps = model.num_steps
        self.classified = model.num_classified_steps
        self.reattach_nodes, self.reattach_edges = model.reattach_nodes, model.reattach_edges

    def _aggregate(self, messages: Tensor, target: Tensor, nodes: int) -> Tensor:
        out = messages.new_zeros(nodes, messages.shape[1])
        index = target.unsqueeze(1).expand_as(messages)
        if self.aggr == "max":
            return out.scatter_reduce_(0, index, messages, "amax", include_self=False)
        out.scatter_add_(0, index, messages)
        if self.aggr == "mean":
            return out / torch.bincount(target, minlength=nodes).clamp(min=1).unsqueeze(1)
        return out

    def step(
        self, h: Tensor, e: Tensor, edge_index: Tensor, sides: list[Any]
    ) -> tuple[Tensor, Tensor]:
        source, target = edge_index
        e = self.edge_mlp(torch.cat([h.index_select(0, target), h.index_select(0, source), e], 1))
        halves = []
        for mlp, (edges, sender, receiver) in zip(
            (self.past_mlp, self.future_mlp), sides, strict=True
        ):
            messages = mlp(torch.cat([h.index_select(0, sender), e.index_select(0, edges)], 1))
            halves.append(self._aggregate(messages, receiver, len(h)))
        return self.node_mlp(torch.cat(halves, 1)), e

    @staticmethod
    def sides(edge_index: Tensor, time: Tensor) -> list[Any]:
        """The edges from the past and from the future, each with their senders and receivers."""
        source, target = edge_index
        masks = time[source] < time[target], time[source] > time[target]
        return [(mask.nonzero().squeeze(1), source[mask], target[mask]) for mask in masks]

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_attr: Tensor,
        time: Tensor,
        all_steps: bool = False,
    ) -> Tensor:
        h = h0 = self.node_encoder(x)
        e = e0 = self.edge_encoder(edge_attr)
        sides, logits = self.sides(edge_index, time), []
        for number in range(1, self.steps + 1):
            h = torch.cat([h0, h], 1) if self.reattach_nodes else h
            e = torch.cat([e0, e], 1) if self.reattach_edges else e
            h, e = self.step(h, e, edge_index, sides)
            if all_steps and self.steps - self.classified < number < self.steps:
                logits.append(self.classifier(e).squeeze(1))
        logits.append(self.classifier(e).squeeze(1))
        return torch.stack(logits) if all_steps else logits[0]

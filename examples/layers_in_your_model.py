"""Put the time-aware layer into your own PyG model, and train it to link boxes across frames."""

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from graphtraj.graphs import TemporalGraph
from graphtraj.nn import EdgeUpdate, TimeAwareConv, TimeAwareMetaLayer


class Linker(torch.nn.Module):
    def __init__(self, channels: int = 16) -> None:
        super().__init__()
        self.encode = torch.nn.Linear(6, channels)
        self.layer = TimeAwareMetaLayer(
            EdgeUpdate(channels, channels, edge_dim=channels),
            TimeAwareConv(channels, channels, edge_dim=channels, aggr="max"),
        )
        self.classify = torch.nn.Linear(channels, 1)

    def forward(self, graph: Data) -> Tensor:
        edge_attr = self.encode(10 * graph.edge_attr)
        x = edge_attr.new_zeros(graph.num_nodes, edge_attr.shape[1])
        for _ in range(3):
            x, edge_attr, _ = self.layer(x, graph.edge_index, edge_attr, time=graph.frame)
        return self.classify(edge_attr).squeeze(1)


def walkers(people: int = 8, frames: int = 10) -> Data:
    """Boxes that move in straight lines. With `identity`, the transform labels the true links."""
    frame, identity = torch.cartesian_prod(torch.arange(frames), torch.arange(people)).T
    start, velocity = 400 * torch.rand(people, 2), 8 * torch.randn(people, 2)
    corner = start[identity] + frame[:, None] * velocity[identity]
    boxes = torch.cat([corner, torch.tensor([40.0, 100.0]).expand_as(corner)], dim=1)
    return TemporalGraph(k=12)(Data(frame=frame, boxes=boxes, identity=identity, fps=10))


torch.manual_seed(0)
model = Linker()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for batch in DataLoader([walkers() for _ in range(400)], batch_size=4):
    optimizer.zero_grad()
    torch.nn.functional.binary_cross_entropy_with_logits(model(batch), batch.edge_label).backward()
    optimizer.step()

unseen = walkers()
chosen, true = model(unseen) > 0, unseen.edge_label.bool()
f1 = 2 * (chosen & true).sum() / (chosen.sum() + true.sum())
print(f"F1 of the links on an unseen scene: {f1:.2f}")

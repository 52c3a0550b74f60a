"""One step of MPNTrack's message passing."""

from torch import Tensor
from torch_geometric.nn import MetaLayer

from graphtraj.nn.edge_update import EdgeUpdate
from graphtraj.nn.mlp import EdgeFeatures, concatenated
from graphtraj.nn.time_aware_conv import TimeAwareConv, TimeSplit
from graphtraj.ops.checks import as_edge_index


class TimeAwareMetaLayer(MetaLayer):
    r"""PyG's `MetaLayer`, which also hands each node's time to a `TimeAwareConv`, and runs an
    `EdgeUpdate` without gathering node features for each edge.

    .. math::
        \mathbf{e}'_{j \to i} &=
            \mathrm{edge\_model}(\mathbf{x}_j, \mathbf{x}_i, \mathbf{e}_{j \to i})

        \mathbf{x}' &= \mathrm{node\_model}(\mathbf{x}, \mathbf{e}', t)

    Any other edge, node or global model is called exactly as `MetaLayer` calls it.

    Example:
        >>> layer = TimeAwareMetaLayer(EdgeUpdate(32, 16, 6), TimeAwareConv(32, 32, 16))
        >>> x, edge_attr, _ = layer(x, edge_index, edge_attr, time=time)

    Args:
        edge_model: Updates the edges, such as an `EdgeUpdate`.
        node_model: Updates the nodes, such as a `TimeAwareConv`.
        global_model: Updates the graphs' features `u`.

    Shapes:
        - **input:** node features :math:`(N, F)`, edge indices :math:`(2, E)`, edge features
          :math:`(E, D)`, graph features :math:`(B, U)`, batch :math:`(N)`, times :math:`(N)`
        - **output:** the new node, edge and graph features
    """

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_attr: EdgeFeatures | None = None,
        u: Tensor | None = None,
        batch: Tensor | None = None,
        time: Tensor | None = None,
        split: TimeSplit | None = None,
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Without `time`, `u` carries the times, as it must in PyG's own `MetaLayer`.

        `split` is `split_by_time(edge_index, time)`, if at hand.
        """
        if isinstance(self.edge_model, EdgeUpdate) and edge_attr is not None:
            edge_attr = self.edge_model.on_graph(x, edge_index, edge_attr)
        else:
            edge_attr = None if edge_attr is None else concatenated(edge_attr)
            if self.edge_model is not None:
                source, target = as_edge_index(edge_index, x).unbind()
                edge_batch = None if batch is None else batch[source]
                edge_attr = self.edge_model(x[source], x[target], edge_attr, u, edge_batch)

        if isinstance(self.node_model, TimeAwareConv):
            x = self.node_model(x, edge_index, edge_attr, u if time is None else time, split=split)
        elif self.node_model is not None:
            x = self.node_model(x, edge_index, edge_attr, u, batch)

        if self.global_model is not None:
            u = self.global_model(x, edge_index, edge_attr, u, batch)
        return x, edge_attr, u

"""The MLP that the layers share, and when a layer may replace its plain path by a fused one."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import Identity, Module, ReLU
from torch_geometric.nn import MLP, MessagePassing, aggr

from graphtraj.nn import aggregations

# Edge features, or blocks of them that stand for their concatenation.
EdgeFeatures = Tensor | Sequence[Tensor]

_REDUCTIONS = {
    getattr(module, f"{name.title()}Aggregation"): name
    for module in (aggr, aggregations)
    for name in ("sum", "mean", "max")
}
_STAGES = ("message", "aggregate", "update")
_PROPAGATE_HOOKS = tuple(
    f"_{stage}_forward_{kind}"
    for stage in ("propagate", "message", "aggregate")
    for kind in ("pre_hooks", "hooks")
)


def relu_mlp(
    in_channels: int,
    hidden_channels: int | Sequence[int],
    out_channels: int,
    norm: str | None = None,
    dropout: float = 0.0,
    plain_last: bool = False,
    act: str = "relu",
) -> MLP:
    """Linear layers, each followed by `norm`, the ReLU `act` and dropout; the last too, unless
    it is plain."""
    hidden = [hidden_channels] if isinstance(hidden_channels, int) else list(hidden_channels)
    # A side of a graph may have a single edge, of which batch norm could take no statistics.
    options = {"allow_single_element": True} if norm == "batch_norm" else None
    channels = [in_channels, *hidden, out_channels]
    return MLP(
        channels, act=act, norm=norm, norm_kwargs=options, dropout=dropout, plain_last=plain_last
    )


def total_channels(*widths: int) -> int:
    """The width of a concatenation, or -1 (lazy) if that of any part is."""
    return -1 if min(widths) < 0 else sum(widths)


def concatenated(edge_attr: EdgeFeatures) -> Tensor:
    return edge_attr if isinstance(edge_attr, Tensor) else torch.cat(list(edge_attr), dim=-1)


def is_hooked(module: Module) -> bool:
    """Whether someone watches calls of `module`. A lazy layer does, until its first call."""
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
    )


def is_fusable(mlp: MLP) -> bool:
    """Whether `ops.edge_mlp` computes all that `mlp` would: two linear layers, each with a ReLU."""
    if type(mlp) is not MLP or mlp.plain_last or (mlp.training and any(mlp.dropout)):
        return False
    lins, act = tuple(mlp.lins), mlp.act
    return (
        len(lins) == 2
        and lins[0].bias is not None
        and lins[1].bias is not None
        and type(act) is ReLU
        and set(map(type, mlp.norms)) == {Identity}
        and not any(map(is_hooked, (mlp, act, *lins)))
    )


def native_reduction(layer: MessagePassing) -> str | None:
    """The name under which `ops` has the layer's aggregation, if it does."""
    return None if is_hooked(layer.aggr_module) else _REDUCTIONS.get(type(layer.aggr_module))


def must_propagate(layer: MessagePassing, fused_class: type) -> bool:
    """Whether an explainer, a hook, an option or a subclass needs PyG's own message passing."""
    return (
        bool(layer.explain)
        or layer.flow != "source_to_target"
        or is_hooked(layer.aggr_module)
        or any(getattr(type(layer), name) is not getattr(fused_class, name) for name in _STAGES)
        or any(getattr(layer, hooks) for hooks in _PROPAGATE_HOOKS)
    )


def aggregate_by_kind(
    layer: MessagePassing, inputs: Tensor, index: Tensor, kind: Tensor, kinds: int, dim_size: int
) -> Tensor:
    """The layer's aggregation for each receiver and each of `kinds` of edge, [..., N, kinds, F].
    Some of PyG's aggregations need their index sorted."""
    index, order = torch.sort(kinds * index + kind, stable=True)
    out = layer.aggr_module(inputs[..., order, :], index, dim_size=kinds * dim_size)
    return out.unflatten(-2, (dim_size, kinds))

"""When a layer may replace its plain path by a fused one."""

from torch.nn import Identity, Module, ReLU, Sequential, Tanh
from torch_geometric.nn import MLP, MessagePassing, aggr

from graphtraj.nn import aggregations
from graphtraj.nn.linear import WideLinear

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


def is_circle_fusable(embedding: Sequential, lin: Module) -> bool:
    """Whether `ops.circle_mlp` computes all that these would."""
    parts, kinds = (*embedding, lin), (WideLinear, ReLU, WideLinear, Tanh, WideLinear)
    return tuple(map(type, parts)) == kinds and not any(map(is_hooked, (embedding, *parts)))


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

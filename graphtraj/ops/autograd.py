"""Joins an op's two kernels into a function that autograd and `torch.compile` can follow."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from graphtraj.ops import reference
from graphtraj.ops.backends import needs_plain_gradient, wants_gradient
from graphtraj.ops.opaque import quick_apply


def like_terms(terms: list[Tensor], *_: Any) -> list[Tensor]:
    """Room for the gradients of `terms`."""
    return [term.new_empty(term.shape) for term in terms]


def differentiable(
    definition: Callable[..., Tensor],
    forward: Callable[..., list[Tensor]],
    backward: Callable[..., list[Tensor]],
    held: Callable[..., Any] | None = None,
    keeps_result: bool = False,
) -> Callable[..., Tensor]:
    """The op `(terms, graph, *settings)`, which has gradients for its `terms`.

    Args:
        definition: The same in plain torch, for second derivatives.
        forward: Takes the op's arguments. Gives the result, and then what `backward` needs of it.
        backward: Takes the terms, the graph, `[gradient, *what forward gave]` and the settings.
        held: Takes the op's arguments, and gives the groupings to share with other steps.
        keeps_result: Whether `backward` also gets the result itself, last.
    """

    class Op(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, settings: tuple[Any, ...], count: int, *tensors: Tensor) -> Tensor:
            terms, graph = list(tensors[:count]), list(tensors[count:])
            if held is not None and not is_compiling():
                ctx.held = held(terms, graph, *settings)
            out, *extra = forward(terms, graph, *settings)
            ctx.settings, ctx.count, ctx.inputs = settings, count, len(tensors)
            ctx.save_for_backward(*tensors, *extra, *[out] * keeps_result)
            return out

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> Any:
            saved = list(ctx.saved_tensors)
            terms, graph = saved[: ctx.count], saved[ctx.count : ctx.inputs]
            if needs_plain_gradient(grad):
                found = reference.gradients(definition, grad, terms, graph, *ctx.settings)
            else:
                found = backward(terms, graph, [grad, *saved[ctx.inputs :]], *ctx.settings)
            return None, None, *found, *[None] * len(graph)

    record = quick_apply(Op)

    def apply(terms: list[Tensor], graph: list[Tensor], *settings: Any) -> Tensor:
        if not wants_gradient(terms):
            return forward(terms, graph, *settings)[0]
        if is_compiling():  # which refuses to pass one tensor twice
            terms = [term.view_as(term) for term in terms]
        return record(settings, len(terms), *terms, *graph)

    return apply


def in_float32(definition: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`definition(terms, ...)` as the kernels compute it, with the type of the first term."""

    def widened(terms: list[Tensor], *others: Any) -> Tensor:
        return definition([term.float() for term in terms], *others).to(terms[0].dtype)

    return widened

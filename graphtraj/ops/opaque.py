"""Lets `torch.compile` call functions that it cannot trace, at no cost to eager calls."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import torch
from torch.compiler import is_compiling


def opaque[Function: Callable[..., Any]](
    shapes: Callable[..., Any],
) -> Callable[[Function], Function]:
    """Register a function as a custom op. `shapes` takes its arguments and allocates its results.

    Eager calls skip the op, whose dispatch takes longer than a small kernel.
    """

    def register(function: Function) -> Function:
        op = torch.library.custom_op(f"graphtraj::{function.__name__}", function, mutates_args=())
        op.register_fake(shapes)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            return op(*arguments) if is_compiling() else function(*arguments)

        return cast(Function, call)

    return register


def quick_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply` without its look-out for `torch.func`, which never reaches a kernel."""
    bare = super(torch.autograd.Function, function).apply  # type: ignore[misc]

    def apply(*arguments: Any) -> Any:
        return function.apply(*arguments) if is_compiling() else bare(*arguments)

    return apply

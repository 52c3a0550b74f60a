"""Keeps the frames that a file can only unpack together, for one file at a time."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Block = TypeVar("Block")

_latest: WeakKeyDictionary[Any, tuple[int, Any]] = WeakKeyDictionary()


def kept_block(unpack: Callable[[int], Block], number: int) -> Block:
    """`unpack(number)`, which is kept until another block is asked for or `unpack` is gone."""
    if (found := _latest.get(unpack)) is None or found[0] != number:
        del found
        _latest.clear()
        found = _latest[unpack] = number, unpack(number)
    return found[1]

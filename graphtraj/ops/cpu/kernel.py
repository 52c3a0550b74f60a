"""Turns a Python function over pointers into a cached, multi-threaded native kernel.

A kernel is `body(part, constants..., arguments...) -> bool`. It does one `Part` of the job, and
returns False if it meets an index that it must not follow. Threads claim parts until none is left.
Tensors arrive as bare addresses, because `Tensor.numpy()` costs more than a small kernel and
forbids resizing the tensor afterwards. So callers must check shapes, and pass contiguous tensors.
"""

import ctypes
import hashlib
import inspect
from array import array
from collections.abc import Callable
from functools import cache
from itertools import count
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numba
import torch
from numba import types
from numba.extending import intrinsic, register_jitable

from graphtraj.ops.cpu.simd import REGISTER_BYTES, Counts, Indices, Pointer, Values
from graphtraj.ops.cpu.threads import run_on_threads

Constant = Annotated[int, "constant"]  # fixed when the kernel is compiled: its branches vanish

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True}
inlined = register_jitable(forceinline=True, **_OPTIONS)
outlined = register_jitable(**_OPTIONS)

# A launch is one array of int64: these slots, then the arguments.
_NEXT_PART, _NEXT_WORKER, _FAILED, _PARTS, _ARGUMENTS = range(5)

_FLOATS = {torch.float32: types.float32, torch.float64: types.float64}


class Part(NamedTuple):
    """Piece `number` of `total`, run by thread `worker`."""

    number: int
    total: int
    worker: int


@inlined
def share(size: int, number: int, total: int) -> tuple[int, int]:
    """The start and stop of piece `number`, when `size` items are cut into `total` even pieces."""
    return size * number // total, size * (number + 1) // total


@inlined
def outside(index: int, size: int) -> bool:
    """Whether `index` is not in [0, size), in one comparison."""
    return numba.uint64(index) >= numba.uint64(size)


class _Variant(NamedTuple):
    body: Callable[..., bool]
    dtype: torch.dtype
    lanes: int
    constants: tuple[int, ...]

    def numba_type(self, annotation: Any) -> types.Type:
        if annotation in (int, bool, Constant):
            return types.int64
        pointees = {Values: _FLOATS[self.dtype], Indices: types.int64, Counts: types.int32}
        if annotation in pointees:
            return Pointer(pointees[annotation], self.lanes)
        fields = [self.numba_type(field) for field in annotation.__annotations__.values()]
        return types.BaseTuple.from_types(fields, annotation)


_variants: dict[str, _Variant] = {}


@intrinsic
def _take_ticket(_: Any, counter: Pointer) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        one = context.get_constant(types.int64, 1)
        return builder.atomic_rmw("add", arguments[0], one, "monotonic")

    return types.int64(counter), emit


@intrinsic(prefer_literal=True)
def _run_part(typing: Any, name: types.StringLiteral, part: types.Type, launch: Pointer) -> Any:
    """Call the variant called `name`, with its arguments read from `launch`."""
    variant = _variants[name.literal_value]
    annotations = [p.annotation for p in inspect.signature(variant.body).parameters.values()]
    body = typing.resolve_value_type(variant.body)
    signature = body.get_call_type(typing, tuple(map(variant.numba_type, annotations)), {})

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        slots, constants = count(_ARGUMENTS), iter(variant.constants)

        def read(annotation: Any) -> Any:
            kind = variant.numba_type(annotation)
            if annotation == Constant:
                return context.get_constant(kind, int(next(constants)))
            if isinstance(kind, types.BaseTuple):
                fields = [read(field) for field in annotation.__annotations__.values()]
                return context.make_tuple(builder, kind, fields)
            slot = context.get_constant(types.int64, next(slots))
            word = builder.load(builder.gep(arguments[2], [slot]))
            if isinstance(kind, Pointer):
                return builder.inttoptr(word, context.get_value_type(kind))
            return word

        call = context.get_function(body, signature)
        return call(builder, [arguments[1], *map(read, annotations[1:])])

    return types.boolean(name, part, launch), emit


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _compile(variant: _Variant) -> Any:
    settings = (_FLOATS[variant.dtype], variant.lanes, *map(int, variant.constants))
    label = "_".join(map(str, (variant.body.__name__, *settings)))
    # Numba's cache watches only this file and the closure. The digest makes it notice the others.
    name = label + _source_digest()
    _variants[name] = variant

    def work(launch: Indices) -> None:
        worker = _take_ticket(launch + _NEXT_WORKER)
        while not launch[_FAILED]:
            number = _take_ticket(launch + _NEXT_PART)
            if number >= launch[_PARTS]:
                break
            if not _run_part(name, Part(number, launch[_PARTS], worker), launch):
                launch[_FAILED] = 1

    # One cache file for each variant: processes that compile at once cannot mix up their entries.
    work.__qualname__ = label
    signature = types.void(Pointer(types.int64, 1))
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(work)
    except (RuntimeError, OSError):  # no cache folder is writable
        return numba.cfunc(signature, error_model="numpy")(work)


class Launcher:
    """One compiled variant of a kernel."""

    def __init__(self, variant: _Variant) -> None:
        self._compiled = _compile(variant)
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._compiled.address)

    def __call__(self, threads: int, parts: int, *arguments: Any) -> bool:
        """Run all `parts` on tensors, ints and None (a null pointer). False if one of them failed.

        A named tuple in the kernel's signature is passed field by field.
        """
        words = [0, 0, 0, parts]
        words += [a if isinstance(a, int) else 0 if a is None else a.data_ptr() for a in arguments]
        launch = array("q", words)
        if threads == 1 or parts == 1:
            self._function(launch.buffer_info()[0])
        else:
            run_on_threads(self._function, launch.buffer_info()[0], threads)
        return not launch[_FAILED]


_launcher = cache(Launcher)


def kernel(body: Callable[..., bool]) -> Callable[..., Launcher]:
    """Make `body` a kernel: `body(dtype, width, *constants)` then gives the `Launcher` for rows of
    `width` elements, which is compiled on first use and cached on disk."""
    inlined(body)

    @cache
    def specialise(dtype: torch.dtype, width: int, *constants: int) -> Launcher:
        lanes = min(1 << max(width - 1, 0).bit_length(), REGISTER_BYTES // dtype.itemsize)
        return _launcher(_Variant(body, dtype, lanes, constants))

    return specialise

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
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numba
import torch
from numba import types
from numba.extending import intrinsic, register_jitable
from torch import Tensor

from graphtraj.ops.cpu.compiling import compile_cached
from graphtraj.ops.cpu.simd import REGISTER_BYTES, Counts, Indices, Pointer, Values
from graphtraj.ops.cpu.threads import run_on_threads

Constant = Annotated[int, "constant"]  # fixed when the kernel is compiled: its branches vanish
Width = Annotated[int, "width"]  # of a row; constant too, if a row is exactly one vector

# Marks a helper of kernels. It stays callable from Python.
inlined = register_jitable(
    forceinline=True, error_model="numpy", _nrt=False, no_cpython_wrapper=True
)

# A launch is one array of int64: these slots, then the arguments, then a counter for each thread.
_NEXT_WORKER, _FAILED, _THREADS, _PARTS, _COUNTERS, _ARGUMENTS = range(6)
_COUNTER_SLOTS = 8  # a cache line

_REGISTERS_PER_VECTOR = 4  # at most; wide vectors unroll the loops over columns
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
    row_is_vector: bool
    constants: tuple[int, ...]

    def numba_type(self, annotation: Any) -> types.Type:
        if annotation in (int, bool, Constant, Width):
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
            if annotation == Width and variant.row_is_vector:
                return context.get_constant(kind, variant.lanes)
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
    settings = (
        _FLOATS[variant.dtype],
        variant.lanes,
        *map(int, (variant.row_is_vector, *variant.constants)),
    )
    module = variant.body.__module__.rpartition(".")[2]
    label = "_".join(map(str, (module, variant.body.__name__, *settings)))
    # Numba's cache watches only this file and the closure. The digest makes it notice the others.
    name = label + _source_digest()
    _variants[name] = variant

    def work(launch: Indices) -> None:
        worker = _take_ticket(launch + _NEXT_WORKER)
        threads, parts = launch[_THREADS], launch[_PARTS]
        # A thread first takes its own run of parts, whose data an earlier op has probably left in
        # its cache, and then helps the others.
        for turn in range(worker, worker + threads):
            first, last = share(parts, turn % threads, threads)
            counter = launch + (launch[_COUNTERS] + turn % threads * _COUNTER_SLOTS)
            for _ in range(first, last):
                number = first + _take_ticket(counter)
                if number >= last or launch[_FAILED]:
                    break
                if not _run_part(name, Part(number, parts, worker), launch):
                    launch[_FAILED] = 1

    # One cache file for each variant: processes that compile at once cannot mix up their entries.
    work.__qualname__ = label
    return compile_cached(partial(numba.cfunc, types.void(Pointer(types.int64, 1))), work)


class Launch:
    """A kernel with its sizes filled in. Call it with the tensors that were left open."""

    __slots__ = ("_function", "_open_slots", "_threads", "_words")

    def __init__(self, function: Any, threads: int, parts: int, arguments: tuple[Any, ...]) -> None:
        self._function, self._threads = function, threads if parts > 1 else 1
        self._open_slots = [slot for slot, a in enumerate(arguments, _ARGUMENTS) if a is ...]
        words = [0, 0, self._threads, parts, _ARGUMENTS + len(arguments) + _COUNTER_SLOTS]
        words += [
            a if isinstance(a, int) else 0 if a is None or a is ... else a.data_ptr()
            for a in arguments
        ]
        self._words = array("q", words + [0] * _COUNTER_SLOTS * (self._threads + 1))

    def __call__(self, *tensors: Tensor | None) -> bool:
        """Run every part. False if one of them failed."""
        words = self._words[:]
        for slot, tensor in zip(self._open_slots, tensors):  # noqa: B905 (strict is slow)
            if tensor is not None:
                words[slot] = tensor.data_ptr()
        if self._threads == 1:
            self._function(words.buffer_info()[0])
        else:
            run_on_threads(self._function, words.buffer_info()[0], self._threads)
        return not words[_FAILED]


class Compiled:
    """One variant of a kernel, as machine code."""

    def __init__(self, variant: _Variant) -> None:
        self._code = _compile(variant)
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._code.address)

    def prepare(self, threads: int, parts: int, *arguments: Any) -> Launch:
        """Fix the arguments: ints, None (a null pointer), or `...` for a tensor that comes later.

        A named tuple in the kernel's signature is passed field by field.
        """
        return Launch(self._function, threads, parts, arguments)

    def __call__(self, threads: int, parts: int, *arguments: Any) -> bool:
        """Run at once, with tensors in place of `...`."""
        return Launch(self._function, threads, parts, arguments)()


_compiled = cache(Compiled)


def register_lanes(dtype: torch.dtype) -> int:
    return REGISTER_BYTES // dtype.itemsize


def kernel(body: Callable[..., bool]) -> Callable[..., Compiled]:
    """Make `body` a kernel. `body(dtype, width, *constants)` then gives its variant for rows of
    `width` elements, which is compiled on first use and cached on disk."""
    inlined(body)

    @cache
    def specialise(dtype: torch.dtype, width: int, *constants: int) -> Compiled:
        widest = _REGISTERS_PER_VECTOR * register_lanes(dtype)
        # A narrow row is exactly one vector: a masked store would stall the next load from it.
        lanes = min(width if 0 < width <= 16 else 1 << max(width - 1, 0).bit_length(), widest)
        return _compiled(_Variant(body, dtype, lanes, lanes == width, constants))

    return specialise

"""Pointers and explicit vectors for Numba kernels.

Numba's own vectoriser pays for alias checks and a scalar remainder on every row, which is most of
the time at graph widths. Here a pointer's type says how many lanes one `load` reads, and vectors
take the usual operators. LLVM maps them to whatever registers the machine has.
"""

import math
import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# What kernels write in their signatures.
Values = Annotated[Any, "values"]  # pointer to the kernel's floating-point type
Indices = Annotated[Any, "int64"]  # pointer to int64
Counts = Annotated[Any, "int32"]  # pointer to int32

_FEATURES = (
    binding.get_host_cpu_features().flatten()
    if config.CPU_FEATURES is None
    else config.CPU_FEATURES
).split(",")
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Pointer(types.CPointer):
    """The address of `dtype` elements, which `load` and `store` move `lanes` at a time."""

    def __init__(self, dtype: types.Type, lanes: int) -> None:
        super().__init__(dtype)
        self.lanes = lanes
        self.name = f"{dtype}x{lanes}*"

    @property
    def key(self) -> tuple[types.Type, int]:
        return self.dtype, self.lanes


class Vector(types.Type):
    """`lanes` elements held in registers."""

    def __init__(self, dtype: types.Type, lanes: int) -> None:
        super().__init__(f"{dtype}x{lanes}")
        self.dtype, self.lanes = dtype, lanes


register_model(Pointer)(models.PointerModel)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def emit_splat(builder: Any, scalar: Any, lanes: int) -> Any:
    """Emit a vector with `scalar` in every lane."""
    blank = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, scalar, _I32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_I32, lanes), None))


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to one of LLVM's intrinsic functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def mangled(vector: Any) -> str:
    """The suffix that names a vector type in LLVM's intrinsic functions, such as `v16f32`."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _as_vector(context: Any, builder: Any, value: Any, given: types.Type, wanted: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    return emit_splat(builder, context.cast(builder, value, given, wanted.dtype), wanted.lanes)


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    lane = ir.Constant(ir.VectorType(_I32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", lane, emit_splat(builder, builder.trunc(count, _I32), lanes))


@intrinsic
def lanes(_: Any, pointer: Pointer) -> Any:
    """How many elements one `load` from `pointer` reads."""
    return types.int64(pointer), lambda *_: _I64(pointer.lanes)


@intrinsic
def splat(_: Any, pointer: Pointer, scalar: types.Type) -> Any:
    """A vector of `pointer`'s kind with `scalar` in every lane."""
    vector = Vector(pointer.dtype, pointer.lanes)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[1], scalar, vector)

    return vector(pointer, scalar), emit


@intrinsic
def load(_: Any, pointer: Pointer, count: types.Type) -> Any:
    """Read up to `count` elements. Further lanes are 0, and their memory is not touched."""
    vector = Vector(pointer.dtype, pointer.lanes)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = context.get_value_type(vector)
        address, wanted = builder.bitcast(arguments[0], kind.as_pointer()), arguments[1]
        if vector.lanes == 1:
            return builder.load(address, align=1)
        result = cgutils.alloca_once(builder, kind)
        with builder.if_else(builder.icmp_signed(">=", wanted, _I64(kind.count))) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=1), result)
            with part:
                mask = _first_lanes(builder, wanted, kind.count)
                name = f"llvm.masked.load.{mangled(kind)}.p0"
                loaded = emit_call(builder, name, kind, address, _I32(1), mask, kind(None))
                builder.store(loaded, result)
        return builder.load(result)

    return vector(pointer, types.int64), emit


def _store_first(builder: Any, value: Any, address: Any, wanted: Any) -> None:
    """Write the first `wanted` lanes of `value`, which has more."""
    kind = value.type
    if REGISTER_BYTES == 64:
        mask = _first_lanes(builder, wanted, kind.count)
        name = f"llvm.masked.store.{mangled(kind)}.p0"
        target = builder.bitcast(address, kind.as_pointer())
        emit_call(builder, name, ir.VoidType(), value, target, _I32(1), mask)
        return
    # Without AVX-512, a masked store is slow on AMD. So each bit of `wanted` copies a piece.
    spilled = builder.bitcast(cgutils.alloca_once_value(builder, value), kind.element.as_pointer())
    wanted = builder.select(builder.icmp_signed(">", wanted, _I64(0)), wanted, _I64(0))
    for size in (1 << bit for bit in range((kind.count - 1).bit_length())):
        with builder.if_then(cgutils.is_not_null(builder, builder.and_(wanted, _I64(size)))):
            first, piece = builder.and_(wanted, _I64(-2 * size)), ir.VectorType(kind.element, size)
            source, target = (
                builder.bitcast(builder.gep(base, [first]), piece.as_pointer())
                for base in (spilled, address)
            )
            builder.store(builder.load(source, align=1), target, align=1)


@intrinsic
def store(_: Any, pointer: Pointer, count: types.Type, vector: types.Type) -> Any:
    """Write up to `count` lanes of `vector`, or of a scalar repeated."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        wanted = arguments[1]
        value = _as_vector(
            context, builder, arguments[2], vector, Vector(pointer.dtype, pointer.lanes)
        )
        kind = value.type
        address = builder.bitcast(arguments[0], kind.as_pointer())
        if pointer.lanes == 1:
            builder.store(value, address, align=1)
            return
        with builder.if_else(builder.icmp_signed(">=", wanted, _I64(kind.count))) as (whole, part):
            with whole:
                builder.store(value, address, align=1)
            with part:
                _store_first(builder, value, arguments[0], wanted)

    return types.void(pointer, types.int64, vector), emit


@intrinsic
def where(_: Any, mask: Vector, chosen: types.Type, other: types.Type) -> Any:
    """`chosen` in the lanes where `mask` holds, `other` elsewhere. One of them may be a scalar."""
    vector = chosen if isinstance(chosen, Vector) else other

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.select(
            arguments[0],
            _as_vector(context, builder, arguments[1], chosen, vector),
            _as_vector(context, builder, arguments[2], other, vector),
        )

    return vector(mask, chosen, other), emit


@intrinsic
def sqrt(_: Any, vector: Vector) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        return emit_call(builder, f"llvm.sqrt.{mangled(kind)}", kind, arguments[0])

    return vector(vector), emit


# By the type's bits: the degree of the approximant, and where tanh has rounded to 1.
_TANH = {32: (13, 9.1), 64: (29, 19.1)}


@intrinsic
def tanh(_: Any, vector: Vector) -> Any:
    """To a few units in the last place: the odd over the even part of the numerator of the Padé
    approximant of exp(2x). All coefficients are positive, so nothing cancels."""
    degree, limit = _TANH[vector.dtype.bitwidth]
    terms = [2**j * math.comb(degree, j) / math.perm(2 * degree, j) for j in range(degree + 1)]

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = arguments[0].type

        def clamped(value: Any, bound: float) -> Any:  # which keeps NaN
            for beyond, edge in (
                ("<", kind([bound] * kind.count)),
                (">", kind([-bound] * kind.count)),
            ):
                value = builder.select(builder.fcmp_ordered(beyond, edge, value), edge, value)
            return value

        x = clamped(arguments[0], limit)
        square, parts = builder.fmul(x, x), []
        for coefficients in (terms[1::2], terms[::2]):
            value, *lower = (kind([term] * kind.count) for term in reversed(coefficients))
            for term in lower:
                value = emit_call(
                    builder, f"llvm.fmuladd.{mangled(kind)}", kind, value, square, term
                )
            parts.append(value)
        return clamped(builder.fdiv(builder.fmul(parts[0], x), parts[1]), 1.0)

    return vector(vector), emit


def _emit_fold(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := value.type.count // 2) > 0:
        low, high = (
            builder.shuffle_vector(value, value, ir.VectorType(_I32, half)(list(lane)))
            for lane in (range(half), range(half, 2 * half))
        )
        value = combine(low, high)
    return builder.extract_element(value, _I32(0))


@intrinsic
def total(_: Any, vector: Vector) -> Any:
    """The sum of the lanes, added in pairs."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        # Lane number `vector.lanes` is the first of a vector of zeros.
        count = 1 << (vector.lanes - 1).bit_length()
        chosen = ir.VectorType(_I32, count)([min(lane, vector.lanes) for lane in range(count)])
        padded = builder.shuffle_vector(arguments[0], arguments[0].type(None), chosen)
        return _emit_fold(builder, padded, builder.fadd)

    return vector.dtype(vector), emit


@intrinsic
def largest(_: Any, vector: Vector) -> Any:
    """The largest of the lanes, a power of two in number, if none is NaN."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def larger(left: Any, right: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", left, right), left, right)

        return _emit_fold(builder, arguments[0], larger)

    return vector.dtype(vector), emit


@intrinsic
def bits(_: Any, mask: Vector) -> Any:
    """A mask of up to 64 lanes as an integer, with lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        packed = builder.bitcast(arguments[0], ir.IntType(mask.lanes))
        return packed if mask.lanes == 64 else builder.zext(packed, _I64)

    return types.int64(mask), emit


@intrinsic
def from_bits(_: Any, pointer: Pointer, packed: types.Type) -> Any:
    """The inverse of `bits`, for vectors of `pointer`'s kind."""
    mask = Vector(types.boolean, pointer.lanes)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        lowest = builder.trunc(arguments[1], ir.IntType(mask.lanes))
        return builder.bitcast(lowest, context.get_value_type(mask))

    return mask(pointer, types.int64), emit


@intrinsic
def first_lanes(_: Any, pointer: Pointer, count: types.Type) -> Any:
    """The mask of the lanes that `load(pointer, count)` reads."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _first_lanes(builder, arguments[1], pointer.lanes)

    return Vector(types.boolean, pointer.lanes)(pointer, types.int64), emit


@intrinsic(prefer_literal=True)
def with_lanes(_: Any, pointer: Pointer, count: types.IntegerLiteral) -> Any:
    """The same address, read a constant `count` of lanes at a time."""
    return Pointer(pointer.dtype, count.literal_value)(pointer, count), lambda *a: a[-1][0]


@intrinsic
def prefetch(_: Any, pointer: Pointer) -> Any:
    """Ask for the cache line at `pointer`. Any address is safe."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = builder.bitcast(arguments[0], cgutils.voidptr_t)
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(pointer), emit


@intrinsic(prefer_literal=True)
def local(_: Any, pointer: Pointer, count: types.IntegerLiteral) -> Any:
    """Room on the stack for a constant `count` of elements of `pointer`'s kind."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        element = context.get_value_type(pointer.dtype)
        return cgutils.alloca_once(builder, element, size=count.literal_value)

    return pointer(pointer, count), emit


def _define(operation: Callable[..., Any], emit: Callable[..., Any], compares: bool) -> None:
    """Let `operation` take a vector on the left, and a vector or a scalar on the right."""

    @type_callable(operation)
    def infer(_: Any) -> Any:
        def result(left: types.Type, right: types.Type) -> Vector | None:
            if not isinstance(left, Vector):
                return None
            return Vector(types.boolean, left.lanes) if compares else left

        return result

    @lower_builtin(operation, Vector, types.Any)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = signature.args
        return emit(builder, arguments[0], _as_vector(context, builder, arguments[1], right, left))


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        if isinstance(left.type.element, ir.IntType):
            return builder.icmp_signed(symbol, left, right)
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return compare(symbol, left, right)

    return emit


for _operation, _emit in [
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
    (operator.and_, ir.IRBuilder.and_),
    (operator.or_, ir.IRBuilder.or_),
    (operator.xor, ir.IRBuilder.xor),
]:
    _define(_operation, _emit, compares=False)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _define(getattr(operator, _name), _comparison(_symbol), compares=True)


@type_callable(operator.add)
def _infer_offset(_: Any) -> Any:
    return lambda pointer, offset: pointer if isinstance(pointer, Pointer) else None


@lower_builtin(operator.add, Pointer, types.Integer)
def _lower_offset(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    offset = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(arguments[0], [offset])

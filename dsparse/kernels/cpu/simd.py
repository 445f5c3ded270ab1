"""Explicit vectors for Numba kernels, for loops that LLVM will not vectorise by itself.

A vector is 64 bytes of one number type. LLVM splits it into whatever the processor has.
Addresses are ``(array, offset)`` into a contiguous array, counted in elements. A ``count``
limits an access to that many leading lanes, so rows of any length need no scalar tail.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

VECTOR_BYTES = 64
_AHEAD_BYTES = 2048
_I1, _I32, _I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _call(builder: Any, name: str, result: Any, args: list[Any], **flags: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, args, **flags)


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], kinds[1], types.intp)])


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), None)
    first = builder.insert_element(empty, value, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, lanes), None))


def _leading(context: Any, builder: Any, kind: Any, count: Any, lanes: int) -> Any:
    count = context.cast(builder, count, kind, types.int64)
    count = _call(builder, "llvm.smin.i64", _I64, [count, _I64(lanes)])
    count = builder.trunc(_call(builder, "llvm.smax.i64", _I64, [count, _I64(0)]), _I32)
    numbers = ir.Constant(ir.VectorType(_I32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", numbers, _repeat(builder, count, lanes))


def _masked_load(builder: Any, address: Any, mask: Any, vector: Any, rest: Any = None) -> Any:
    args = [builder.bitcast(address, vector.as_pointer()), _I32(1), mask, rest or vector(None)]
    return _call(builder, f"llvm.masked.load.{_suffix(vector)}.p0", vector, args)


def _as_word(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _I64)


def _prefetch(builder: Any, address: Any, further: int) -> None:
    address = builder.gep(builder.bitcast(address, cgutils.voidptr_t), [_I64(further)])
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _I32(0), _I32(3), _I32(1)])


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of the array's elements a vector holds, as a compile-time constant."""
    return types.intp(array), lambda *_: _I64(Vector(array.dtype).lanes)


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    vector = Vector(value)
    return vector(value), lambda _, builder, __, args: _repeat(builder, args[0], vector.lanes)


@intrinsic
def load(typing: Any, array: Any, offset: Any, count: Any) -> Any:
    """``count`` elements, then zeros."""
    vector = Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = _leading(context, builder, count, args[2], vector.lanes)
        address = _address(context, builder, signature.args, args)
        return _masked_load(builder, address, mask, context.get_value_type(vector))

    return vector(array, offset, count), generate


@intrinsic
def load_over(typing: Any, array: Any, offset: Any, count: Any, rest: Any) -> Any:
    """``count`` elements, then the remaining lanes of the vector ``rest``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = _leading(context, builder, count, args[2], rest.lanes)
        address = _address(context, builder, signature.args, args)
        return _masked_load(builder, address, mask, args[3].type, args[3])

    return rest(array, offset, count, rest), generate


@intrinsic
def load_wide(typing: Any, array: Any, offset: Any, count: Any, like: Any) -> Any:
    """As ``load``, converted to the 64-bit type of the array ``like``."""
    vector = Vector(like.dtype)
    if isinstance(array.dtype, types.Float):
        conversion = "fpext"
    elif isinstance(like.dtype, types.Float):
        conversion = "sitofp" if array.dtype.signed else "uitofp"
    else:
        conversion = "sext" if array.dtype.signed else "zext"

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = _leading(context, builder, count, args[2], vector.lanes)
        narrow = ir.VectorType(context.get_value_type(array.dtype), vector.lanes)
        values = _masked_load(
            builder, _address(context, builder, signature.args, args), mask, narrow
        )
        return getattr(builder, conversion)(values, context.get_value_type(vector))

    return vector(array, offset, count, like), generate


@intrinsic
def add_pair(typing: Any, array: Any, offset: Any, pair: Any) -> Any:
    """Add two numbers to two neighbouring elements, with one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = ir.VectorType(context.get_value_type(array.dtype), 2)(None)
        for lane, term in enumerate(cgutils.unpack_tuple(builder, args[2])):
            terms = builder.insert_element(terms, term, _I32(lane))
        address = _address(context, builder, signature.args, args)
        address = builder.bitcast(address, terms.type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=1), terms), address, align=1)
        return context.get_dummy_value()

    return types.none(array, offset, types.UniTuple(array.dtype, 2)), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    if vector != Vector(array.dtype):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[3]
        mask = _leading(context, builder, count, args[2], vector.lanes)
        address = _address(context, builder, signature.args, args)
        operands = [value, builder.bitcast(address, value.type.as_pointer()), _I32(1), mask]
        _call(builder, f"llvm.masked.store.{_suffix(value.type)}.p0", ir.VoidType(), operands)
        return context.get_dummy_value()

    return types.none(array, offset, count, vector), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start loading an element's cache line. An address out of bounds is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _prefetch(builder, _address(context, builder, signature.args, args), 0)
        return context.get_dummy_value()

    return types.none(array, offset), generate


@intrinsic
def read_ahead(typing: Any, array: Any, offset: Any) -> Any:
    """Prefetch for a pass through an array. Hardware's own stops at each page, and lags."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _prefetch(builder, _address(context, builder, signature.args, args), _AHEAD_BYTES)
        return context.get_dummy_value()

    return types.none(array, offset), generate


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, in one instruction where the processor has it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(a.dtype, types.Integer):
            return builder.add(builder.mul(args[0], args[1]), args[2])
        return _call(builder, f"llvm.fmuladd.{_suffix(args[0].type)}", args[0].type, list(args))

    return a(a, b, c), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        if isinstance(vector.dtype, types.Integer):
            return _call(
                builder, f"llvm.vector.reduce.add.{_suffix(kind)}", kind.element, list(args)
            )
        name = f"llvm.vector.reduce.fadd.{_suffix(kind)}"
        return _call(
            builder, name, kind.element, [kind.element(0.0), args[0]], fastmath=("reassoc",)
        )

    return vector.dtype(vector), generate


@intrinsic
def pick(typing: Any, table: Any, indices: Any, offset: Any, like: Any) -> Any:
    """``table[indices[offset:]]`` in the type of the array ``like``, for a whole vector.

    The loads are scalar, which on Zen 5 takes half the time of a gather instruction.
    """
    vector = Vector(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, signature.args[1:], args[1:])
        picked = context.get_value_type(vector)(None)
        for lane in range(vector.lanes):
            index = builder.load(builder.gep(first, [_I64(lane)]))
            value = builder.load(
                _address(context, builder, (table, indices.dtype), (args[0], index))
            )
            value = context.cast(builder, value, table.dtype, vector.dtype)
            picked = builder.insert_element(picked, value, _I32(lane))
        return picked

    return vector(table, indices, offset, like), generate


@intrinsic
def leading(typing: Any, vector: Any, count: Any) -> Any:
    """``count`` lanes, then zeros."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = _leading(context, builder, count, args[1], vector.lanes)
        return builder.select(mask, args[0], args[0].type(None))

    return vector(vector, count), generate


def _define_operator(function: Any, on_integers: str, on_floats: str = "") -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        name = on_integers if isinstance(a.dtype, types.Integer) else on_floats
        return a(a, b), lambda _, builder, __, args: getattr(builder, name)(*args)

    @overload(function)
    def on_vectors(a, b):  # type: ignore[no-untyped-def]  # Numba compares annotations too
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None


_define_operator(operator.add, "add", "fadd")
_define_operator(operator.and_, "and_")
_define_operator(operator.rshift, "lshr")


def _better(builder: Any, dtype: Any, a: Any, b: Any, largest: Any) -> Any:
    if isinstance(dtype, types.Float):
        compare = builder.fcmp_ordered
    else:
        compare = builder.icmp_signed if dtype.signed else builder.icmp_unsigned
    wins = builder.select(largest, compare(">", b, a), compare("<", b, a))
    if isinstance(dtype, types.Float):
        wins = builder.or_(wins, builder.fcmp_unordered("uno", b, b))
    return builder.select(wins, b, a)


@intrinsic
def better(typing: Any, a: Any, b: Any, largest: Any) -> Any:
    """The larger or the smaller of each pair of lanes. NaN wins either way."""
    return a(a, b, types.boolean), lambda _, builder, __, args: _better(builder, a.dtype, *args)


@intrinsic
def spread_best(typing: Any, vector: Any, largest: Any) -> Any:
    """The best of the lanes, as ``better`` judges, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        best, gap = args[0], vector.lanes
        while gap := gap // 2:
            order = ir.VectorType(_I32, vector.lanes)([i ^ gap for i in range(vector.lanes)])
            partners = builder.shuffle_vector(best, best, order)
            best = _better(builder, vector.dtype, best, partners, args[1])
        return best

    return vector(vector, types.boolean), generate


@intrinsic
def equal_lanes(typing: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which two vectors agree, or ``a`` is NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not isinstance(a.dtype, types.Float):
            return _as_word(builder, builder.icmp_unsigned("==", *args))
        missing = builder.fcmp_unordered("uno", args[0], args[0])
        return _as_word(builder, builder.or_(builder.fcmp_ordered("==", *args), missing))

    return types.uint64(a, b), generate


@intrinsic
def lesser_lanes(typing: Any, a: Any, b: Any, count: Any) -> Any:
    """A bit for each of the first ``count`` lanes in which the signed ``a`` is below ``b``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        live = _leading(context, builder, count, args[2], a.lanes)
        return _as_word(builder, builder.and_(builder.icmp_signed("<", *args[:2]), live))

    return types.uint64(a, b, count), generate


@intrinsic
def bit_count(typing: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero ``uint64``."""
    return types.intp(word), lambda _, builder, __, args: builder.cttz(args[0], _I1(1))


@intrinsic
def step_if(typing: Any, condition: Any) -> Any:
    """An unsigned 0 or 1 that LLVM cannot trace back, and so cannot turn into a branch."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.zext(args[0], _I64)
        return builder.asm(ir.FunctionType(_I64, [_I64]), "", "=r,0", [value], False)

    return types.uint64(types.boolean), generate

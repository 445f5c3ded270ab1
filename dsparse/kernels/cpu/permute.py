"""Moving values between the lanes of vectors. It pays only where ``permutes_fast()``."""

from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from dsparse.blocks import Block
from dsparse.kernels.cpu.simd import _I1, _I32, _I64, VECTOR_BYTES, _address, _call, _suffix

#: The lanes of a vector of ``uint32``.
GROUP = 16
_PERMUTED_FROM = 1 << 14


@cache
def permutes_fast() -> bool:
    """Whether kernels are compiled for AVX-512, which packs and spreads lanes in one step."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return "+avx512f" in features.split(",")


def permutes(*blocks: Block) -> bool:
    """Whether these blocks fit the kernels that permute lanes, and are worth compiling one."""
    return (
        sum(len(block.data) for block in blocks) >= _PERMUTED_FROM
        and all(block.indices.itemsize == 4 and block.data.itemsize <= 8 for block in blocks)
        and permutes_fast()
    )


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, GROUP), order))


def _low_and_high(builder: Any, a: Any, b: Any) -> list[Any]:
    return [_call(builder, f"llvm.u{end}.v16i32", a.type, [a, b]) for end in ("min", "max")]


@intrinsic
def merge_sorted(typing: Any, a: Any, b: Any) -> Any:
    """The lower and the upper half of two sorted vectors of ``uint32``, by a bitonic network."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        backwards = _shuffle(builder, args[0], args[0], list(range(GROUP))[::-1])
        halves = _low_and_high(builder, backwards, args[1])
        for gap in (8, 4, 2, 1):
            partners = [lane ^ gap for lane in range(GROUP)]
            sides = [lane + GROUP * bool(lane & gap) for lane in range(GROUP)]
            pairs = (_low_and_high(builder, x, _shuffle(builder, x, x, partners)) for x in halves)
            halves = [_shuffle(builder, low, high, sides) for low, high in pairs]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(a, 2)(a, b), generate


def _as_mask(builder: Any, word: Any, lanes: int) -> Any:
    return builder.bitcast(builder.trunc(word, ir.IntType(lanes)), ir.VectorType(_I1, lanes))


def _store_packed(builder: Any, vector: Any, kept: Any, address: Any) -> None:
    # Packed in a register, because some processors take 100 cycles to pack straight to memory.
    kind, mask = vector.type, _as_mask(builder, kept, vector.type.count)
    name = f"llvm.experimental.vector.compress.{_suffix(kind)}"
    packed = _call(builder, name, kind, [vector, mask, kind(None)])
    builder.store(packed, builder.bitcast(address, kind.as_pointer()), align=1)


@intrinsic
def store_packed(typing: Any, target: Any, at: Any, kept: Any, vector: Any) -> Any:
    """Store the lanes whose bits are set in ``kept``, then zeros: ``GROUP`` elements in all."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _store_packed(builder, args[3], args[2], _address(context, builder, signature.args, args))
        return context.get_dummy_value()

    return types.none(target, at, types.uint64, vector), generate


@intrinsic
def copy_spread(
    typing: Any, target: Any, at: Any, kept: Any, source: Any, start: Any, filled: Any
) -> Any:
    """``store_packed`` for consecutive values put in the lanes ``filled``, with zeros between."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # LLVM miscompiles these operations on vectors longer than a register.
        lanes = min(GROUP, VECTOR_BYTES * 8 // source.dtype.bitwidth)
        kind = ir.VectorType(context.get_value_type(source.dtype), lanes)
        ends = [_address(context, builder, signature.args[i:], args[i:]) for i in (0, 3)]
        for first in range(0, GROUP, lanes):
            words = [builder.lshr(args[i], _I64(first)) for i in (2, 5)]
            operands = [ends[1], _as_mask(builder, words[1], lanes), kind(None)]
            vector = _call(builder, f"llvm.masked.expandload.{_suffix(kind)}", kind, operands)
            _store_packed(builder, vector, words[0], ends[0])
            counts = [builder.ctpop(builder.and_(word, _I64(2**lanes - 1))) for word in words]
            ends = [builder.gep(end, [count]) for end, count in zip(ends, counts)]
        return context.get_dummy_value()

    return types.none(target, at, types.uint64, source, start, types.uint64), generate

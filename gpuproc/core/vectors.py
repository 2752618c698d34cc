"""Vectors of 32 unsigned integers, for native loops whose bytes Numba would widen to 64 bits.

They have the operators + - * & | ^ << and >>, which wrap around. A plain number on the right stands for every
lane. LLVM maps them to the processor's own vectors. This imports Numba, so only the loops' modules import it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 32
# Its types would make a caller pass the typing context.
_intrinsic: Any = intrinsic


class Vector(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        self.machine_type = ir.VectorType(ir.IntType(element.bitwidth), LANES)
        super().__init__(name=f"Vector({element})")


register_model(Vector)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.machine_type))


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    element, zeros = (
        context.cast(builder, value, kind, vector.element),
        ir.VectorType(ir.IntType(32), LANES)(None),
    )
    first = builder.insert_element(vector.machine_type(None), element, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, zeros)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = values[0].type
    suffix = f"v{LANES}{kind.element}" if isinstance(kind, ir.VectorType) else str(kind)
    signature = ir.FunctionType(result, [kind] * len(values))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), values
    )


def _lanewise(emit: Callable[..., Any]) -> Any:
    def typed(typing_context: Any, a: Any, b: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            return emit(builder, given[0], _spread(context, builder, given[1], b, a))

        return a(a, b), lower

    return intrinsic(typed)


def _by_llvm(name: str) -> Any:
    return _lanewise(lambda builder, a, b: _call(builder, name, a.type, a, b))


least_of, greatest_of, saturating_add = map(_by_llvm, ("umin", "umax", "uadd.sat"))
# 1 where the first is less than the second, and else 0.
below = _lanewise(lambda builder, a, b: builder.zext(builder.icmp_unsigned("<", a, b), a.type))


def _add_operator(symbol: Callable[..., Any], instruction: str) -> None:
    apply = _lanewise(getattr(ir.IRBuilder, instruction))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None)


for _name in "add", "sub", "mul", "and_", "or_", "xor":
    _add_operator(getattr(operator, _name), _name)
_add_operator(operator.lshift, "shl")
_add_operator(operator.rshift, "lshr")


def _address(builder: Any, pointer: Any, at: Any, vector: Vector) -> Any:
    return builder.bitcast(builder.gep(pointer, [at]), vector.machine_type.as_pointer())


@_intrinsic
def load(typing_context: Any, pointer: Any, at: Any) -> Any:
    vector = Vector(pointer.dtype)

    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_address(builder, given[0], given[1], vector), align=1)

    return vector(pointer, types.intp), lower


@_intrinsic
def store(typing_context: Any, pointer: Any, at: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, given: Any) -> None:
        builder.store(given[2], _address(builder, given[0], given[1], vector), align=1)

    return types.void(pointer, types.intp, Vector(pointer.dtype)), lower


@_intrinsic
def all_of(typing_context: Any, element: Any, value: Any) -> Any:
    """That value in every lane, as an `element` such as `numba.uint8`."""
    vector = Vector(element.dtype)
    return vector(element, value), lambda context, builder, _, given: _spread(
        context, builder, given[1], value, vector
    )


@_intrinsic
def lane_numbers(typing_context: Any, element: Any) -> Any:
    vector = Vector(element.dtype)
    return vector(element), lambda *_: vector.machine_type(list(range(LANES)))


@_intrinsic
def as_type(typing_context: Any, element: Any, vector: Any) -> Any:
    result = Vector(element.dtype)
    cast = ir.IRBuilder.zext if element.dtype.bitwidth > vector.element.bitwidth else ir.IRBuilder.trunc
    return result(element, vector), lambda _, builder, __, given: cast(builder, given[1], result.machine_type)


@_intrinsic
def least(typing_context: Any, vector: Any) -> Any:
    """The least of the lanes."""

    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _call(builder, "vector.reduce.umin", vector.machine_type.element, *given)

    return vector.element(vector), lower


@_intrinsic
def popcount(typing_context: Any, value: Any) -> Any:
    """The number of set bits in each lane, or in a plain number."""
    signature = value(value) if isinstance(value, Vector) else types.int64(types.int64)
    return signature, lambda _, builder, __, given: _call(builder, "ctpop", given[0].type, *given)

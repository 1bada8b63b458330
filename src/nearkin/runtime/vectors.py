"""Vectors of a fixed number of lanes, as values in kernels.

Numba does not vectorise unrolled or branching code, so hot loops say what they mean with these.
Arithmetic and comparisons work lane by lane, with a scalar standing for every lane. The IR is
portable: LLVM splits a vector over as many registers as the CPU needs. Arrays must be C-contiguous
and are indexed as if flat, with no bounds check.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any
"""In annotations: a vector, or a scalar where the same code serves both."""

I1, I32, I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to the LLVM intrinsic `name`."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def suffix(kind: Any) -> str:
    """How LLVM spells a type in the name of an intrinsic."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{suffix(kind.element)}"
    return kind.intrinsic_name


def pick(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """Emit a vector of the given `lanes` of `first` followed by `second`."""
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def broadcast(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector with `value` in every lane."""
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, I32(0))
    return pick(builder, single, single, [0] * lanes)


def address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """Emit the address of a flat `index` of an array."""
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def read(builder: Any, pointer: Any, element: Any, lanes: int) -> Any:
    """Emit an unaligned load."""
    return builder.load(pointer, typ=ir.VectorType(element, lanes), align=1)


def _common(*kinds: Any) -> Any:
    """The type that operands share: that of the first vector among them, or else the first scalar."""
    return types.unliteral(next((kind for kind in kinds if isinstance(kind, Vector)), kinds[0]))


def _element(kind: Any) -> Any:
    return kind.element if isinstance(kind, Vector) else kind


def _coerce(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    if isinstance(kind, Vector):
        return value
    value = context.cast(builder, value, kind, _element(wanted))
    return broadcast(builder, value, wanted.lanes) if isinstance(wanted, Vector) else value


def _define_operator(function: Callable[..., Any], on_floats: str, on_integers: str) -> None:
    compares = not on_floats.isalpha()

    @type_callable(function)
    def infer(context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            if not isinstance(kind := _common(a, b), Vector):
                return None
            return Vector(types.boolean, kind.lanes) if compares else kind

        return result

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(*signature.args)
        a, b = (_coerce(context, builder, *pair, kind) for pair in zip(values, signature.args, strict=True))
        floats = isinstance(kind.element, types.Float)
        if compares:
            return builder.fcmp_ordered(on_floats, a, b) if floats else builder.icmp_signed(on_integers, a, b)
        return getattr(builder, on_floats if floats else on_integers)(a, b)

    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(emit)


for _operator in (
    (operator.add, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", "sdiv"),
    (operator.and_, "none", "and_"),
    (operator.or_, "none", "or_"),
    (operator.lt, "<", "<"),
    (operator.le, "<=", "<="),
    (operator.gt, ">", ">"),
    (operator.ge, ">=", ">="),
    (operator.eq, "==", "=="),
    (operator.ne, "!=", "!="),
):
    _define_operator(*_operator)


def _define_rounding_free(name: str) -> Any:
    """A function of one float, scalar or vector, whose result is the same on every CPU."""

    def function(_: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return call_llvm(builder, f"{name}.{suffix(values[0].type)}", values[0].type, values[0])

        return x(x), emit

    function.__name__ = name
    return intrinsic(function)


absolute, nearest_whole, square_root = map(_define_rounding_free, ("fabs", "rint", "sqrt"))


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` where `mask` holds, else `b`; for vectors and scalars."""
    kind = _common(a, b)
    if isinstance(mask, Vector):
        kind = Vector(_element(kind), mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        yes, no = (_coerce(context, builder, values[i], signature.args[i], kind) for i in (1, 2))
        return builder.select(values[0], yes, no)

    return kind(mask, a, b), emit


def _define_extreme(name: str, comparison: str) -> Any:
    def function(_: Any, a: Any, b: Any) -> Any:
        kind = _common(a, b)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            x, y = (_coerce(context, builder, values[i], signature.args[i], kind) for i in (0, 1))
            return builder.select(builder.fcmp_ordered(comparison, x, y), x, y)

        return kind(a, b), emit

    function.__name__ = name
    return intrinsic(function)


# For floats. Either gives its second argument if one is NaN.
maximum, minimum = _define_extreme("maximum", ">"), _define_extreme("minimum", "<")


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value` in each of a constant number of `lanes`."""
    kind = Vector(types.unliteral(value), lanes.literal_value)
    return kind(kind.element, lanes), lambda c, builder, s, values: broadcast(builder, values[0], kind.lanes)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """A constant number of `lanes` of `array`, from `index` on."""
    kind = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, array, *values[:2])
        return read(builder, pointer, context.get_value_type(kind.element), kind.lanes)

    return kind(array, types.intp, lanes), emit


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    numbers = ir.Constant(ir.VectorType(I64, lanes), list(range(lanes)))
    return builder.icmp_signed("<", numbers, broadcast(builder, count, lanes))


@intrinsic(prefer_literal=True)
def load_first(_: Any, array: Any, index: Any, count: Any, lanes: Any) -> Any:
    """As `load`, but lanes from `count` on are zero and their memory is not touched."""
    kind = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = ir.Constant(context.get_value_type(kind), None)
        pointer = address(context, builder, array, *values[:2])
        mask = _first_lanes(builder, values[2], kind.lanes)
        name = f"masked.load.{suffix(zeros.type)}.p0"

        def masked() -> Any:
            place = builder.bitcast(pointer, cgutils.voidptr_t)
            return call_llvm(builder, name, zeros.type, place, I32(1), mask, zeros)

        if kind.element.bitwidth >= 32:
            return masked()
        # Most CPUs mask narrower lanes one at a time, so whole vectors must not go that way.
        loaded = cgutils.alloca_once(builder, zeros.type)
        with builder.if_else(builder.icmp_signed(">=", values[2], I64(kind.lanes)), True) as (whole, part):
            with whole:
                builder.store(read(builder, pointer, zeros.type.element, kind.lanes), loaded)
            with part:
                builder.store(masked(), loaded)
        return builder.load(loaded)

    return kind(array, types.intp, types.intp, lanes), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` into `array`, from `index` on. Floats written to integers must be whole."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = values[2]
        if vector.element != array.dtype:
            value = builder.fptosi(value, context.get_value_type(Vector(array.dtype, vector.lanes)))
        pointer = address(context, builder, array, *values[:2])
        builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    """The same values as float64."""
    kind = Vector(types.float64, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(vector.element, types.Float):
            convert = builder.fpext
        else:
            convert = builder.sitofp if vector.element.signed else builder.uitofp
        return convert(values[0], context.get_value_type(kind))

    return kind(vector), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One lane's value."""
    return vector.element(vector, types.intp), lambda c, builder, s, values: builder.extract_element(*values)


def _define_reduction(name: str, combine: Callable[[Any, Any, Any], Any]) -> Any:
    def function(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            rest = values[0]
            while (count := rest.type.count) > 1:
                halves = range(count // 2), range(count // 2, count)
                rest = combine(builder, *(pick(builder, rest, rest, half) for half in halves))
            return builder.extract_element(rest, I32(0))

        return vector.element(vector), emit

    function.__name__ = name
    return intrinsic(function)


# For floats.
smallest = _define_reduction("smallest", lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
lane_sum = _define_reduction("lane_sum", lambda b, x, y: b.fadd(x, y))


@intrinsic
def shift_in(_: Any, before: Any, vector: Any) -> Any:
    """`vector` moved up one lane, with the last lane of `before` coming first."""
    lanes = range(vector.lanes - 1, 2 * vector.lanes - 1)
    return vector(before, vector), lambda c, builder, s, values: pick(builder, values[0], values[1], lanes)


def mask_bits(builder: Any, mask: Any) -> Any:
    """Emit the integer whose bit i is lane i of `mask`."""
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), I64)


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """An integer whose bit i is lane i of `mask`."""
    return types.int64(mask), lambda c, builder, s, values: mask_bits(builder, values[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest set bit."""
    return types.int64(types.int64), lambda c, builder, s, values: builder.cttz(values[0], I1(0))


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """The number of set bits."""
    return types.int64(types.int64), lambda c, builder, s, values: builder.ctpop(values[0])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching the cache line of a flat `index`, which may lie past the end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(address(context, builder, array, *values), cgutils.voidptr_t)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))

    return types.void(array, types.intp), emit


@intrinsic
def split_float(_: Any, x: Any) -> Any:
    """Positive normal floats as (fraction in [1, 2), exponent of two); for vectors and scalars."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = values[0].type
        words = ir.VectorType(I64, x.lanes) if isinstance(x, Vector) else I64
        word = builder.bitcast(values[0], words)
        fraction = builder.or_(builder.and_(word, words((1 << 52) - 1)), words(1023 << 52))
        exponent = builder.sub(builder.lshr(word, words(52)), words(1023))
        parts = builder.bitcast(fraction, floats), builder.sitofp(exponent, floats)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(x, 2)(x), emit


@intrinsic
def two_to_the(_: Any, exponent: Any) -> Any:
    """2 ** exponent for whole floats from -1023 (which gives 0) to 1024 (inf); for vectors and scalars."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = ir.VectorType(I64, exponent.lanes) if isinstance(exponent, Vector) else I64
        biased = builder.add(builder.fptosi(values[0], words), words(1023))
        return builder.bitcast(builder.shl(biased, words(52)), values[0].type)

    return exponent(exponent), emit

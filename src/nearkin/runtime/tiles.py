"""Register tiles: a few queries against a block of rows, on 16-bit codes, without leaving the registers.

Codes are handled two at a time, as 32-bit words. A block is laid out [word][row], so that one load
gives the same word of many rows. A block of 8-bit codes has 16-bit words, widened as they load.
Each tile turns the codes of a query and a row into an integer score that grows with their distance.
Choices that depend on the CPU are made here and nowhere else.
"""

from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, config, types
from numba.extending import intrinsic

from nearkin.runtime.kernels import method
from nearkin.runtime.vectors import I1, I32, I64, address, broadcast, call_llvm, mask_bits, pick, read, suffix


def _cpu_features() -> set[str]:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten() if config.ENABLE_AVX else ""
    return {feature[1:] for feature in features.split(",") if feature.startswith("+")}


_FEATURES = _cpu_features()
# Words a register, and registers a block. With GROUP queries, the sums fill half of the registers.
_WORDS, _REGISTERS = (16, 4) if "avx512bw" in _FEATURES else (8, 2) if "avx2" in _FEATURES else (4, 4)
BLOCK_ROWS = _WORDS * _REGISTERS
GROUP = 4
HAS_WIDE_REGISTERS = _WORDS == 16
_SLOWNESS = 16 / _WORDS
RATIO_UNIT = 1 << 20
COUNTS_BY_NIBBLES = "avx2" in _FEATURES and "avx512bitalg" not in _FEATURES  # No instruction counts bits.

I8, I16 = ir.IntType(8), ir.IntType(16)
_SCORES, _CODES = ir.VectorType(I32, _WORDS), ir.VectorType(I16, 2 * _WORDS)
_BYTES = ir.VectorType(I8, 4 * _WORDS)


def lanewise(builder: Any, name: str, *arguments: Any) -> Any:
    kind = arguments[0].type
    return call_llvm(builder, f"{name}.{suffix(kind)}", kind, *arguments)


def _halves(builder: Any, codes: Any) -> tuple[Any, Any]:
    """The low and the high unsigned code of each word."""
    words = builder.bitcast(codes, _SCORES)
    return builder.and_(words, _SCORES(0xFFFF)), builder.lshr(words, _SCORES(16))


class Tile(NamedTuple):
    """Scores a pair by summing `gap` over its codes. The sum may wrap around, which only lowers the score."""

    gain: float = 1.0  # The distance between codes for each unit of distance between points.

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds to compare two codes."""
        return 0.007 * _SLOWNESS

    @staticmethod
    def gap(builder: Any, row: Any, query: Any) -> Any:
        raise NotImplementedError

    @classmethod
    def start(cls, builder: Any, row_sizes: Any) -> Any:
        return _CODES(None)

    @classmethod
    def step(cls, builder: Any, total: Any, row: Any, query: Any) -> Any:
        return builder.add(total, cls.gap(builder, row, query))

    @classmethod
    def score(cls, builder: Any, total: Any, row_sizes: Any, query_size: Any) -> Any:
        return builder.add(*_halves(builder, total))

    @staticmethod
    def query_words(codes: np.ndarray) -> np.ndarray:
        """Queries' codes as the tile takes them."""
        return codes.view(np.int32)

    @method
    def highest_score(self, radius: float, query_size: int) -> float:
        """The highest score of a row whose code is within `radius` of the query's."""
        return radius


class GapSum(Tile):
    """Manhattan distance. Codes lie within ±16,383."""

    @staticmethod
    def gap(builder: Any, row: Any, query: Any) -> Any:
        return lanewise(builder, "abs", builder.sub(row, query), I1(0))

    @classmethod
    def step(cls, builder: Any, total: Any, row: Any, query: Any) -> Any:
        """Far rows do overflow, and must not come round to look near."""
        return lanewise(builder, "uadd.sat", total, cls.gap(builder, row, query))


class GapMax(GapSum):
    """Chebyshev distance."""

    @classmethod
    def step(cls, builder: Any, total: Any, row: Any, query: Any) -> Any:
        return lanewise(builder, "umax", total, cls.gap(builder, row, query))

    @classmethod
    def score(cls, builder: Any, total: Any, row_sizes: Any, query_size: Any) -> Any:
        return lanewise(builder, "umax", *_halves(builder, total))


class UnequalCodes(Tile):
    """The number of codes that differ."""

    @staticmethod
    def gap(builder: Any, row: Any, query: Any) -> Any:
        return lanewise(builder, "umin", builder.xor(row, query), _CODES(1))


class UnequalBits(Tile):
    """The number of bits that differ."""

    @staticmethod
    def gap(builder: Any, row: Any, query: Any) -> Any:
        return lanewise(builder, "ctpop", builder.xor(row, query))


class UnequalShare(UnequalBits):
    """The bits that differ over the bits set in row and query (their sizes), in `RATIO_UNIT`s, within 1."""

    @classmethod
    def score(cls, builder: Any, total: Any, row_sizes: Any, query_size: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), _WORDS)
        unequal = builder.sitofp(super().score(builder, total, row_sizes, query_size), floats)
        sizes = lanewise(builder, "umax", builder.add(row_sizes, query_size), _SCORES(1))
        share = builder.fdiv(unequal, builder.sitofp(sizes, floats))
        return builder.fptosi(builder.fmul(share, floats(float(RATIO_UNIT))), _SCORES)


class _Bytewise(Tile):
    """Takes each code as two bytes, and sums their gaps in bytes. Saturating only lowers the score."""

    @classmethod
    def step(cls, builder: Any, total: Any, row: Any, query: Any) -> Any:
        total, row, query = (builder.bitcast(codes, _BYTES) for codes in (total, row, query))
        return builder.bitcast(lanewise(builder, "uadd.sat", total, cls.gap(builder, row, query)), _CODES)

    @classmethod
    def score(cls, builder: Any, total: Any, row_sizes: Any, query_size: Any) -> Any:
        pairs = builder.add(builder.and_(total, _CODES(0xFF)), builder.lshr(total, _CODES(8)))
        return super().score(builder, pairs, row_sizes, query_size)


class ByteGapSum(_Bytewise, GapSum):  # type: ignore[misc]
    """Manhattan distance between bytes from 0 to 127."""


class NibbleBits(_Bytewise, UnequalBits):  # type: ignore[misc]
    """With 4 bits to a byte, one table lookup counts them. It needs `COUNTS_BY_NIBBLES`."""

    @staticmethod
    def gap(builder: Any, row: Any, query: Any) -> Any:
        counts = _BYTES([(place % 16).bit_count() for place in range(_BYTES.count)])
        lookup = "x86.avx512.pshuf.b.512" if HAS_WIDE_REGISTERS else "x86.avx2.pshuf.b"
        return call_llvm(builder, lookup, _BYTES, counts, builder.xor(row, query))


class NibbleShare(NibbleBits, UnequalShare):  # type: ignore[misc]
    pass


class Dot(Tile):
    """Euclidean distance, as |row|²/2 - row·query. Sizes are |code|²/2 rounded down; queries come negated.

    No code may be longer than 32,767, so that the score fits 32 bits.
    """

    cost = 0.0045 * _SLOWNESS

    @classmethod
    def start(cls, builder: Any, row_sizes: Any) -> Any:
        return row_sizes

    @classmethod
    def step(cls, builder: Any, total: Any, row: Any, query: Any) -> Any:
        if {"avx512vnni", "avx512bw"} <= _FEATURES:
            # LLVM splits the fused instruction in two on some CPUs, which halves the speed.
            binding.initialize_native_asmparser()
            fused = ir.FunctionType(_SCORES, [_SCORES, _CODES, _CODES])
            return builder.asm(fused, "vpdpwssd $3, $2, $0", "=v,0,v,v", [total, row, query], False)
        wide = ir.VectorType(I32, 2 * _WORDS)
        products = builder.mul(builder.sext(row, wide), builder.sext(query, wide))
        even, odd = (pick(builder, products, products, range(start, 2 * _WORDS, 2)) for start in (0, 1))
        return builder.add(total, builder.add(even, odd))

    @classmethod
    def score(cls, builder: Any, total: Any, row_sizes: Any, query_size: Any) -> Any:
        return total

    @staticmethod
    def query_words(codes: np.ndarray) -> np.ndarray:
        return (-codes).view(np.int32)

    @method
    def highest_score(self, radius: float, query_size: int) -> float:
        return radius * radius / 2 - query_size


class _Sweep:
    """Emits the scores of `count` queries, from `first` on, against one block."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.values = signature.args, values
        self.tile = signature.args[0].instance_class
        self.count = signature.args[7].literal_value

    def at(self, argument: int, index: Any, offset: int = 0) -> Any:
        index = self.builder.add(index, I64(offset))
        return address(self.context, self.builder, self.kinds[argument], self.values[argument], index)

    def spread(self, argument: int, index: Any, offset: int = 0) -> Any:
        return broadcast(self.builder, self.builder.load(self.at(argument, index, offset)), _WORDS)

    def scores(self) -> list[list[Any]]:
        builder, tile = self.builder, self.tile
        block, first = self.values[3], self.values[6]
        words = builder.extract_value(
            self.context.make_array(self.kinds[1])(self.context, builder, self.values[1]).shape, 1
        )
        first_row = builder.mul(block, I64(BLOCK_ROWS))
        offsets = range(0, BLOCK_ROWS, _WORDS)
        sizes = [read(builder, self.at(2, first_row, offset), I32, _WORDS) for offset in offsets]
        totals = [
            [cgutils.alloca_once_value(builder, tile.start(builder, size)) for size in sizes]
            for _ in range(self.count)
        ]
        code = I16 if self.kinds[1].dtype.bitwidth == 32 else I8
        with cgutils.for_range(builder, words) as loop:
            line = builder.add(builder.mul(first_row, words), builder.mul(loop.index, I64(BLOCK_ROWS)))
            rows = [
                builder.sext(read(builder, self.at(1, line, o), code, 2 * _WORDS), _CODES) for o in offsets
            ]
            for q, cells in enumerate(totals):
                word = builder.add(builder.mul(builder.add(first, I64(q)), words), loop.index)
                query = builder.bitcast(self.spread(4, word), _CODES)
                for cell, row in zip(cells, rows, strict=True):
                    builder.store(tile.step(builder, builder.load(cell), row, query), cell)
        return [
            [
                tile.score(builder, builder.load(cell), size, self.spread(5, first, q))
                for cell, size in zip(cells, sizes, strict=True)
            ]
            for q, cells in enumerate(totals)
        ]


def _joined(builder: Any, vectors: list[Any]) -> Any:
    while len(vectors) > 1:
        lanes = range(2 * vectors[0].type.count)
        vectors = [pick(builder, a, b, lanes) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


@intrinsic(prefer_literal=True)
def passing_rows(
    _: Any,
    tile: Any,
    blocks: Any,
    row_sizes: Any,
    block: Any,
    queries: Any,
    query_sizes: Any,
    first: Any,
    count: Any,
    highest: Any,
    masks: Any,
) -> Any:
    """Set bit r of `masks[q]` if row r of `block` scores at most `highest[q]`, for `count` queries.

    Returns false only if no bit was set.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sweep = _Sweep(context, builder, signature, values)
        fails = [
            [builder.icmp_signed(">", score, sweep.spread(8, values[6], q)) for score in scores]
            for q, scores in enumerate(sweep.scores())
        ]
        # Without mask registers, gathering the bits costs more than a branch that usually skips it.
        all_fail = mask_bits(builder, reduce(builder.and_, chain(*fails)))
        may_pass = (
            I1(1) if HAS_WIDE_REGISTERS else builder.icmp_signed("!=", all_fail, I64((1 << _WORDS) - 1))
        )
        for q in range(len(fails)):
            builder.store(I64(0), sweep.at(9, values[6], q))
        with builder.if_then(may_pass):
            for q, own in enumerate(fails):
                passes = builder.not_(_joined(builder, own))
                builder.store(mask_bits(builder, passes), sweep.at(9, values[6], q))
        return may_pass

    return types.boolean(
        tile, blocks, row_sizes, types.intp, queries, query_sizes, types.intp, count, highest, masks
    ), emit


@intrinsic(prefer_literal=True)
def store_scores(
    _: Any,
    tile: Any,
    blocks: Any,
    row_sizes: Any,
    block: Any,
    queries: Any,
    query_sizes: Any,
    first: Any,
    count: Any,
    out: Any,
    stride: Any,
) -> Any:
    """Write the scores of `block` for `count` queries from `first` into `out`, which has `stride` a query."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sweep = _Sweep(context, builder, signature, values)
        for q, scores in enumerate(sweep.scores()):
            line = builder.mul(builder.add(values[6], I64(q)), values[9])
            place = sweep.at(8, builder.add(line, builder.mul(values[3], I64(BLOCK_ROWS))))
            joined = _joined(builder, scores)
            builder.store(joined, builder.bitcast(place, joined.type.as_pointer()), align=1)

    return types.void(
        tile, blocks, row_sizes, types.intp, queries, query_sizes, types.intp, count, out, types.intp
    ), emit

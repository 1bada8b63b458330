"""The most that a file may hold. Each limit is far above real tables."""

import os

from nearkin.runtime.errors import InputError

MOST_COLUMNS = 200_000
LONGEST_CELL = 1_000_000  # Characters.
UNPACKED_GB = 4.0
MOST_PACKING = 250  # Tables shrink 3 to 30 times; a few hundred times is a bomb.
ALWAYS_UNPACKED = 2**28


def most_unpacked(packed: int) -> int:
    """The bytes to which a gzip or xlsx file of `packed` bytes may unpack."""
    if raised := os.environ.get("NEARKIN_MAX_UNPACKED_GB"):
        try:
            return int(float(raised) * 2**30)
        except ValueError, OverflowError:
            raise InputError(f"NEARKIN_MAX_UNPACKED_GB is {raised!r}. Set it to a number.") from None
    return min(int(UNPACKED_GB * 2**30), max(ALWAYS_UNPACKED, MOST_PACKING * packed))


def check_unpacked(size: int, packed: int) -> None:
    if size > (most := most_unpacked(packed)):
        raise InputError(
            f"it unpacks to more than {most / 2**20:,.0f} MB, the limit for a file of its size. "
            "If you trust it, set NEARKIN_MAX_UNPACKED_GB higher."
        )


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"it has {count:,} columns, and the limit is {MOST_COLUMNS:,}. Are its line breaks lost?"
        )


def long_cell(place: str) -> InputError:
    return InputError(f"{place} has a cell of more than {LONGEST_CELL:,} characters, the limit. Shorten it.")

"""Arrays that grow at a cost in proportion to what is added, while every earlier state stays as it was."""

from typing import Any

import numpy as np

SPARE = 0.5  # Room for more, as a share of the rows. Pages that are never written take no memory.


class _Room(np.ndarray):
    """A buffer. The key in `tip` is the number of rows filled, until somebody claims what follows."""

    tip: dict[int, bool]


def appended(array: np.ndarray, more: np.ndarray) -> np.ndarray:
    """The rows of `array` and then of `more`. The first to append to a result writes just behind it."""
    count, total = len(array), len(array) + len(more)
    room = _room_of(array)
    # Popping is atomic, so of two models that share a past, only one goes on in the same buffer.
    if room is None or len(room) < total or not room.tip.pop(count, False):
        room = _Room((total + int(SPARE * total), *array.shape[1:]), np.result_type(array, more))
        room[:count], room.tip = array, {}
    room[count:total], room.tip[total] = more, True
    return room.view(np.ndarray)[:total]


def _room_of(array: np.ndarray) -> Any:
    """The buffer whose first rows are `array`, if there is one."""
    room: Any = array
    while type(room) is np.ndarray:
        room = room.base
    is_head = isinstance(room, _Room) and room[: len(array)].__array_interface__ == array.__array_interface__
    return room if is_head else None

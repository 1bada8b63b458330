"""The error that stands for a user's mistake, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that nearkin cannot use. The message names the cause and the remedy."""


def suggestion(word: object, known: Iterable[str], most: int = 16) -> str:
    """A sentence that offers the known name closest to `word`, or else lists the choices."""
    names = list(known)
    by_folded = {name.casefold(): name for name in names}
    if close := get_close_matches(str(word).casefold(), by_folded, n=1, cutoff=0.7):
        return f"Did you mean {by_folded[close[0]]!r}?"
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return f"Choose from {', '.join(map(repr, names[:most]))}{rest}."

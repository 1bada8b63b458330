"""Matplotlib figures that leave pyplot and the user's settings alone."""

import io
import os
import re
import warnings
from pathlib import Path

from matplotlib.figure import Figure

from nearkin.runtime.errors import InputError
from nearkin.storage import replacing

# Neighbours differ in lightness as well as hue, for readers who confuse red with green.
PALETTE = (
    *("#2166ac", "#e08214", "#1b9e77", "#c51b7d", "#7b61c4", "#8c510a"),
    *("#35b0dd", "#b2182b", "#8aa61e", "#f07fa8", "#01665e", "#d9b300"),
)
INK, MUTED, FAINT = "#222222", "#777777", "#dddddd"
FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")
DOTS_AN_INCH = 130


class Picture(Figure):
    """A figure that shows in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def new_figure(width: float = 8.0, height: float = 5.0) -> Figure:
    """An empty figure of a size in inches, which keeps its labels from overlapping."""
    return Picture(figsize=(width, height), dpi=DOTS_AN_INCH, layout="constrained")


def colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def plain(text: object, longest: int = 40) -> str:
    """Users' text for a label: one short line, whose dollar signs do not start a formula."""
    line = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", str(text))
    line = line if len(line) <= longest else line[: longest - 1] + "…"
    return line.replace("$", r"\$")


def picture_format(path: str | os.PathLike[str]) -> str:
    """The format that a file's extension asks for."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise InputError(f"Cannot tell a picture format from the name {path}. End it in .png, .svg or .pdf.")
    return kind


def rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # One for each letter that the font lacks.
        figure.savefig(buffer, format=kind)
    return buffer.getvalue()


def save_figure(figure: Figure, path: str | os.PathLike[str] | None) -> Figure:
    """Write `figure` in the format of the extension, if there is a `path`, and hand it back."""
    if path is not None:
        content = rendered(figure, picture_format(path))
        with replacing(path) as file:
            file.write(content)
    return figure

"""An HTML page in one file, with no scripts and nothing to fetch. All text given to it stays text."""

import os
from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from numbers import Integral, Real
from typing import Self

from matplotlib.figure import Figure

from nearkin.report.figures import rendered
from nearkin.storage import replacing

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.7rem } h2 { font-size: 1.25rem; margin-top: 2.2rem } h3 { font-size: 1.05rem }
.swatch { display: inline-block; width: .75em; height: .75em; border-radius: 50%; margin-right: .45em }
.scroll { overflow-x: auto } table { border-collapse: collapse; margin: .5rem 0 }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem; border-bottom: 1px solid #ddd }
th { border-color: #777 } .number { text-align: right; font-variant-numeric: tabular-nums }
figure { margin: 1rem 0 } img { max-width: 100% } figcaption { color: #666; font-size: .9rem }
"""


class Page:
    """Built from top to bottom. Each method returns the page, so calls can be chained."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._parts = [f"<h1>{escape(title)}</h1>"]

    def heading(self, text: str, level: int = 2, colour: str | None = None) -> Self:
        """`colour` puts a dot before the text, as a key to the figures."""
        dot = f'<span class="swatch" style="background:{escape(colour)}"></span>' if colour else ""
        return self._add(f"<h{level:d}>{dot}{escape(text)}</h{level:d}>")

    def paragraph(self, text: str) -> Self:
        return self._add(f"<p>{escape(text)}</p>")

    def table(self, header: Sequence[object], rows: Iterable[Sequence[object]]) -> Self:
        """Columns of numbers are set to the right. None is an empty cell."""
        body = list(rows)
        numeric = [all(isinstance(row[j], Real | None) for row in body) for j in range(len(header))]

        def line(tag: str, cells: Sequence[object]) -> str:
            starts = (f'<{tag} class="number">' if is_number else f"<{tag}>" for is_number in numeric)
            parts = (f"{start}{_cell(cell)}</{tag}>" for start, cell in zip(starts, cells, strict=True))
            return f"<tr>{''.join(parts)}</tr>"

        lines = "\n".join([line("th", header), *(line("td", row) for row in body)])
        return self._add(f'<div class="scroll"><table>\n{lines}\n</table></div>')

    def figure(self, figure: Figure, caption: str) -> Self:
        source, text = b64encode(rendered(figure, "png")).decode(), escape(caption)
        image = f'<img alt="{text}" src="data:image/png;base64,{source}">'
        return self._add(f"<figure>{image}<figcaption>{text}</figcaption></figure>")

    def html(self) -> str:
        head = (
            '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
            f"<title>{escape(self.title)}</title><style>{STYLE}</style>"
        )
        body = "\n".join(self._parts)
        return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as file:
            file.write(self.html().encode(errors="replace"))

    def _add(self, part: str) -> Self:
        self._parts.append(part)
        return self


def _cell(value: object) -> str:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    return "" if value is None else escape(str(value))

"""The ways in which people save one table. Each form takes clean CSV whose second column holds numbers."""

import gzip
import io

import polars as pl


def _below_header(text, line):
    return text.replace("\n", f"\n{line}\n", 1)


def _padded(text, *cells):
    """The cells as a line that is as wide as the table."""
    return ",".join(cells) + "," * (text.split("\n")[0].count(",") + 1 - len(cells))


def _repeated_header(text):
    header, first, rest = text.split("\n", 2)
    return "\n".join([header, first, header.upper(), rest])


def _binary(write):
    def form(text):
        file = io.BytesIO()
        write(pl.read_csv(text.encode(), try_parse_dates=True), file)
        return file.getvalue()

    return form


FORMS = {
    **{f"separator {mark!r}": lambda text, mark=mark: text.replace(",", mark) for mark in ";\t|"},
    **{name: lambda text, name=name: text.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "titles": lambda text: "Staff list\nMade by HR, 2024\n\n" + text,
    "padded titles": lambda text: "\n".join(
        [_padded(text, "Staff list"), _padded(text, "Exported", "2024-01-05"), _padded(text, ""), text]
    ),
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n , ,\n"),
    "empty columns": lambda text: text.replace("\n", ",,\n"),
    "separator after rows only": lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
    "repeated header": _repeated_header,
    "spaces": lambda text: text.replace(",", " , "),
    "space before a quote": lambda text: text.replace(",Leeds", ', "Leeds"'),
    "units": lambda text: _below_header(text, _padded(text, "", "years")),
    "dashes for units": lambda text: _below_header(text, _padded(text, "", "-")),
    "footer": lambda text: text + "\nSource: the staff survey\n",
    "totals": lambda text: text + _padded(text, "Total", "103") + "\n",
    "json lines": _binary(pl.DataFrame.write_ndjson),
    "parquet": _binary(pl.DataFrame.write_parquet),
    "xlsx": _binary(pl.DataFrame.write_excel),
}

GAPS = ["", "NA", "N/A", "#N/A", "?", "-", ".", "null"]
NUMBER_MARKS = [("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), ("'", ".")]  # Thousands, decimals.
NUMBER_DRESSES = ["{}", "${}", "{} €", "{}%", "{} kg"]
DATE_LAYOUTS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"]


def spelled(number, group, mark):
    return f"{number:,.2f}".translate({ord(","): group, ord("."): mark})

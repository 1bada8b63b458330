"""Reading files, deciding what columns mean, and turning a table into points."""

from nearkin.tables.batches import Batches, Shelf
from nearkin.tables.cells import GAP, UNSEEN, Cells
from nearkin.tables.columns import Column, Columns
from nearkin.tables.encoder import Encoder
from nearkin.tables.files import read_batches, read_cells, read_lines, read_table
from nearkin.tables.inputs import find_column, like_input, take_rows
from nearkin.tables.scales import SCALES
from nearkin.tables.schema import Schema
from nearkin.tables.spelling import Conventions
from nearkin.tables.target import Target, read_target
from nearkin.tables.writing import write_table

__all__ = [
    "GAP",
    "SCALES",
    "UNSEEN",
    "Batches",
    "Cells",
    "Column",
    "Columns",
    "Conventions",
    "Encoder",
    "Schema",
    "Shelf",
    "Target",
    "find_column",
    "like_input",
    "read_batches",
    "read_cells",
    "read_lines",
    "read_table",
    "read_target",
    "take_rows",
    "write_table",
]

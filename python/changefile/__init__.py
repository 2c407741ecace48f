"""Reads PostgreSQL change files and spools, as Python objects or as Arrow."""

from changefile.changes import UNCHANGED, Change, Transaction, Unchanged
from changefile.library import Error, lib
from changefile.reading import Changes, Rows, read, rows
from changefile.views import views

__all__ = ["UNCHANGED", "Change", "Changes", "Error", "Rows", "Transaction", "Unchanged", "read", "rows", "views"]
__version__: str = lib.cf_version().decode()

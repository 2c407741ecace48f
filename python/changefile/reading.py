"""What read and rows give: nothing is read until it is iterated or handed to an engine, and then anew each time."""

from __future__ import annotations

import ctypes
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import date, timedelta
from typing import Any

from changefile.changes import Change, changes_of
from changefile.library import RULES, ArrowOptions, Error, Stream, c_input, c_text, c_texts, call, lib

Path = str | os.PathLike[str]
Names = str | Iterable[str] | None
When = str | date | None

CAPSULE_NAME = b"arrow_array_stream"
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))

# A capsule's destructor cannot be Python, which must not run while an engine is raising an error. So each stream is
# kept here, and goes once nothing else has its capsule.
exported: dict[object, Any] = {}


def release_unused_streams() -> None:
    """Versions of Python count references differently, so an object that is held just as they are sets the measure."""
    measure = {object(): None}
    capsules = [*measure, *exported]
    unused, *counts = map(sys.getrefcount, capsules)
    for capsule, count in zip(capsules[1:], counts):
        if count <= unused and (stream := exported.pop(capsule, None)) and stream.release:
            stream.release(ctypes.addressof(stream))


def listed(value: Any) -> list[Any]:
    return [] if value is None else [value] if isinstance(value, (str, bytes, os.PathLike, int, date)) else list(value)


def condition(column: str, value: object) -> str:
    """The value is in quotes, so that the text "Null" is no NULL."""
    if isinstance(value, (bytes, bytearray, memoryview)):
        value = "\\x" + value.hex()
    elif isinstance(value, timedelta):
        value = f"{value.days} days {value.seconds}.{value.microseconds:06} seconds"
    elif isinstance(value, (list, tuple, set, frozenset, Mapping)):
        raise Error(f"where has a {type(value).__name__} for {column!r}", "Give one value, or its text.", status=2)
    return '"{}"={}'.format(column.replace('"', '""'), "null" if value is None else f"'{value}'")


def open_reader(
    stack: ExitStack, paths: Sequence[Path], rules: Sequence[tuple[str, str]], follows: bool
) -> tuple[int, int]:
    """A selector and its reader, which end with the stack."""
    stack.callback(lib.cf_selector_free, selector := call(lib.cf_selector_create))
    for name, text in rules:
        call(lib.cf_selector_add, selector, RULES[name], c_text(text))
    stack.callback(lib.cf_reader_close, reader := call(lib.cf_reader_create, selector))
    if follows:
        lib.cf_reader_follow(reader)
    for path in paths:
        call(lib.cf_reader_add_path, reader, c_text(path))
    return selector, reader


class Reading:
    def __init__(self, inputs: Path | Iterable[Path], text_columns: Names, keep_unfit: bool, **rules: Any) -> None:
        self._paths = listed(inputs)
        self._text_columns = listed(text_columns)
        self._keep_unfit = keep_unfit
        self._rules: list[tuple[str, str]] = []
        if not self._paths:
            raise Error("no input is named", "Give a spool, or change files.", status=2)
        for name, given in rules.items():
            if not (values := listed(given)) and given is not None and name not in ("exclude_table", "where"):
                raise Error(f"{name} is empty, so it selects nothing", "To take all, give None.", status=2)
            self._rules += [(name, str(value)) for value in values]

    def _export(self, as_rows: bool) -> object:
        options = ArrowOptions(c_input(self._paths, self._rules), as_rows, *c_texts(self._text_columns))
        options.keep_unfit = self._keep_unfit
        release_unused_streams()
        call(lib.cf_arrow_open, ctypes.byref(options), ctypes.byref(stream := Stream()))
        capsule = new_capsule(ctypes.addressof(stream), CAPSULE_NAME, None)
        exported[capsule] = stream
        return capsule


class Rows(Reading):
    """A table's rows, for pyarrow, Polars or DuckDB."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._export(as_rows=True)


class Changes(Reading):
    """Iterate over it, or give it to pyarrow, Polars or DuckDB if it has one table."""

    _follows = False

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        if self._follows:
            raise Error("an Arrow stream cannot follow", "Leave that out, or run python -m changefile parquet.", "", 2)
        return self._export(as_rows=False)

    def __iter__(self) -> Iterator[Change]:
        with ExitStack() as stack:
            selector, reader = open_reader(stack, self._paths, self._rules, self._follows)
            yield from changes_of(reader, self._follows)
            if unmatched := lib.cf_selector_unmatched(selector):
                warnings.warn(unmatched.decode(), stacklevel=2)


def read(
    input: Path | Iterable[Path],
    table: Names = None,
    *,
    exclude_table: Names = None,
    op: Names = None,
    xid: int | Iterable[int] | None = None,
    origin: Names = None,
    role: Names = None,
    application: Names = None,
    where: Mapping[str, object] | Names = None,
    start: When = None,
    end: When = None,
    follow: bool = False,
    text_columns: Names = None,
    keep_unfit: bool = False,
) -> Changes:
    """The changes in files or a spool. The selectors are changecat's, and the last two options are for Arrow."""
    conditions = [condition(*item) for item in where.items()] if isinstance(where, Mapping) else listed(where)
    who = dict(xid=xid, origin=origin, role=role, application=application)
    what = dict(table=table, exclude_table=exclude_table, op=op, where=conditions)
    changes = Changes(input, text_columns, keep_unfit, start=start, end=end, **who, **what)
    changes._follows = follow
    return changes


def rows(
    input: Path | Iterable[Path], table: str, *, end: When = None, text_columns: Names = None, keep_unfit: bool = False
) -> Rows:
    """The rows that a table had at `end`, a time or an LSN, or has at the end of the input."""
    return Rows(input, text_columns, keep_unfit, table=table, end=end)

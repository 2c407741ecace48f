"""Whether an export goes on from its folder's position, or passes over changes, after which views would be wrong."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from changefile.changes import BEGIN
from changefile.library import HISTORY_IS_GONE, MORE, Error, Event, call, lib
from changefile.reading import open_reader


class Position(NamedTuple):
    epoch: int
    lsn: int

    def __str__(self) -> str:
        return f"{self.epoch}:{self.lsn >> 32:X}/{self.lsn & 0xFFFFFFFF:X}"


GONE, NOT_YET = Position(-1, 0), Position(2**32, 0)


def position_of(mark: str) -> Position:
    return Position(*map(int, mark.split()[2:4]))


def first_after(inputs: Sequence[str], start: str) -> Position:
    """The end of the first transaction."""
    try:
        with ExitStack() as stack:
            _, reader = open_reader(stack, inputs, [("start", start)], follows=False)
            current = ctypes.c_void_p()
            while call(lib.cf_reader_next, reader, ctypes.byref(current)) == MORE:
                if (event := Event.from_address(current.value)).op == BEGIN:
                    return Position(event.source.contents.epoch, event.transaction.contents.end_lsn)
    except Error as error:
        if error.reason in HISTORY_IS_GONE:
            return GONE
        raise
    return NOT_YET


def has_gap(inputs: Sequence[str], start: str | None, former: Position) -> bool:
    """For an export that has gone on from `former`. A pruned spool gives its base in place of what it has folded."""
    if not all(os.path.isdir(path) or os.path.isfile(path) for path in inputs):
        return start is not None  # a pipe cannot be read twice
    due = first_after(inputs, str(former))
    return due == GONE or (start is not None and first_after(inputs, start) > due)

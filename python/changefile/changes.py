"""The library's changes as Python objects."""

from __future__ import annotations

import ctypes
import enum
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any, Final
from uuid import UUID

from changefile.library import DONE, MORE, Error, Event, Failure, Table, call, error_of, lib


class Unchanged(enum.Enum):
    UNCHANGED = "unchanged"


UNCHANGED: Final = Unchanged.UNCHANGED
"""In a new row: a large value that the update left alone, and that the server did not log."""


@dataclass(slots=True)
class Transaction:
    xid: int | None
    position: str  # of its end, as `start` and `end` take it
    time: datetime | None
    is_snapshot: bool
    role: str | None
    application: str | None
    client: str | None
    origin: str | None


@dataclass(slots=True)
class Change:
    op: str
    schema: str | None
    table: str | None
    old: dict[str, Any] | None  # only the columns that were logged
    new: dict[str, Any] | None  # of a message, its prefix and content; of "stale", the reason
    transaction: Transaction


BEGIN, COMMIT, INSERT, ROW, SCHEMA, DROP, MESSAGE, GAP, STALE = 0, 1, 2, 5, 8, 9, 10, 11, 14
OPS = [lib.cf_op_name(op).decode() for op in range(STALE + 1)]
SNAPSHOT, UNORDERED, RESNAPSHOT = 1, 2, 32
RESEED = SNAPSHOT | RESNAPSHOT
LEFT = 32
INTEGER, BYTES = 2, 3
OTHER, BOOL, INT2, INT4, INT8, FLOAT4, FLOAT8, NUMERIC, TEXT, BYTEA, UUID_TYPE = range(11)
DATE, TIME, TIMESTAMP, TIMESTAMPTZ, INTERVAL = range(11, 16)
VALUE = struct.Struct("=BBBxIq")
CHANGE = struct.Struct("=i20xQ8xQQ")  # op, table, old_row and new_row
YEAR_2000 = datetime(2000, 1, 1)
YEAR_2000_UTC = YEAR_2000.replace(tzinfo=timezone.utc)

# All of the process's memory, so that a slice is a read with no call.
MEMORY = memoryview((ctypes.c_char * (2**63 - 1)).from_address(0)).cast("B")

# A value that overflows its Python type comes as text. So does the time 24:00, by way of the last day that there is.
FROM_INTEGER: dict[int, Callable[[int, int], object]] = {
    BOOL: lambda number, _: number == 1,
    FLOAT4: lambda bits, _: struct.unpack("f", struct.pack("I", bits & 0xFFFFFFFF))[0],
    FLOAT8: lambda bits, _: struct.unpack("d", struct.pack("q", bits))[0],
    NUMERIC: lambda number, scale: Decimal(f"{number}E-{scale}"),
    DATE: lambda days, _: date(2000, 1, 1) + timedelta(days),
    TIME: lambda microseconds, _: (datetime(9999, 12, 31) + timedelta(0, 0, microseconds)).time(),
    TIMESTAMP: lambda microseconds, _: YEAR_2000 + timedelta(0, 0, microseconds),
    TIMESTAMPTZ: lambda microseconds, _: YEAR_2000_UTC + timedelta(0, 0, microseconds),
}


class Converter:
    """It keeps each table's names until the table changes."""

    def __init__(self) -> None:
        self.printer = lib.cf_text_create()
        self.encoding = b""
        self.names: dict[int, tuple[str | None, str | None, list[str]]] = {}
        self.by_oid: dict[int, int] = {}

    def close(self) -> None:
        for table in self.names:
            lib.cf_table_release(table)
        lib.cf_text_free(self.printer)

    def text(self, *value: int) -> str:
        text: bytes = lib.cf_value_text(self.printer, VALUE.pack(*value), self.encoding)
        return text.decode(errors="surrogateescape")

    def name(self, address: int | None) -> str | None:
        return self.text(BYTES, TEXT, 0, len(ctypes.string_at(address)), address) if address else None

    def forget(self, oid: int) -> None:
        if former := self.by_oid.pop(oid, None):
            del self.names[former]
            lib.cf_table_release(former)

    def describe(self, address: int) -> tuple[str | None, str | None, list[str]]:
        table = Table.from_address(lib.cf_table_retain(address))
        self.forget(table.oid)
        self.by_oid[table.oid] = address
        columns = [self.name(column.name) or "" for column in table.columns[: table.column_count]]
        self.names[address] = self.name(table.schema), self.name(table.name), columns
        return self.names[address]

    def from_bytes(self, kind: int, size: int, address: int) -> object:
        if kind in (BYTEA, UUID_TYPE):
            data = bytes(MEMORY[address : address + size])
            return data if kind == BYTEA else UUID(bytes=data)
        if kind == NUMERIC:
            return Decimal(str(MEMORY[address : address + size], "ascii"))
        if kind != INTERVAL and self.encoding == b"UTF8":
            return str(MEMORY[address : address + size], "utf-8", "surrogateescape")
        return self.text(BYTES, kind, 0, size, address)

    def row(self, address: int, columns: list[str], is_old: bool) -> dict[str, Any]:
        row: dict[str, Any] = {}
        values = VALUE.iter_unpack(MEMORY[address : address + VALUE.size * len(columns)])
        for column, (cell, kind, scale, size, number) in zip(columns, values):
            if cell == BYTES:
                row[column] = self.from_bytes(kind, size, number)
            elif cell == INTEGER:
                try:
                    row[column] = number if INT2 <= kind <= INT8 else FROM_INTEGER[kind](number, scale)
                except OverflowError:
                    row[column] = self.text(cell, kind, scale, size, number)
            elif not (cell and is_old):
                row[column] = UNCHANGED if cell else None
        return row

    def transaction(self, begin: Any) -> Transaction:
        source, t = begin.source.contents, begin.transaction.contents
        who = t.actor.contents if t.actor else None
        self.encoding = source.encoding
        return Transaction(
            t.xid or None,
            lib.cf_position_label(source.epoch, t.end_lsn).text.decode(),
            YEAR_2000_UTC + timedelta(0, 0, t.time) if t.time else None,
            bool(t.flags & SNAPSHOT) or t.flags & (RESNAPSHOT | UNORDERED) == RESNAPSHOT,
            *map(self.name, (who.role, who.application, who.client, t.origin) if who else (0, 0, 0, t.origin)),
        )

    def other_change(self, address: int, transaction: Transaction) -> Change | None:
        event = Event.from_address(address)
        # The reader takes RESNAPSHOT from a reseed if the selection leaves out some of what makes up for the gap.
        if event.op == GAP and event.transaction.contents.flags & RESEED != RESEED:
            position = transaction.position
            raise Error(
                f"the input has a gap before {position}", f"A start of {position} goes on without what is gone."
            )
        if event.op == MESSAGE:
            message = {
                "prefix": self.name(event.prefix),
                "content": ctypes.string_at(event.content, event.content_size),
            }
            return Change("message", None, None, None, message, transaction)
        has_left = event.op == SCHEMA and event.flags & LEFT
        reason = b"it left the selection" if has_left else lib.cf_change_staleness(address)
        if not event.table or (event.op == SCHEMA and not reason):
            return None
        schema, table, _ = self.names.get(event.table) or self.describe(event.table)
        if event.op == DROP:
            self.forget(Table.from_address(event.table).oid)
        if reason:
            return Change("stale", schema, table, None, {"reason": reason.decode()}, transaction)
        return Change(OPS[event.op], schema, table, None, None, transaction)


def changes_of(reader: int, follows: bool) -> Iterator[Change]:
    current, failure = ctypes.c_void_p(), Failure()
    arguments = (ctypes.c_void_p(reader), ctypes.byref(current), ctypes.byref(failure))
    with ExitStack() as stack:
        stack.callback((converter := Converter()).close)
        while True:
            step = lib.cf_reader_next(*arguments)
            if step == DONE:
                if not follows or call(lib.cf_reader_wait, reader) == DONE:
                    return
                continue
            if step != MORE or not (address := current.value):
                raise error_of(failure)
            op, table, old, new = CHANGE.unpack_from(MEMORY, address)
            if op == BEGIN:
                transaction = converter.transaction(Event.from_address(address))
            elif COMMIT < op <= ROW:
                schema, name, columns = converter.names.get(table) or converter.describe(table)
                if INSERT < op < ROW and (reason := lib.cf_change_staleness(address)):
                    yield Change("stale", schema, name, None, {"reason": reason.decode()}, transaction)
                before = converter.row(old, columns, True) if old else None
                after = converter.row(new, columns, False) if new else None
                yield Change(OPS[op], schema, name, before, after, transaction)
            elif op != COMMIT and (change := converter.other_change(address, transaction)):
                yield change

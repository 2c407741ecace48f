"""Prints the changes in a change file as JSON lines: a second reader, which follows docs/format.md.

    protoc -I format --python_out=. repack_change.proto
    PYTHONPATH=. python3 examples/read_changes.py changes.chg

It needs the packages protobuf, xxhash, zstandard and lz4. It holds the file in memory, and gives dates and times as
the integers that are stored.
"""

from __future__ import annotations

import json
import struct
import sys
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import lz4.block
import repack_change_pb2 as proto
import zstandard
from xxhash import xxh3_64_intdigest as xxh3

MARKER = b"\x89PGREPACK_FMT\x00\x1a\xfe"
PAYLOAD_LIMIT = 64 << 20
START, BLOCK, VALUE, MORE_VALUE, FOOTER, END = range(1, 7)
ZSTD, MASKED, SEALED, CONTINUES, OPEN, SKIPPABLE = 1, 2, 4, 8, 0x10, 0x100
NULL, UNCHANGED, SAME, BYTES, PGLZ, LZ4, PADDED, LARGE_BYTES, LARGE_PGLZ, LARGE_LZ4, INTEGER = range(11)
RUNS = {1: ("insert", 0, 1), 2: ("update", 0, 1), 3: ("update", 1, 1), 4: ("delete", 0, 0), 5: ("delete", 1, 0)}
RUNS[6] = ("row", 0, 1)
SAMPLE = 16
CODECS = {"UTF8": "utf-8", "SQL_ASCII": "utf-8", "WIN1252": "cp1252"}

Cell = tuple[int, Any]
Change = dict[str, Any]


class BadFile(Exception):
    pass


def parse_frame(data: bytes, at: int) -> tuple[int, int, int, bytes, int, int] | None:
    """The kind, flags, number, stored payload, checksum and end of the frame at this offset, if it is whole."""
    at += len(MARKER) if data.startswith(MARKER, at) else 0
    header = data[at : at + 20]
    if len(header) < 20 or header[:4] != b"\xf5CHG" or header[16:] != struct.pack("<Q", xxh3(header[:16]))[:4]:
        return None
    version, kind, flags, number, length = struct.unpack("<4xBBHII4x", header)
    if (
        version not in (1, 2)
        or flags & 0xE0
        or length > PAYLOAD_LIMIT
        or not (START <= kind <= END or flags & SKIPPABLE)
    ):
        raise BadFile(f"frame at offset {at} needs a newer reader")
    end = at + 20 + length
    checksum = xxh3(data[at:end])
    if data[end : end + 9] != struct.pack("<QB", checksum, 0x1E):
        return None
    return kind, flags, number, data[at + 20 : end], checksum, end + 9


def is_cut_short(rest: bytes) -> bool:
    """Whether these bytes are the beginning of a frame."""
    if MARKER.startswith(rest):
        return True
    rest = rest.removeprefix(MARKER)
    if len(rest) < 20:
        return b"\xf5CHG".startswith(rest[:4])
    length, check = struct.unpack_from("<II", rest, 12)
    return bool(check == xxh3(rest[:16]) & 0xFFFFFFFF and len(rest) < 29 + length)


def frames(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    at, expected, chain, in_sealed = 0, 0, 0, False
    while at < len(data):
        if not (frame := parse_frame(data, at)):
            restart = data.find(MARKER, at + 1) % (len(data) + 1)
            if in_sealed or not is_cut_short(data[at:restart]):
                raise BadFile(f"damage at offset {at}")
            at = restart
            continue
        kind, flags, number, payload, checksum, at = frame
        if kind == START:
            expected = chain = 0
        if number != expected or (kind == END and payload[8:] != struct.pack("<Q", chain)):
            raise BadFile(f"a frame is missing before offset {at}")
        expected += 1
        chain = xxh3(struct.pack("<QQ", chain, checksum))
        in_sealed = bool(flags & SEALED) and kind != END
        at += not flags & SEALED and data.startswith(b"\n", at)
        if flags & MASKED:
            payload = bytes(byte ^ payload[i % 8 - 8] for i, byte in enumerate(payload[:-8]))
        if flags & ZSTD and not 0 <= zstandard.frame_content_size(payload) <= PAYLOAD_LIMIT:
            raise BadFile(f"a frame before offset {at} is too large")
        yield kind, flags, zstandard.decompress(payload) if flags & ZSTD else payload
    if in_sealed or not data:
        raise BadFile("the file is cut short")


class Streams:
    def __init__(self, block: Any) -> None:
        self.numbers: Iterator[int] = iter(block.numbers)
        self.data: bytes = block.data
        self.at = 0

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def sequence(self, count: int) -> list[int]:
        if count <= 1:
            return list(islice(self.numbers, count))
        mode = next(self.numbers)
        if mode == -1:
            entries = self.sequence(next(self.numbers))
            return [entries[index] for index in self.sequence(count)]
        bits, base = mode & 0x7F, next(self.numbers)
        step = next(self.numbers) if mode & 0x100 else 1
        first = [next(self.numbers)] if mode & 0x80 else []
        fields = [0] * (count - len(first))
        for shift in range(0, bits, 8):
            width = next(width for width in (1, 2, 4, 8) if width >= min(bits - shift, 8))
            plane = self.take((len(fields) * width + 7) // 8)
            for i in range(len(fields)):
                fields[i] |= (plane[i * width // 8] >> (i * width % 8) & (1 << width) - 1) << shift
        values = [base + field * step for field in fields]
        return [(value + 2**63) % 2**64 - 2**63 for value in (accumulate(first + values) if first else values)]

    def strings(self, count: int) -> list[bytes]:
        entry_count = next(self.numbers) if count > 1 else 0
        entries = [self.take(length) for length in self.sequence(entry_count or count)]
        return [entries[index] for index in self.sequence(count)] if entry_count else entries

    def column(self, rows: int) -> list[Cell]:
        tags = self.sequence(rows)
        integers = iter(self.sequence(sum(tag >= LARGE_BYTES for tag in tags)))
        strings = iter(self.strings(sum(BYTES <= tag <= PADDED for tag in tags)))
        return [(tag, next(integers if tag >= LARGE_BYTES else strings) if tag >= BYTES else None) for tag in tags]

    def rows(self, count: int, table: Any) -> Iterator[list[Cell]]:
        columns = [self.column(count) for _ in table.columns]
        return ([column[row] for column in columns] for row in range(count))


def expand_pglz(packed: bytes) -> bytes:
    out, rest = bytearray(), iter(packed)
    for control in rest:
        for bit, byte in zip(range(8), rest):
            if not control >> bit & 1:
                out.append(byte)
                continue
            distance = (byte & 0xF0) << 4 | next(rest)
            for _ in range((byte & 15) + 3 + (next(rest) if byte & 15 == 15 else 0)):
                out.append(out[-distance])
    return bytes(out)


class Reader:
    def __init__(self) -> None:
        self.codec = "utf-8"
        self.tables: dict[tuple[int, int], Any] = {}
        self.large: list[bytes] = []
        self.held: list[Change] = []
        self.epoch = 0
        self.last = (0, 0)

    def text(self, data: bytes) -> str:
        return data.decode(self.codec, "surrogateescape")

    def value(self, column: Any, tag: int, slot: Any) -> Any:
        storage = proto.Column.Storage.Name(column.storage)
        if tag == NULL:
            return None
        if tag >= INTEGER and storage.startswith("FLOAT"):
            bits = struct.pack("<q", slot)
            return struct.unpack_from("<f" if storage == "FLOAT4" else "<d", bits)[0]
        if tag >= INTEGER:
            return format(Decimal(slot).scaleb(INTEGER - tag), "f") if storage == "NUMERIC" else slot
        if tag >= LARGE_BYTES:
            tag, slot = tag - LARGE_BYTES + BYTES, self.large[slot]
        if tag == PADDED:
            slot = slot.ljust((column.base_type if column.HasField("base_type") else column.type).modifier - 4)
        elif tag != BYTES:
            size = struct.unpack_from("<I", slot)[0] & (1 << 30) - 1
            slot = lz4.block.decompress(slot[4:], size) if tag == LZ4 else expand_pglz(slot[4:])
        return slot.hex() if storage in ("BYTEA", "UUID", "INTERVAL") else self.text(slot)

    def row(self, table: Any, cells: list[Cell], new: list[Cell]) -> dict[str, Any]:
        cells = [new[place] if cell[0] == SAME else cell for place, cell in enumerate(cells)]
        return {
            self.text(c.name): self.value(c, *cell) for c, cell in zip(table.columns, cells) if cell[0] != UNCHANGED
        }

    def about(self, op: str, table: Any) -> Change:
        return {"op": op, "schema": self.text(table.schema), "table": self.text(table.name)}

    def traits(self, holder: Any) -> dict[str, str]:
        return {self.text(trait.name): self.text(trait.value) for trait in holder.traits}

    def object(self, packed: bytes) -> dict[str, Any]:
        found = proto.Object.FromString(packed)
        names = {key: self.text(getattr(found, key)) for key in ("kind", "schema", "name", "table")}
        parts = [{"number": p.number, "name": self.text(p.name), "traits": self.traits(p)} for p in found.parts]
        needs = [
            {"catalog": n.catalog, "oid": n.oid, "column": n.column, "kind": proto.Need.Kind.Name(n.kind).lower()}
            for n in found.needs
        ]
        return names | {"traits": self.traits(found), "parts": parts, "needs": needs}

    def event(self, event: Any) -> Change:
        op, key = proto.Event.Kind.Name(event.kind).lower(), (event.table_oid, event.table_version)
        if op == "message":
            prefix = self.large[-1] if event.large_prefix else event.prefix
            content = self.large[0] if event.large_content else event.content
            return {"op": op, "prefix": self.text(prefix), "content": content.decode(errors="surrogateescape")}
        if op in ("object", "sequence"):
            states = {"old": event.former_object, "new": event.object}
            return {"op": op} | {state: self.object(packed) for state, packed in states.items() if packed}
        if op in ("schema", "drop"):
            self.tables[key] = proto.Table.FromString(event.definition)
        if op == "stale":
            return self.about(op, self.tables[key]) | {"reason": event.content.decode()}
        return {"op": op} if op == "gap" else self.about(op, self.tables[key])

    def changes(self, block: Any, streams: Streams) -> Iterator[Change]:
        runs = list(zip(streams.sequence(block.run_count), streams.sequence(block.run_count)))
        events = iter(block.events)
        sections: list[tuple[Any, Iterator[list[Cell]], Iterator[list[Cell]]]] = []
        for code in (code for code, length in runs for _ in range(length)):
            if code == 0:
                yield self.event(next(events))
                continue
            if code // 8 == len(sections):
                oid, version, old_count, new_count = block.sections[code // 8 * 6 :][:4]
                table = self.tables[oid, version]
                sections.append((table, streams.rows(old_count, table), streams.rows(new_count, table)))
            (table, old_rows, new_rows), (op, has_old, has_new) = sections[code // 8], RUNS[code % 8]
            new = next(new_rows) if has_new else []
            change = self.about(op, table) | ({"old": self.row(table, next(old_rows), new)} if has_old else {})
            yield change | ({"new": self.row(table, new, new)} if has_new else {})

    def block(self, block: Any, flags: int) -> Iterator[Change]:
        streams = Streams(block)
        transactions = list(zip(*[streams.sequence(block.transaction_count) for _ in range(7)]))
        changes = self.changes(block, streams)
        for place, (xid, marks, commit_lsn, commit_length, _, _, count) in enumerate(transactions, 1):
            self.held += [change | {"xid": xid} for change in islice(changes, count)]
            if place < len(transactions) or not flags & OPEN:
                if marks & SAMPLE:
                    yield from self.held
                elif (self.epoch, commit_lsn + commit_length) > self.last or self.last == (0, 0):
                    self.last = (self.epoch, commit_lsn + commit_length)
                    yield from self.held
                self.held = []
        self.large = []

    def read(self, data: bytes) -> Iterator[Change]:
        for kind, flags, payload in frames(data):
            if kind == START:
                start = proto.Start.FromString(payload)
                self.epoch, encoding = start.epoch, start.encoding
                self.codec, self.tables, self.large, self.held = CODECS.get(encoding, encoding), {}, [], []
            elif kind == VALUE:
                self.large.append(payload)
            elif kind == MORE_VALUE:
                self.large[-1] += payload
            elif kind == BLOCK:
                yield from self.block(proto.Block.FromString(payload), flags)


if __name__ == "__main__":
    reader = Reader()
    for name in sys.argv[1:]:
        try:
            for found in reader.read(Path(name).read_bytes()):
                print(json.dumps(found))
        except BadFile as problem:
            sys.exit(f"{name}: {problem}")

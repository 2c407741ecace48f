"""Writes the library's batches through pyarrow, while the library makes the next."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from changefile.folder import Folder
from changefile.library import MORE, Batch, Error, ExportOptions, Log, Observer, ShouldStop, c_input, c_text, call, lib

MOST_OPEN_FILES = 100


def load_pyarrow() -> Any:
    try:
        import pyarrow.parquet
    except ModuleNotFoundError:
        raise Error("Parquet needs pyarrow", "Install it with pip or conda.") from None
    return pyarrow


def encoding_of(schema: Any) -> dict[str, Any]:
    """Keys and times are smaller as differences than in a dictionary, and quicker to write."""
    counts = {field.name for field in schema if str(field.type).startswith(("int32", "int64", "timestamp"))}
    return {
        "compression": "zstd",
        "store_decimal_as_integer": True,
        "use_dictionary": [name for name in schema.names if name not in counts],
        "column_encoding": dict.fromkeys(counts, "DELTA_BINARY_PACKED"),
    }


@dataclass
class Written:
    rows: int = 0
    files: int = 0


class Files:
    """Those of a round that are still open, by their table's OID."""

    def __init__(self, folder: Folder, written: Written) -> None:
        self.pyarrow, self.folder, self.written = load_pyarrow(), folder, written
        self.writers: dict[int, Any] = {}

    def write(self, batch: Any) -> None:
        rows = self.pyarrow.RecordBatch._import_from_c(ctypes.addressof(batch.array), ctypes.addressof(batch.schema))
        writer = self.writers.pop(batch.table_oid, None)
        if writer and not batch.continues:
            writer.close()
        if not (writer and batch.continues):
            path = self.folder.stage(os.fsdecode(batch.path))
            writer = self.pyarrow.parquet.ParquetWriter(path, rows.schema, **encoding_of(rows.schema))
            self.written.files += 1
        self.writers[batch.table_oid] = writer
        writer.write_batch(rows)
        self.written.rows += len(rows)
        if len(self.writers) > MOST_OPEN_FILES:
            self.writers.pop(next(iter(self.writers))).close()

    def close(self) -> None:
        while self.writers:
            self.writers.popitem()[1].close()


def round_of(export: int, reader: ThreadPoolExecutor) -> Iterator[Any]:
    def read() -> Any:
        batch = Batch()
        return batch if call(lib.cf_export_next, export, ctypes.byref(batch)) == MORE else None

    coming = reader.submit(read)
    load_pyarrow()
    while batch := coming.result():
        coming = reader.submit(read)
        yield batch


def write_parquet(
    inputs: Sequence[str],
    rules: Sequence[tuple[str, str]],
    folder: Folder,
    consumer: str,
    follow_seconds: float | None,
    log: Callable[[str], None],
    should_stop: Callable[[], bool],
) -> Written:
    written = Written()
    has_failed = False
    observer = Observer(None, Log(lambda _, line: log(line.decode())))
    observer.should_stop = ShouldStop(lambda _: has_failed or should_stop())
    options = ExportOptions(c_input(inputs, rules), c_text(folder.mark), c_text(consumer), follow_seconds is not None)
    options.round_seconds, options.observer = follow_seconds or 0, observer
    with ExitStack() as stack:
        stack.callback(lib.cf_export_close, export := call(lib.cf_export_open, ctypes.byref(options)))
        reader = stack.enter_context(ThreadPoolExecutor(1))
        try:
            while not lib.cf_export_has_ended(export):
                files = None
                for batch in round_of(export, reader):
                    (files := files or Files(folder, written)).write(batch)
                if files:
                    files.close()
                folder.commit(lib.cf_export_mark(export).decode(), lib.cf_export_retyping(export).decode())
                call(lib.cf_export_confirm, export)
        finally:
            has_failed = True
    return written

"""libchangefile's calls and structs, as its headers have them. Of a struct that is only read, the end is left out."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_char, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64
from ctypes import c_void_p as pointer
from typing import Any

SONAME = "libchangefile.so.1"
DONE, MORE = 0, 1
USAGE, TEMPORARY = 1, 5
HISTORY_IS_GONE = (4, 5, 6)
RULES = dict(table=0, exclude_table=1, op=3, origin=4, xid=5, where=6, start=7, end=8, role=9, application=10)

# For the reasons whose way out is an option. The error's facts fill them in.
ADVICE = {
    4: "A start of {0} goes on without what is gone.",
    5: "A start of {0} goes on without what is gone.",
    6: "A start of {0} goes on after that point, and one of {1} takes all that there is.",
    7: "Give an end of {0} or later.",
}


def struct(name: str, /, **fields: Any) -> Any:
    return type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})


Failure = struct(
    "cf_error",
    code=c_int,
    message=c_char * 1024,
    detail=c_char * 2048,
    hint=c_char * 4096,
    sqlstate=c_char * 6,
    reason=c_int,
    facts=c_char * 512 * 2,
)
TypeName = struct(
    "cf_type_name", schema=c_char_p, name=c_char_p, array=c_bool, kind=c_char, modifier=c_int32, arguments=c_char_p
)
Column = struct(
    "cf_column",
    name=pointer,
    number=c_int,
    storage=c_int,
    type=TypeName,
    base_type=TypeName,
    not_null=c_bool,
    generated=c_bool,
    identity=c_char,
    primary_key_position=c_int,
    in_replica_identity=c_bool,
    added_value=c_uint64 * 2,
    labels=pointer,
    label_count=c_int,
)
Table = struct(
    "cf_table",
    oid=c_uint32,
    schema=pointer,
    name=pointer,
    encoding=c_char_p,
    replica_identity=c_char,
    deferrable_key=c_bool,
    columns=POINTER(Column),
    column_count=c_int,
)
Source = struct(
    "cf_source",
    system_identifier=c_uint64,
    timeline=c_uint32,
    database_oid=c_uint32,
    database=c_char * 64,
    encoding=c_char * 32,
    server_version=c_uint32,
    selection=c_char_p,
    patch=c_bool,
    format=c_int,
    epoch=c_uint32,
)
Actor = struct("cf_actor", role=pointer, acting_as=pointer, acting_as_count=c_int, application=pointer, client=pointer)
Commit = struct(
    "cf_transaction",
    xid=c_uint32,
    flags=c_uint32,
    commit_lsn=c_uint64,
    end_lsn=c_uint64,
    time=c_int64,
    origin_id=c_uint32,
    origin=pointer,
    actor=POINTER(Actor),
)
Event = struct(
    "cf_change",
    op=c_int,
    flags=c_uint32,
    source=POINTER(Source),
    transaction=POINTER(Commit),
    table=pointer,
    previous=pointer,
    old_row=pointer,
    new_row=pointer,
    prefix=pointer,
    content=pointer,
    content_size=c_size_t,
)
Label = struct("cf_label", text=c_char * 48)
RuleText = struct("cf_rule_text", rule=c_int, text=c_char_p)
Input = struct(
    "cf_arrow_input", paths=POINTER(c_char_p), path_count=c_size_t, rules=POINTER(RuleText), rule_count=c_size_t
)
ArrowOptions = struct(
    "cf_arrow_options",
    input=Input,
    rows=c_bool,
    text_columns=POINTER(c_char_p),
    text_column_count=c_size_t,
    keep_unfit=c_bool,
)
Release = ctypes.CFUNCTYPE(None, pointer)
Stream = struct("ArrowArrayStream", calls=pointer * 3, release=Release, private_data=pointer)
Log = ctypes.CFUNCTYPE(None, pointer, c_char_p)
ShouldStop = ctypes.CFUNCTYPE(c_bool, pointer)
Observer = struct("cf_observer", context=pointer, log=Log, progress=pointer, should_stop=ShouldStop)
ExportOptions = struct(
    "cf_export_options",
    input=Input,
    mark=c_char_p,
    consumer=c_char_p,
    follow=c_bool,
    round_seconds=c_double,
    observer=Observer,
)
Batch = struct(
    "cf_export_batch", path=c_char * 512, table_oid=c_uint32, continues=c_bool, schema=pointer * 9, array=pointer * 10
)

# pip puts the library into the package. Debian's package uses the system's.
BUNDLED = os.path.join(os.path.dirname(__file__), SONAME)
lib = ctypes.CDLL(BUNDLED if os.path.exists(BUNDLED) else SONAME)

CALLS: dict[str, list[Any]] = {
    "version": [c_char_p],
    "op_name": [c_char_p, c_int],
    "position_label": [Label, c_uint32, c_uint64],
    "change_staleness": [c_char_p, pointer],
    "selector_create": [pointer, pointer],
    "selector_add": [c_bool, pointer, c_int, c_char_p, pointer],
    "selector_unmatched": [c_char_p, pointer],
    "selector_free": [None, pointer],
    "reader_create": [pointer, pointer, pointer],
    "reader_follow": [None, pointer],
    "reader_add_path": [c_bool, pointer, c_char_p, pointer],
    "reader_next": [c_int, pointer, pointer, pointer],
    "reader_wait": [c_int, pointer, pointer],
    "reader_close": [None, pointer],
    "table_retain": [pointer, pointer],
    "table_release": [None, pointer],
    "text_create": [pointer],
    "text_free": [None, pointer],
    "value_text": [c_char_p, pointer, c_char_p, c_char_p],
    "arrow_open": [c_bool, pointer, pointer, pointer],
    "export_open": [pointer, pointer, pointer],
    "export_next": [c_int, pointer, pointer, pointer],
    "export_mark": [c_char_p, pointer],
    "export_retyping": [c_char_p, pointer],
    "export_confirm": [c_bool, pointer, pointer],
    "export_has_ended": [c_bool, pointer],
    "export_close": [None, pointer],
}
for call_name, (result_type, *argument_types) in CALLS.items():
    getattr(lib, f"cf_{call_name}").restype = result_type
    getattr(lib, f"cf_{call_name}").argtypes = argument_types


class Error(Exception):
    """`status` is as changecat's exit status: 2 for wrong usage, 3 if a retry may help, and otherwise 1."""

    reason = 0  # the library's cf_reason

    def __init__(self, message: str, hint: str = "", detail: str = "", status: int = 1) -> None:
        super().__init__("\n".join(text for text in (message, detail, hint) if text))
        self.message, self.hint, self.detail, self.status = message, hint, detail, status


def error_of(failure: Any) -> Error:
    advice = ADVICE.get(failure.reason, "").format(*(fact.value.decode() for fact in failure.facts))
    hint = " ".join(text for text in (failure.hint.decode(), advice) if text)
    status = {USAGE: 2, TEMPORARY: 3}.get(failure.code, 1)
    error = Error(failure.message.decode(), hint, failure.detail.decode(), status)
    error.reason = failure.reason
    return error


def call(function: Any, *arguments: Any) -> Any:
    """For a function whose last argument is a cf_error."""
    failure = Failure()
    result = function(*arguments, ctypes.byref(failure))
    if result is None or result is False or result == -1:
        raise error_of(failure)
    return result


def c_text(text: str | os.PathLike[str]) -> bytes:
    if b"\0" in (encoded := os.fsencode(text)):
        raise Error(f"{text!r} has a null character", status=2)
    return encoded


def c_texts(texts: Sequence[str | os.PathLike[str]]) -> tuple[Any, int]:
    return (c_char_p * len(texts))(*map(c_text, texts)), len(texts)


def c_input(paths: Sequence[str | os.PathLike[str]], rules: Sequence[tuple[str, str]]) -> Any:
    texts = (RuleText * len(rules))(*(RuleText(RULES[name], c_text(text)) for name, text in rules))
    return Input(*c_texts(paths), texts, len(rules))

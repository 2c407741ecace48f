"""DuckDB's SQL for each table's present rows, over a folder that `python -m changefile parquet` has written."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from changefile.folder import GAP, RETYPING
from changefile.library import Error

FILE_NAME = re.compile(r"(\w{4})-\w{16}-\w{10}-(\d+)-(\w{16})(?:-(create|replace|drop|left|entered))?\.parquet")
ORDINALS = 2**40
POSITION = f"_lsn::HUGEINT * {ORDINALS} + _ordinal"
ADVICE = "; run changecat resnapshot on it, export again, and make the views again"
EPOCH_TO = {"timestamp with time zone": "make_timestamptz", "timestamp without time zone": "make_timestamp"}
DECIMAL_AS_TEXT = r"regexp_replace(e::VARCHAR, '^(-?)\.', '\10.')"  # DuckDB may leave out the 0 before the point
STRAY_BYTE = re.compile("[\udc80-\udcff]")

# The rows since the table was last whole. A cell is a struct, and NULL only where the value was not logged.
EVENTS = """events AS ({versions}),
recent AS (SELECT * FROM events WHERE pos > (SELECT CASE
    WHEN (SELECT max(parse_filename(file)) FROM glob([{patterns}])) NOT LIKE {newest} THEN error({outdated})
    WHEN max(pos) FILTER (op = 'drop') > whole THEN error({outdated})
    WHEN whole IS NULL OR max(pos) FILTER (op = 'stale') > whole THEN error({incomplete})
    WHEN (SELECT max(('0x' || right(file, 16))::UBIGINT) FROM glob({gaps})) >= whole >> 40 THEN error({skipped})
    WHEN max(pos) FILTER (has_old_form) > emptied OR (SELECT max(('0x' || file[-27:-12])::UBIGINT::HUGEINT * {ordinals}
        + ('0x' || file[-10:])::UBIGINT) FROM glob({retypings}) WHERE {nests_types}) > emptied THEN error({retyped})
    WHEN max(pos) FILTER (op IN ('update', 'delete') AND NOT has_key) > whole THEN error({rekeyed})
    ELSE emptied END
    FROM events, (SELECT max(pos) FILTER (op IN ('create', 'replace')) AS whole,
        max(pos) FILTER (op IN ('create', 'replace', 'truncate')) AS emptied FROM events) GROUP BY whole, emptied)
    AND op IN ('row', 'insert', 'update', 'before', 'delete'))"""

# Each live row takes the last known value of each column, along the trail of the keys that it has had.
BY_KEY = """moves AS (
    SELECT n.key, n.pos, o.key AS old_key, lead(n.pos, 1, {far}) OVER (PARTITION BY n.key ORDER BY n.pos) AS next
    FROM recent n JOIN recent o ON o.pos = n.pos - 1 WHERE o.op = 'before' AND o.key <> n.key AND n.is_partial),
trail(live, key, until) AS (
    SELECT key, key, max(pos) FROM recent GROUP BY key HAVING arg_max(op, pos) NOT IN ('before', 'delete')
    UNION ALL SELECT live, old_key, pos - 1 FROM trail JOIN moves USING (key) WHERE pos <= until AND until < next),
spans AS (SELECT t.*, coalesce(m.pos, 0) AS since FROM trail t
    LEFT JOIN moves m ON m.key = t.key AND pos <= until AND until < next),
present AS (SELECT live{latest} FROM spans JOIN recent USING (key) WHERE pos BETWEEN since AND until GROUP BY live)"""

# With no key, equal rows are counted.
BY_COUNT = """signed AS (
    SELECT *, if(op IN ('before', 'delete'), -1, 1) AS sign, [{everything}] AS whole_row FROM recent),
present AS (SELECT * FROM signed QUALIFY sign = 1
    AND row_number() OVER (PARTITION BY whole_row, sign) <= sum(sign) OVER (PARTITION BY whole_row))"""

# A schema may have the name of one of DuckDB's databases, as "temp" does. Only the search path can tell them apart.
ENTER_SCHEMA = """CREATE SCHEMA IF NOT EXISTS {name};
SET VARIABLE changefile_path = current_setting('search_path');
SET search_path = '"' || replace(current_database(), '"', '""') || '".' || {text};"""
LEAVE_SCHEMA = "SET search_path = getvariable('changefile_path');"


def quoted(text: str, quote: str = "'") -> str:
    return quote + text.replace(quote, quote * 2) + quote


def float_type(field: Any) -> str | None:
    """Floats are carried as text, since DuckDB's aggregates lose the sign of a zero."""
    found = re.fullmatch(r"(list<\w+: )?(float|double)>?", str(field.type))
    return found[2] + ("[]" if found[1] else "") if found else None


def kind_of(type_name: str) -> str:
    return re.sub(r"\(.*?\)", "", type_name)


class File(NamedTuple):
    name: str  # which begins with its position
    folder: Path  # of its table
    path: Path
    epoch: str
    oid: str
    version: str
    milestone: str | None


class Version:
    """A table's description, from one of the files that have it."""

    def __init__(self, file: File) -> None:
        from pyarrow.parquet import read_schema

        self.file = file
        try:
            schema = read_schema(file.path)
            self.about: dict[str, Any] = json.loads((schema.metadata or {})[b"changefile"])
        except (ValueError, KeyError):
            hint = "Restore it, or export again into an empty folder."
            raise Error(f'"{file.path}" is damaged, or another program has written it', hint) from None
        columns = self.about["definition"]["columns"]
        self.fields = dict(zip([column["number"] for column in columns], list(schema)[len(schema) - len(columns) :]))
        self.types = dict(zip(self.fields, self.about["base_types"]))
        self.labels: dict[int, dict[str, str] | None] = {int(n): each for n, each in self.about["labels"].items()}
        self.key = [column["number"] for column in columns if column["name"] in self.about["definition"]["key"]]

    def source(self) -> str:
        pattern = pattern_in(self.file.folder, f"*/*-{self.file.oid}-{self.file.version}*.parquet")
        return f"read_parquet({pattern}, hive_partitioning = false) AS file({', '.join(self.aliases())})"

    def aliases(self) -> Iterator[str]:
        yield from "_op _table _epoch _lsn _ordinal _xid _time _role _application _client _origin".split()
        yield from ("_unchanged", "_unfit", *(f"v{number}" for number in self.fields))

    def renamed_labels(self, number: int, last: Version) -> dict[str, str]:
        then, now = self.labels.get(number) or {}, last.labels.get(number) or {}
        return {label: now[oid] for oid, label in then.items() if now.get(oid, label) != label}

    def conversion(self, number: int, last: Version) -> str | None:
        """SQL for what a value or an element `e` reads as in the last version, if that can be told."""
        then, now = kind_of(self.types[number]), kind_of(last.types[number])
        before, after = (kind_of(str(each.fields[number].type)) for each in (self, last))
        if {then, now} == EPOCH_TO.keys():  # with no rewrite, that takes a session in UTC
            return f"{EPOCH_TO[now]}(epoch_us(e))"
        if then == now and before != after and "decimal" in before:
            return DECIMAL_AS_TEXT
        if before != after or (then != now and then in ("cidr", "xml")):
            return None
        cases = " ".join(f"WHEN {quoted(a)} THEN {quoted(b)}" for a, b in self.renamed_labels(number, last).items())
        return None if STRAY_BYTE.search(cases) else f"CASE e {cases} ELSE e END" if cases else "e"

    def old_form(self, number: int, last: Version) -> str:
        """The condition that a cell would read otherwise now, in a way that `cell` does not follow."""
        if (conversion := self.conversion(number, last)) == "e":
            return "false"
        return f"c{number}.unfit " + ("NOT IN ('infinity', '-infinity')" if conversion else "IS NOT NULL")

    def cell(self, number: int, last: Version) -> str:
        field, name = self.fields[number], quoted(self.fields[number].name)
        value, unfit = f"v{number}::VARCHAR" if float_type(field) else f"v{number}", f"_unfit[{name}]"
        conversion = self.conversion(number, last)
        if not conversion:
            value, unfit = "NULL", f"coalesce({value}::VARCHAR, {unfit})"
        elif conversion != "e" and "list" in str(field.type):
            value = f"[{conversion} FOR e IN {value}]"
        elif conversion != "e":
            value = f"[{conversion} FOR e IN [{value}]][1]"
            if conversion == DECIMAL_AS_TEXT:
                value, unfit = f"coalesce({value}, {unfit})", "NULL::VARCHAR"
        return f"if(list_contains(_unchanged, {name}), NULL, {{'value': {value}, 'unfit': {unfit}}})"

    def added_cell(self, number: int, last: Version) -> str:
        cell = self.cell(number, last)
        return f"(SELECT {cell} FROM {self.source()} WHERE _op = 'alter' ORDER BY _lsn, _ordinal LIMIT 1)"


def pattern_in(folder: Path, pattern: str) -> str:
    return quoted(re.sub(r"[*?[]", r"[\g<0>]", str(folder)) + "/" + pattern)


def as_text(numbers: list[int]) -> str:
    return ", ".join(f"c{number}.value::VARCHAR, c{number}.unfit" for number in numbers) or "''"


def events_of(version: Version, versions: list[Version]) -> str:
    last = versions[-1]
    cells, old_forms = "", ["false"]
    for number in last.fields:
        holder = version if number in version.fields else next(each for each in versions if number in each.fields)
        cells += f", {(holder.cell if holder is version else holder.added_cell)(number, last)} AS c{number}"
        old_forms.append(holder.old_form(number, last))
    return f"""SELECT *, {" OR ".join(dict.fromkeys(old_forms))} AS has_old_form
        FROM (SELECT _op AS op, {POSITION} AS pos, {version.key == last.key} AS has_key,
        _unchanged IS NOT NULL AS is_partial{cells} FROM {version.source()})"""


def final_column(number: int, version: Version) -> str:
    """Unlike the files, DuckDB has infinite dates, uuids and times of day."""
    field, value = version.fields[number], f"c{number}.value"
    if str(field.type).startswith(("date", "timestamp")):
        value = f"coalesce({value}, cast_to_type(if(c{number}.unfit LIKE '%infinity', c{number}.unfit, NULL), {value}))"
    elif kind := float_type(field):
        value = f"{value}::{kind}"
    elif found := re.fullmatch(r"(uuid|time)(?:(?:\(\d\))? without time zone)?(\[])?", version.types[number]):
        value = f"{value}::{found[1]}{found[2] or ''}"
    return f"{value} AS {quoted(field.name, chr(34))}, "


def view_of(files: list[File], names: dict[str, str]) -> str:
    versions = [Version(file) for file in sorted({file.version: file for file in files}.values())]
    last, newest = versions[-1], files[-1]
    schema, table = (quoted(last.about[part].encode(errors="replace").decode(), '"') for part in ("schema", "table"))
    if names.setdefault(f"{schema}.{table}".lower(), schema + table) != schema + table:
        table = f'{table[:-1]}_{newest.oid}"'  # DuckDB ignores the case of names
    union = "\n    UNION ALL ".join(events_of(version, versions) for version in versions)
    patterns = pattern_in(newest.folder, "*/*.parquet"), pattern_in(
        newest.folder.parent, f"*/*/*-{newest.oid}-*.parquet"
    )
    events = EVENTS.format(
        versions=f"SELECT *, [{as_text(last.key)}] AS key FROM ({union})",
        patterns=", ".join(patterns),
        newest=quoted(f"%-{newest.version}%"),
        gaps=pattern_in(newest.folder.parent, f"{GAP}{newest.epoch}-*"),
        retypings=pattern_in(newest.folder.parent, f"{RETYPING}{newest.epoch}-*"),
        ordinals=ORDINALS,
        nests_types=None in last.labels.values(),
        retyped=quoted(f"a type has changed, and older rows of table {schema}.{table} may have its old form{ADVICE}"),
        outdated=quoted(f"table {schema}.{table} has changed; make the views again, or drop this one if that is gone"),
        skipped=quoted(f"the files have a gap, in which table {schema}.{table} may have changed or gone{ADVICE}"),
        incomplete=quoted(f"the files lack some rows of table {schema}.{table}{ADVICE}"),
        rekeyed=quoted(f"table {schema}.{table} has another key than its changes had{ADVICE}"),
    )
    latest = "".join(f", arg_max(c{number}, pos) AS c{number}" for number in last.fields)
    present = (
        BY_KEY.format(latest=latest, far=2**110)
        if last.key
        else BY_COUNT.format(everything=as_text(list(last.fields)))
    )
    unfit = ", ".join(f"({quoted(field.name)}, c{number}.unfit)" for number, field in last.fields.items())
    return f"""{ENTER_SCHEMA.format(name=schema, text=quoted(schema))}
CREATE OR REPLACE VIEW {table} AS WITH RECURSIVE {events},
{present}
SELECT {"".join(final_column(number, last) for number in last.fields)}
    map_from_entries([e FOR e IN [{unfit or "('', NULL)"}] IF e[2] IS NOT NULL]) AS _unfit FROM present;
{LEAVE_SCHEMA}
"""


def views(folder: str | os.PathLike[str]) -> str:
    """A view for each table that there is at the end of the files. After DDL it fails, until it is made again."""
    found = (
        File(path.name, path.parent.parent, path, *name.groups())
        for path in Path(folder).absolute().glob("*/*/*.parquet")
        if (name := FILE_NAME.fullmatch(path.name))
    )
    if not (files := sorted(found)):
        raise Error(f'"{folder}" has no files from python -m changefile parquet')
    by_table: dict[str, list[File]] = defaultdict(list)
    for file in files:
        if file.epoch == files[-1].epoch:
            if file.milestone:
                by_table.pop(file.oid, None)
            by_table[file.oid].append(file)
    names: dict[str, str] = {}
    return "".join(view_of(each, names) for each in by_table.values() if each[-1].milestone not in ("drop", "left"))

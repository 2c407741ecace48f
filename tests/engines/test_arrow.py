"""A table's changes and rows, as pyarrow, Polars and DuckDB take them."""

import os
import random
import sys
from datetime import date, datetime, time, timezone
from decimal import Decimal
from uuid import UUID

import pytest

import changefile

pa, duckdb, polars = map(pytest.importorskip, ("pyarrow", "duckdb", "polars"))

INTERVAL = pa.struct([("months", pa.int32()), ("days", pa.int32()), ("microseconds", pa.int64())])
TYPES = [
    ("bool", "t", pa.bool_(), True),
    ("int2", "-2", pa.int16(), -2),
    ("oid", "4294967295", pa.int64(), 2**32 - 1),
    ("float4", "-0.5", pa.float32(), -0.5),
    ("float8", "-Infinity", pa.float64(), float("-inf")),
    ("numeric(12, 2)", "-1.5", pa.decimal128(12, 2), Decimal("-1.50")),
    ("numeric(38, 1)", "-" + "9" * 37, pa.decimal128(38, 1), Decimal("-" + "9" * 37)),
    ("numeric", "1.50", pa.string(), "1.50"),
    ("money", "-1234.5", pa.decimal128(19, 2), Decimal("-1234.50")),
    ("varchar", "é", pa.string(), "é"),
    ("bytea", "\\x00ff", pa.binary(), b"\0\xff"),
    ("uuid", "0" * 31 + "7", pa.uuid(), UUID(int=7)),
    ("date", "1969-12-31", pa.date32(), date(1969, 12, 31)),
    ("time", "23:59:59.999999", pa.time64("us"), time.max),
    ("timestamp", "0001-01-01", pa.timestamp("us"), datetime.min),
    ("timestamptz", "2027-01-02 03:00+01", pa.timestamp("us", "UTC"), datetime(2027, 1, 2, 2, tzinfo=timezone.utc)),
    ("interval", "1 mon -2 days 3 us", INTERVAL, {"months": 1, "days": -2, "microseconds": 3}),
    ("jsonb", "[1.10]", pa.json_(), "[1.10]"),
    ("inet", "::1", pa.string(), "::1"),
    ("text[]", '{é,NULL,"a b"}', pa.list_(pa.string()), ["é", None, "a b"]),
    ("numeric(3, 1)[]", "{1,2}", pa.list_(pa.decimal128(3, 1)), [1, 2]),
    ("bool[]", "{}", pa.list_(pa.bool_()), []),
]
UNFIT = [
    ("numeric(5, 2)", "NaN"),
    ("date", "infinity"),
    ("timestamptz", "-infinity"),
    ("timestamp", "294276-12-31 23:59:59"),
    ("time", "24:00:00"),
    ("int[]", "{{1}}"),
    ("int[]", "[0:0]={1}"),
    ("date[]", "{2000-01-01,infinity}"),
]


def table_of(stream):
    table = pa.table(stream)
    table.validate(full=True)
    return table


def create(db, values):
    db.source("CREATE TABLE t AS SELECT " + ", ".join(f"'{v[1]}'::{v[0]} AS c{i}" for i, v in enumerate(values)))


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_types(pairs, encoding):
    db = pairs(encoding)
    create(db, TYPES)
    db.source("INSERT INTO t DEFAULT VALUES")
    rows = changefile.rows(db.capture(), "t")
    table = table_of(rows)
    assert table.schema.types == [each[2] for each in TYPES]
    assert sorted((list(row.values()) for row in table.to_pylist()), key=any) == [
        [None] * len(TYPES),
        [each[3] for each in TYPES],
    ]
    assert duckdb.sql("SELECT sum(c5), max(c11), count(*) FROM rows").fetchall() == [(TYPES[5][3], UUID(int=7), 2)]
    assert polars.DataFrame(rows)["c5"].sum() == TYPES[5][3]


def test_a_value_that_its_type_cannot_hold(db):
    create(db, UNFIT)
    texts = {f"c{i}": text for i, (_, text) in enumerate(UNFIT)}
    db.capture()
    for name in texts:
        rows = changefile.rows(db.spool, "t", text_columns=set(texts) - {name})
        with pytest.raises(pa.ArrowInvalid, match=f"column {name} of table public.t has the value"):
            pa.table(rows)
    for engine in (polars.DataFrame, lambda stream: duckdb.sql("FROM stream").fetchall()):
        with pytest.raises(Exception, match="cannot hold"):
            engine(rows)
    assert table_of(changefile.rows(db.spool, "t", text_columns=texts)).to_pylist() == [texts]
    kept = table_of(changefile.rows(db.spool, "t", keep_unfit=True)).to_pylist()
    assert kept == [{"_unfit": list(texts.items())} | dict.fromkeys(texts)]


def test_an_array_that_does_not_fit_leaves_nothing_in_its_neighbours(db, seed):
    r = random.Random(seed)
    db.capture()
    kinds = {
        "date": ("2000-01-01", date(2000, 1, 1), "infinity"),
        "numeric(3, 1)": ("1.5", Decimal("1.5"), "NaN"),
    }
    for number, (kind, (text, value, unfit)) in enumerate(kinds.items()):
        for has_nulls in (False, True):
            table = f"t{number}_{has_nulls}".lower()
            good = [r.choices([text, "NULL"], [3, has_nulls], k=r.randrange(12)) for _ in range(40)]
            bad = [[*r.choices([text, "NULL"], k=r.randrange(12)), unfit] for _ in good]
            rows = ", ".join(f"('{{{','.join(each)}}}')" for pair in zip(bad, good) for each in pair)
            db.source(f"CREATE TABLE {table} (v {kind}[]); INSERT INTO {table} VALUES {rows}")
            found = table_of(changefile.read(db.capture(), table, op="insert", keep_unfit=True))["v"].to_pylist()
            assert found[::2] == [None] * len(bad)
            assert found[1::2] == [[value if each == text else None for each in array] for array in good]


def test_an_array_of_text_that_is_no_utf8(pairs):
    db = pairs("SQL_ASCII")
    db.source(r"CREATE TABLE t (v text[]); INSERT INTO t VALUES (E'{a,\xff}'), ('{b}'), (E'{c,NULL,\xff}'), ('{d,e}')")
    found = table_of(changefile.read(db.capture(), keep_unfit=True))
    assert found["v"].to_pylist()[1:] == [None, ["b"], None, ["d", "e"]]


def test_arrays_take_bounded_memory(db):
    db.source("CREATE TABLE many AS SELECT array_fill(0, '{1000}')::numeric(5)[] FROM generate_series(1, 3000)")
    db.source("CREATE TABLE long AS SELECT array_fill(0, '{10000000}')")
    batches = pa.RecordBatchReader.from_stream(changefile.read(db.capture(), "many"))
    assert max(batch.nbytes for batch in batches) < 20e6
    code = f"""import changefile, pyarrow; pyarrow.table(changefile.read("{db.spool}", "long"))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    assert int(db.pg.run(sys.executable, "-c", code)) < (256 + 3 * 40) * 1024


def test_changes_across_migrations(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, big text, _op int, gone int)")
    db.source("ALTER TABLE t ALTER big SET STORAGE EXTERNAL; INSERT INTO t VALUES (1, repeat('x', 9000), 5, 6)")
    db.capture("--no-snapshot")
    xid = db.commit("UPDATE t SET id = 2")
    db.source("UPDATE t SET big = NULL; ALTER TABLE t DROP gone; ALTER TABLE t RENAME big TO gone")
    db.source("ALTER TABLE t ALTER id TYPE int8, ADD late date; DELETE FROM t; TRUNCATE t")
    table = table_of(changefile.read(db.capture(), table="t"))
    assert table.schema.field("id").type == pa.int64() and table["_xid"][0].as_py() == xid
    assert table.column_names[-5:] == ["id", "gone", "_op_", "gone_", "late"]
    assert [
        tuple(row.values()) for row in table.select(["_op", "_ordinal", "id", "gone_", "_unchanged"]).to_pylist()
    ] == [
        ("before", 1, 1, None, ["gone", "_op_", "gone_"]),
        ("update", 2, 2, 6, ["gone"]),
        ("update", 1, 2, 6, None),
        ("replace", 1, None, None, None),
        ("row", 2, 2, None, None),
        ("delete", 3, 2, None, ["gone", "_op_", "late"]),
        ("truncate", 4, None, None, None),
    ]


def values_of(changes):
    """The columns of the table itself, in the rows that have values."""
    rows = [row for row in table_of(changes).to_pylist() if row["id"] is not None]
    return [{name: value for name, value in row.items() if name[0] != "_"} for row in rows]


@pytest.mark.parametrize("known", [(), (1,), (1, 2)])
@pytest.mark.parametrize("is_one_transaction", [False, True])
def test_partitions_agree_on_a_column_that_takes_the_name_of_another(db, known, is_one_transaction):
    partition = "CREATE TABLE p{0} PARTITION OF t FOR VALUES IN ({0});".format
    db.source(f"CREATE TABLE t (id int, a int, b int) PARTITION BY LIST (id); {partition(1)} {partition(2)}")
    db.capture("--no-snapshot")
    for number in known:
        db.source(f"INSERT INTO t VALUES ({number}, 1, 2)")
    steps = ["ALTER TABLE t RENAME b TO c;", "ALTER TABLE t ADD new int8;", "ALTER TABLE t DROP a;"]
    steps += ["ALTER TABLE t RENAME new TO a;", partition(3)]
    for step in ["".join(steps)] if is_one_transaction else steps:
        db.source(step)
    db.source("INSERT INTO t (id, a, c) SELECT i, 3, 4 FROM generate_series(1, 3) i")
    rows = [{k: v for k, v in row.items() if v} for row in values_of(changefile.read(db.capture(), "t"))]
    assert rows == [dict(id=i, a_=1, c=2) for i in known] + [dict(id=i, a=3, c=4) for i in (1, 2, 3)]


def test_a_column_that_is_dropped_and_added_is_a_new_one(db):
    db.source("CREATE TABLE t AS SELECT 1 AS id, 2 AS v")
    db.capture()
    db.source("ALTER TABLE t DROP v")
    db.source("ALTER TABLE t ADD v bool; INSERT INTO t VALUES (2, true)")
    assert values_of(changefile.read(db.capture(), "t")) == [dict(id=1, v_=2, v=None), dict(id=2, v_=None, v=True)]


def test_a_table_that_leaves_the_selection(db):
    db.source("CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE p PARTITION OF t DEFAULT")
    db.source("INSERT INTO t VALUES (1); CREATE TABLE a AS SELECT 2 AS id; CREATE TABLE b (id int)")
    db.capture()
    db.source("INSERT INTO t VALUES (6)")
    db.source("ALTER TABLE t DETACH PARTITION p; ALTER TABLE a RENAME TO old; ALTER TABLE b RENAME TO a")
    db.source("INSERT INTO a VALUES (3); INSERT INTO old VALUES (4); INSERT INTO p VALUES (5)")
    assert table_of(changefile.read(db.capture(), "t"))["_op"].to_pylist() == ["replace", "row", "insert", "stale"]
    assert values_of(changefile.read(db.spool, "a")) == [{"id": 2}, {"id": 3}]


def test_a_stretch_with_no_change_of_the_table_is_an_empty_stream(db):
    db.source("CREATE TABLE t AS SELECT 1 AS id; CREATE TABLE other (id int)")
    db.capture()
    start = db.lsn()
    xid = db.commit("INSERT INTO other VALUES (1)")
    db.capture()
    for selection in (dict(start=start), dict(xid=xid)):
        table = table_of(changefile.read(db.spool, "t", **selection))
        assert len(table) == 0 and table.column_names[-1] == "id"
        with pytest.raises(changefile.Error, match='no table in the input matches "typo"'):
            pa.table(changefile.read(db.spool, "typo", **selection))


def test_who(own_pair):
    db = own_pair(shared_preload_libraries="pgrepack_fmt")
    db.source("CREATE TABLE t (id int)")
    db.capture("--no-snapshot")
    db.source("SET application_name = till; INSERT INTO t VALUES (1)")
    changes = changefile.read(db.capture())
    assert table_of(changes).select(["_role", "_application"]).to_pylist() == [
        {"_role": "postgres", "_application": "till"}
    ]
    assert [(c.transaction.role, c.transaction.application) for c in changes] == [("postgres", "till")]


def test_rows_as_of_a_time_with_partitions_and_renames(db):
    db.source("CREATE TABLE old (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); CREATE TABLE other (id int)")
    db.source("CREATE TABLE low PARTITION OF old FOR VALUES FROM (0) TO (9); INSERT INTO old VALUES (1, 1), (2, 2)")
    db.capture()
    db.source("CREATE TABLE high (v int, id int NOT NULL); ALTER TABLE old ATTACH PARTITION high DEFAULT")
    db.source("ALTER TABLE old RENAME TO t; UPDATE t SET id = 10 WHERE id = 1")
    then = datetime.now()
    db.source("DELETE FROM t WHERE id = 2")
    db.capture()
    assert table_of(changefile.rows(db.spool, "t", end=then)).sort_by("id").to_pydict() == {"id": [2, 10], "v": [2, 1]}
    assert table_of(changefile.rows(db.spool, "t")).to_pydict() == {"id": [10], "v": [1]}
    assert set(table_of(changefile.read(db.spool, "t"))["_table"].to_pylist()) == {"public.low", "public.high"}
    with pytest.raises(changefile.Error, match="takes both"):
        pa.table(changefile.read(db.spool))
    with pytest.raises(changefile.Error, match="no such table"):
        pa.table(changefile.rows(db.spool, "old"))


def test_rows_need_a_snapshot(db):
    db.source("CREATE TABLE t AS SELECT 1 AS id")
    db.capture("--no-snapshot")
    db.source("INSERT INTO t VALUES (2)")
    with pytest.raises(pa.ArrowInvalid, match="does not have all rows of table public.t"):
        pa.table(changefile.rows(db.capture(), "t"))


def test_rows_of_a_partitioned_table_need_a_snapshot_of_all_of_it(db):
    def ids(table):
        return sorted(table_of(changefile.rows(db.capture(), table))["id"].to_pylist())

    parent = "CREATE TABLE {} (id int PRIMARY KEY) PARTITION BY LIST (id)".format
    partition = "CREATE TABLE {0}{1} PARTITION OF {0} FOR VALUES IN ({1}); INSERT INTO {0} VALUES ({1})".format
    db.source(f"{parent('t')}; {partition('t', 1)}")
    db.capture("--no-snapshot")
    db.source(f"{partition('t', 2)}; {parent('new')}; {partition('new', 3)}")
    assert (ids("t2"), ids("new")) == ([2], [3])
    for name in ("t2", "t"):
        with pytest.raises(pa.ArrowInvalid, match="with all its partitions"):
            ids("t")
        db.changecat("resnapshot", "-dsource", "--table", name, db.spool)
    assert ids("t") == [1, 2]


@pytest.mark.parametrize("plugin", ["pgrepack_fmt", "pgoutput"])
def test_rows_of_partitioned_tables_after_a_prune(db, plugin):
    family = """CREATE TABLE {0} (id int PRIMARY KEY) PARTITION BY LIST (id);
                CREATE TABLE {0}_sub PARTITION OF {0} DEFAULT PARTITION BY LIST (id);
                CREATE TABLE {0}_leaf PARTITION OF {0}_sub DEFAULT; INSERT INTO {0} VALUES (1)""".format
    db.source(family("early"))
    db.capture("--plugin", plugin)
    db.source(family("late"))
    db.capture()
    for _ in range(2):
        for name in ("early", "late", "late_sub", "late_leaf"):
            assert table_of(changefile.rows(db.spool, name)).to_pylist() == [{"id": 1}]
        db.changecat("prune", "--before=now", db.spool)


def test_a_stream_has_bounded_batches_and_takes_nothing_newer(db):
    db.source("CREATE TABLE t AS SELECT repeat('x', 1000000) AS v FROM generate_series(1, 40)")
    changes = changefile.read(db.capture())
    reader = pa.RecordBatchReader.from_stream(changes)
    db.source("ALTER TABLE t ADD late int; INSERT INTO t VALUES ('x', 1)")
    db.capture()
    assert [len(batch) for batch in reader] == [18, 17, 6]
    open_files = len(os.listdir("/proc/self/fd"))
    for _ in range(20):
        changes.__arrow_c_stream__()
    assert len(os.listdir("/proc/self/fd")) <= open_files + 3

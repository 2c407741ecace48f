"""--where and the conversion of text, each held against the server's own answer."""

import subprocess

import pytest

from tests.harness.cluster import wait_for

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

# Each spelling is stored, and must then find just the rows that the server takes for equal to it.
SPELLINGS = {
    "smallint": "5|+5|005| 5 |-5|0|-0|-32768",
    "bigint": "1000|9223372036854775807|-9223372036854775808",
    "oid": "7|007|4294967295",
    "numeric": ".5|5e-1|00.50|0.5000000000000000000000|-.5|5.|5|50|5E+1|0|-0.0|0e5|1e-30|1e30|nan|NaN|inf|-Infinity",
    "real": "0.1|.1|1e-1|0.100000001|16777217|16777216|0|-0|nan|inf|-INFINITY|1e-45",
    "float8": "0.1|0.10000000000000001|0.100000001|1e308|5e-324|+1.5|NaN|-inf",
    "boolean": "t|TRUE|yes|on|1|tr|f|No|off|0",
    "date": "2027-1-2|2027-01-02|20270102|2027/01/02|2027-01-02 14:05|2027-01-03|0044-03-15 BC|0044-3-15 bc|0044-03-15"
    "|12027-01-02|infinity|-Infinity",
    "time": "14:05|14:05:00|2:05 PM|14:05:00.25|14:05:00.2500004|9:5:3|09:05:03|00:00|12:00 am|24:00|24:00:00",
    "timestamp": "2027-01-02 14:05|2027-1-2T14:05:00|20270102T140500|2027-01-02 14:05+09|2027-01-03|2027-01-02 24:00"
    "|2027-03-28 02:30|0044-03-15 12:00:00 BC|1999-12-31 23:59:59.5|INFINITY|-infinity",
    "timestamptz": "2027-01-02 14:05|2027-01-02 13:05Z|2027-01-02T18:35+05:30|2027-01-02 14:05 CET|2027-01-02 14:05+00"
    "|2027-07-01|1999-12-31 23:59:59.5|0044-03-15 12:00:00+00 BC|infinity",
    "interval": "90min|01:30:00|1:30|1.5 hours|1h 30m|5400|PT1H30M|1 day 2 hours|26:00|1 2:00:00|P1DT2H"
    "|1 mon|30 days|P1M|1.5 months|45 days|1 year|360 days|-1 day +2 hours|22 hours ago|-22:00|@ 1 week|7d"
    "|0|1 ms|0.001 s|-1 years -1 mons",
    "uuid": f"{UUID}|{UUID.upper()}|{{{UUID}}}|{UUID.replace('-', '')}|{UUID[:-1]}2",
    "bytea": r"\xdeadbeef|\xDEADbeef|\xde ad be ef|\x|\x616263|abc",
    "char(4)": "ab|ab  |AB| ab",
    "text": "ab|ab |AB|5|5.0",
    "name": "ab|AB",
    "mood": "sad|Sad|so so",
    "citext": "hello|HeLLo|other",
    "price": "1.5|1.50|2",
}


def found(db, *conditions, **env):
    options = [word for condition in conditions for word in ("--where", condition)]
    text = db.changecat("dump", *options, db.spool, **env)
    return [int(word[3:]) for word in text.split() if word.startswith("id=")]


def test_where_finds_what_the_server_finds(db):
    db.source("CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'Sad', 'so so'); CREATE DOMAIN price numeric")
    zone = "CET-1CEST,M3.5.0,M10.5.0/3"
    cases = [(f"c{place}", kind, texts.split("|")) for place, (kind, texts) in enumerate(SPELLINGS.items())]
    cursor = db.pg.connect("source").cursor()
    cursor.execute(f"SET timezone = '{zone}'")
    for name, kind, texts in cases:
        cursor.execute(f"CREATE TABLE {name} (id int, {name} {kind})")
        cursor.executemany(f"INSERT INTO {name} VALUES (%s, %s)", list(enumerate([*texts, None])))
    db.capture()
    for name, kind, texts in cases:
        for text in texts:
            cursor.execute(f"SELECT id FROM {name} WHERE {name} = %s ORDER BY id", [text])
            assert found(db, f"{name}={text}", TZ=zone) == [number for (number,) in cursor], (kind, text)
        assert found(db, f"{name}=NULL") == [len(texts)]


@pytest.fixture
def kinds(db):
    db.source(
        """CREATE TYPE mood AS ENUM ('sad', 'glad');
           CREATE TABLE t (id int PRIMARY KEY, n int, d date, at time, span interval, j jsonb, m mood, b bytea, f real);
           CREATE TABLE other (n text); ALTER TABLE t REPLICA IDENTITY FULL"""
    )
    db.target(
        "CREATE TABLE t (id int PRIMARY KEY, n int, d date, at time, span interval, j jsonb, m text, b bytea, f real)"
    )
    db.capture("--no-snapshot")
    db.source("""INSERT INTO t VALUES (1, 1000, 'today', '14:00', '1:30', '{"a":1}', 'sad', '\\xdead', 0)""")
    db.capture()
    return db


def test_where_takes_more_than_the_server_does(kinds):
    [(day,)] = kinds.source("SELECT d::text FROM t")
    for condition in ("n=1e3", "n=1000.0", "n=1_000", "at=2pm", "span=1h30m", "span=an hour and 30 mins", r"b=\XDEAD"):
        assert found(kinds, condition) == [1], condition
    assert found(kinds, "d=today") + found(kinds, "d=yesterday") == [1]
    assert found(kinds, f"d={day}", 'j={"a": 1}') == [1]
    for condition in ("n=7", "d=tomorrow", "m=glad", r"b=\x00", "j=null"):
        assert found(kinds, condition) == [], condition


@pytest.mark.parametrize("command", ["dump", "info", "verify", "filter", "compact", "apply", "undo", "recover"])
def test_every_reader_refuses_what_it_cannot_compare(kinds, command):
    writes = command in ("filter", "compact", "undo", "recover")
    options = ["-dtarget"] if command == "apply" else ["-o", kinds.stream] if writes else []
    for condition, status, words in (
        ("d=Jan 2", 2, 'column "d" of table public.t, of type date\nchangecat: hint: Write it as "2027-01-02"'),
        ("n=abc", 2, 'cannot read "abc" as a value for column "n" of table public.t, of type integer'),
        (
            'j={"a":1}',
            1,
            'jsonb, which is compared as it prints\nchangecat: detail: One of its values prints as: {"a": 1}',
        ),
    ):
        assert words in kinds.refused(command, *options, "--where", condition, kinds.spool, status=status)
        assert not kinds.stream.exists()
    kinds.changecat(command, *options, "--where", 'j={"a": 1}', kinds.spool)


def test_values_that_no_column_holds(kinds):
    for condition in (
        "n=1.5",
        "n=3000000000",
        "n=",
        "f=1e39",
        "f=1,5",
        "d=2027-02-30",
        "d=01/02/2027",
        "d=14:05",
        "d=2027-01-02 junk",
        "at=25:00",
        "span=soon",
        "span=1-2",
        r"b=\xd",
    ):
        assert "cannot read" in kinds.refused("dump", "--where", condition, kinds.spool, status=2), condition
    assert '"sad", "glad"' in kinds.refused("dump", "--where=m=SAD", kinds.spool, status=2)
    assert "xdead" in kinds.refused("dump", "--where=b=dead", kinds.spool)
    kinds.source("INSERT INTO other VALUES ('abc')")
    assert [change["table"] for change in kinds.changes("--where=n=abc", kinds.capture())] == ["other"]
    assert kinds.changes("--where=n=xyz", kinds.spool) == []


def test_a_follower_waits_for_a_match_but_not_with_an_unreadable_date(kinds):
    assert "cannot read" in kinds.refused("dump", "--follow", "--where=d=soon", kinds.spool, status=2)
    assert "as it prints" in kinds.refused(
        "dump", "--follow", "--end", kinds.lines("info", kinds.spool)[0]["end_lsn"], "--where=j=7", kinds.spool
    )
    tail = kinds.pg.spawn("changecat", "--follow", "--limit=1", "--where=j=7", kinds.spool, stdout=subprocess.PIPE)
    kinds.source("INSERT INTO t (id, j) VALUES (2, '7')")
    kinds.capture()
    wait_for(lambda: tail.poll() is not None)
    assert tail.returncode == 0 and b"id=2" in tail.stdout.read()


ENCODINGS = [
    *"EUC_JP EUC_CN EUC_KR EUC_TW EUC_JIS_2004 KOI8R KOI8U WIN866 WIN874".split(),
    *(f"LATIN{number}" for number in range(1, 11)),
    *(f"WIN{number}" for number in range(1250, 1259)),
    *(f"ISO_8859_{number}" for number in range(5, 9)),
]

# All that the server can convert: each character, and in a single-byte encoding each before and after each other.
ALL_CHARACTERS = """
    CREATE FUNCTION converts(bytes bytea) RETURNS boolean LANGUAGE plpgsql AS
    $$ BEGIN RETURN convert(bytes, getdatabaseencoding(), 'UTF8') IS NOT NULL;
       EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN RETURN false; END $$;
    CREATE TABLE t (id serial, v text);
    WITH byte AS (SELECT n, set_byte('x', 0, n) AS b FROM generate_series(1, 255) n),
    high AS (SELECT b FROM byte WHERE n BETWEEN 161 AND 254 AND getdatabaseencoding() ~ '^EUC'),
    prefix AS (SELECT ''::bytea AS b UNION SELECT '\\x8f' WHERE getdatabaseencoding() ~ '^EUC_J'
               UNION SELECT '\\x8e' || b FROM byte WHERE n BETWEEN 161 AND 167 AND getdatabaseencoding() = 'EUC_TW'),
    candidate AS (SELECT b FROM byte UNION ALL SELECT '\\x8e' || b FROM high
                  UNION ALL SELECT prefix.b || x.b || y.b FROM prefix, high x, high y),
    known AS MATERIALIZED (SELECT convert_from(b, getdatabaseencoding()) AS c FROM candidate WHERE converts(b))
    INSERT INTO t (v)
    SELECT string_agg(c, '') FROM known UNION ALL SELECT string_agg(c, '' ORDER BY md5(c)) FROM known
    UNION ALL SELECT string_agg(x.c || y.c, '') FROM known x, known y
    WHERE getdatabaseencoding() !~ '^EUC' GROUP BY x.c"""


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_text_is_converted_as_the_server_converts_it(pairs, encoding):
    db = pairs(encoding)
    db.source(ALL_CHARACTERS)
    ours = [change["new"]["v"] for change in db.changes(db.capture()) if change["op"] == "row"]
    theirs = [text for (text,) in db.source("SELECT v FROM t ORDER BY id")]
    assert len(theirs[0]) > (7000 if encoding.startswith("EUC") else 200)
    differences = [(a, b) for our, their in zip(ours, theirs, strict=True) for a, b in zip(our, their) if a != b]
    assert not differences[:3] and ours == theirs

"""--start and --end in history that was pruned, compacted or lost."""

import re
import shutil
import signal
import subprocess

import psycopg2
import pytest

from tests.harness.cluster import wait_for

READERS = ["dump", "info", "verify", "filter", "compact", "apply", "undo", "recover"]


def grow(db, number):
    """Adds a row in a batch of its own. Gives an LSN and a time that lie between it and the next."""
    db.source(f"INSERT INTO t VALUES ({number})")
    db.capture()
    return db.lines("info", db.spool)[0]["end_lsn"], db.now()


def history(db, *options):
    db.both("CREATE TABLE t (id int PRIMARY KEY)")
    before = db.lsn(), db.now()
    db.capture(*options)
    return [before] + [grow(db, number) for number in range(1, 5)]


def prune(db, mark, *options):
    db.changecat("prune", "--before", mark[0], *options, db.spool)


def command(db, reader, *options):
    writes = reader in ("filter", "compact", "undo", "recover")
    own = ["-dtarget"] if reader == "apply" else ["--force", "-o", db.stream] if writes else []
    return reader, *own, *options


def ids(db, *options):
    return [change["new"]["id"] for change in db.changes(*options) if "new" in change]


def hinted(said, option):
    return re.findall(rf"{option} (\w+/\w+)", said[said.index("hint:") :])


def assert_all_refuse(db, option, bounds, left, readers=READERS):
    """Gives the last error. The table that is left out makes readers go by the footers."""
    for bound in bounds:
        for reader in readers:
            for more in ([], ["--table=none"]):
                said = db.refused(*command(db, reader, option, bound, *more, db.spool))
                assert "pruned" in said and re.search(rf"{left} \(\d{{4}}-\d\d-\d\d ", said), said
    assert not db.stream.exists() and not db.target("SELECT FROM t")
    return said


@pytest.mark.parametrize("then", ["nothing", "a fold"])
def test_bounds_in_discarded_history(db, then):
    marks = history(db)
    prune(db, marks[2], "--discard")
    if then == "a fold":
        prune(db, marks[3])
    said = assert_all_refuse(db, "--start", ["0/0", *marks[1]], "" if then == "a fold" else marks[2][0])
    assert ids(db, "--start", hinted(said, "--start")[-1], db.spool) == [3, 4] == ids(db, db.spool)
    assert ids(db, "--start", marks[3][1], db.spool) == [4]
    said = db.refused("dump", "--end", marks[1][0], db.spool)
    assert "pruned" in said and ids(db, "--end", *hinted(said, "--end"), db.spool) == [3]
    if then == "nothing":
        assert_all_refuse(db, "--end", [*marks[1], marks[2][0]], marks[2][0], set(READERS) - {"apply"})
        assert "no position" in db.refused_apply("--end", marks[1][0], db.spool)
        assert ids(db, "--start", marks[2][1], db.spool) == [3, 4]
        for reader in READERS:
            db.changecat(*command(db, reader, "--start", marks[2][0], db.spool))


def test_a_spool_with_nothing_left(db):
    marks = history(db)
    prune(db, marks[4], "--discard")
    assert_all_refuse(db, "--start", marks[3], marks[4][0])
    assert "pruned" in db.refused("dump", "--follow", "--start", marks[3][1], db.spool)
    assert ids(db, "--start", marks[4][0], db.spool) == [] == ids(db, "--start=now", db.spool)


@pytest.mark.parametrize("options", [[], ["--no-snapshot"]])
def test_bounds_in_folded_history(db, options):
    marks = history(db, *options)
    for early in marks[0]:
        assert ids(db, "--start", early, db.spool) == [1, 2, 3, 4]
    prune(db, marks[3])
    said = assert_all_refuse(db, "--end", marks[2], marks[3][0])
    assert ids(db, "--end", *hinted(said, "--end"), db.spool) == [1, 2, 3] == ids(db, "--end", marks[3][1], db.spool)
    after, whole = hinted(assert_all_refuse(db, "--start", marks[2], marks[3][0]), "--start")
    assert ids(db, "--start", after, db.spool) == [4] == ids(db, "--start", marks[3][1], db.spool)
    assert ids(db, "--start", whole, db.spool) == [1, 2, 3, 4] == ids(db, "--start=0/0", db.spool)


def test_an_end_before_the_snapshot(db):
    marks = history(db)
    for early in (*marks[0], "0/0"):
        said = db.refused("compact", "--end", early, "-o", db.stream, db.spool)
        assert "before the snapshot" in said and "pruned" not in said
    assert [change["op"] for change in db.changes("--end", *hinted(said, "--end"), db.spool)] == ["replace"]


def test_bounds_in_a_compacted_file(db):
    marks = history(db)
    db.changecat("compact", "--start", marks[1][0], "-o", db.stream, db.spool)
    for option in ("--start", "--end"):
        for bound in marks[2]:
            said = db.refused("info", option, bound, db.stream)
            assert "compacted" in said and ids(db, option, hinted(said, option)[-1], db.stream) == [2, 3, 4]
    assert ids(db, "--end", marks[1][0], db.stream) == []
    assert ids(db, "--start", marks[1][0], db.stream) == [2, 3, 4]


def test_bounds_in_a_marked_gap(db):
    marks = history(db, "--no-snapshot")
    for file in db.batches()[1:3]:
        file.unlink()
    db.changecat("recover", "-o", db.stream, db.spool)
    assert db.changes("--end", marks[2][0], db.stream)[-1]["op"] == "gap"
    said = db.refused("dump", "--start", marks[2][1], db.stream)
    assert "lost" in said and ids(db, "--start", *hinted(said, "--start"), db.stream) == [4]


@pytest.mark.parametrize("kind", [0, 1], ids=["lsn", "time"])
@pytest.mark.parametrize("options", [[], ["--discard"]])
def test_apply_goes_on_with_its_old_start(db, kind, options):
    marks = history(db)
    db.apply("--start", marks[1][kind], db.spool)
    prune(db, marks[4], *options)
    grow(db, 5)
    db.apply("--start", marks[1][kind], db.spool)
    assert db.target("SELECT id FROM t ORDER BY id") == [(2,), (3,), (4,), (5,)]


@pytest.mark.parametrize("options", [[], ["--discard"], None], ids=["folded", "discarded", "left out"])
def test_an_old_start_does_not_let_apply_pass_a_gap(db, options):
    marks = history(db, "--no-snapshot")
    db.apply("--end", marks[1][0], db.spool)
    if options is not None:
        prune(db, marks[3], *options)
    source = db.batches()[-1] if options is None else db.spool
    for start in ([], *(["--start", bound] for bound in (*marks[0], *marks[2]))):
        said = db.refused_apply(*start, source)
        assert ("there is a gap" if options is None else "pruned") in said
    db.apply("--start", hinted(said, "--start")[0], source)
    assert db.target("SELECT id FROM t ORDER BY id") == [(1,), (4,)]


@pytest.mark.parametrize("options", [[], ["--discard"]])
@pytest.mark.parametrize("snapshot", [[], ["--no-snapshot"]])
@pytest.mark.parametrize("batches", [1, 2])
def test_a_follower_that_falls_behind_fails(db, snapshot, options, batches):
    marks = history(db, *snapshot)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    tail = db.pg.spawn("changecat", "--follow", "--start", marks[3][0], db.spool, **pipes)
    wait_for(lambda: b"id=4" in tail.stdout.readline(), pause=0)
    tail.send_signal(signal.SIGSTOP)
    prune(db, [grow(db, 5 + number) for number in range(batches)][-1], *options)
    grow(db, 9)
    tail.send_signal(signal.SIGCONT)
    printed, said = tail.communicate(timeout=30)
    assert tail.returncode == 1 and b"pruned" in said and b"id=" not in printed


def read_spool(db, bounds):
    return db.source(f"SELECT FROM pgrepack_fmt.read_spool('s', {bounds})")


def sql_hinted(db, bounds):
    with pytest.raises(psycopg2.Error, match="pruned") as caught:
        read_spool(db, bounds)
    return re.findall(r"'(\w+/\w+)'", caught.value.diag.message_hint)


def test_read_spool(db):
    db.source("CREATE EXTENSION pgrepack_fmt; CREATE TABLE t (id int PRIMARY KEY)")
    db.source("SELECT pgrepack_fmt.spool_start('s')")
    marks = []
    for number in range(2):
        db.source(f"INSERT INTO t VALUES ({number})")
        marks.append((db.lsn(), db.now()))
    db.source("SELECT pgrepack_fmt.spool_stop('s')")
    [(directory,)] = db.source("SELECT directory FROM pgrepack_fmt.spools")
    for options in ([], ["--discard"]):
        db.pg.as_owner(shutil.which("changecat"), "prune", "--before=now", *options, db.pg.data / directory)
        for bound in marks[0]:
            starts = sql_hinted(db, f"'{bound}'")
            found = [bool(read_spool(db, f"'{start}', now()::text")) for start in starts]
            assert found == ([False] if options else [False, True])
            [end] = sql_hinted(db, f"NULL, '{bound}'")
            assert bool(read_spool(db, f"NULL, '{end}'")) == (not options)
    with pytest.raises(psycopg2.Error, match="If the end is a timestamp, cast it to text"):
        read_spool(db, f"'{marks[0][1]}', now()")

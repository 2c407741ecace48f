"""What stays in a spool and whose it is: shipping, prune, owners, a full disk, and what status says of them."""

import errno
import itertools
import json
import os
import re
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from tests.conftest import stop
from tests.end_to_end.test_faults import shim  # noqa: F401
from tests.harness.cluster import AS_ROOT, wait_for

needs_root = pytest.mark.skipif(not AS_ROOT, reason="only root can act as two users")


@pytest.fixture
def table(db):
    db.source("CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES")
    db.vault = db.directory / "vault"
    db.vault.mkdir()
    db.ship = f"--on-seal=cp %p {db.vault}/%f"
    return db


def grow(db, *options, files=1, status=0):
    for _ in range(files):
        db.source("INSERT INTO t DEFAULT VALUES")
        done = db.pg.attempt("changecat", *db.capture_command("--endpos=now", *options))
        assert done.returncode == status, done.stderr
    return done.stderr.decode()


def prune(db, *options, directory=None):
    return db.changecat("prune", "--before=now", *options, directory or db.spool)


def names(directory):
    return sorted(path.name.lstrip("0") for path in directory.glob("0*"))


def failing_status(db, *options):
    """Its text, and its JSON."""
    runs = [db.pg.attempt("changecat", "status", *options, *form, db.spool) for form in ([], ["--format=json"])]
    assert [done.returncode for done in runs] == [1, 1]
    return runs[0].stdout.decode(), json.loads(runs[1].stdout)


def assert_replays(db, directory):
    db.apply("--sync-schema", directory)
    db.assert_equal()


@pytest.mark.parametrize("options", [[], ["--discard"]])
def test_prune_keeps_what_is_not_shipped(table, options):
    grow(table, table.ship, files=2)
    grow(table, "--on-seal=false", status=3)
    said = grow(table)
    assert "wait for its on-seal command" in said and said.count("to do without") == 1
    for said in prune(table, "--dry-run", *options), prune(table, *options):
        assert "up to batch 2" in said and "2 files held back" in said and "--on-seal ''" in said
    assert names(table.spool) == ["2.base.chg", "3.chg", "4.chg"]
    grow(table, table.ship)
    assert "held back" not in prune(table, *options)
    assert names(table.vault) == [f"{number}.chg" for number in range(1, 6)]
    assert_replays(table, table.vault)


def test_a_command_counts_before_it_has_run_until_it_is_forgotten(table):
    grow(table, files=2)
    table.refused("capture", "-dnowhere", "-D", table.spool, table.ship)
    assert "2 files held back" in prune(table)
    grow(table, "--on-seal=false", status=3)
    grow(table, "--on-seal=")
    assert "on_seal" not in table.lines("status", table.spool)[0]
    assert "folded 4 files" in prune(table)


def test_a_base_is_shipped_for_what_it_folded(table):
    grow(table, table.ship)
    grow(table, "--on-seal=", files=2)
    prune(table)
    grow(table, table.ship)
    assert names(table.vault) == ["1.chg", "3.base.chg", "4.chg"]
    assert_replays(table, table.vault)


def test_a_missing_file_is_not_passed_over(table):
    grow(table, table.ship)
    grow(table, files=2)
    lost = table.batches()[1]
    kept = lost.rename(table.directory / "kept")
    assert lost.name in grow(table, table.ship, status=3)
    assert "next file is missing" in failing_status(table)[0] and names(table.vault) == ["1.chg"]
    kept.rename(lost)
    grow(table, table.ship)
    assert_replays(table, table.vault)


def test_status_shows_a_failing_command(table):
    grow(table, "--on-seal=exit 7", status=3)
    since = failing_status(table)[1]["on_seal"]["failing_since"]
    grow(table, "--on-seal=exit 8", status=3)
    text, status = failing_status(table)
    assert "2 files waiting" in text and f"failing since {since}: it ends with status 8" in text
    assert (status["on_seal"]["files_waiting"], status["on_seal"]["status"]) == (2, 8)
    grow(table, table.ship)
    assert table.lines("status", table.spool)[0]["on_seal"] == {
        "files_waiting": 0,
        "status": 0,
        "failing_since": None,
        "problem": None,
    }


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("options", [[], ["--endpos=now"]])
def test_a_stop_ends_a_hung_command(table, options):
    mark = table.directory / "pid"
    hangs = f"--on-seal=trap '' TERM; sleep 60 & echo $! > {mark}; wait"
    process = table.pg.spawn("changecat", *table.capture_command(hangs, *options), stderr=subprocess.PIPE)
    sleeper = int(wait_for(lambda: mark.exists() and mark.read_text()))
    began = time.monotonic()
    stop(process)
    assert 3 <= time.monotonic() - began < 15
    wait_for(lambda: not is_running(sleeper), 5)
    assert b"ended the command after sealing" in process.stderr.read()
    grow(table, table.ship)
    assert_replays(table, table.vault)


def test_a_stop_is_clean_though_the_command_fails(table):
    process = table.pg.spawn("changecat", *table.capture_command("--on-seal=false"))
    wait_for(lambda: b"failing" in table.pg.attempt("changecat", "status", table.spool).stdout)
    stop(process)


def test_the_command_inherits_no_descriptor_and_no_ignored_signal(table):
    def set_signals():
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    looks = "--on-seal=ls -l /proc/$$/fd; exec cat /proc/self/status"
    with (table.directory / "private").open("w") as private:
        spawning = {"stdout": subprocess.PIPE, "pass_fds": [private.fileno()], "preexec_fn": set_signals}
        process = table.pg.spawn("changecat", *table.capture_command("--endpos=now", looks), **spawning)
    seen = process.stdout.read().decode()
    assert re.findall(r"(\d+) -> ", seen) == ["0", "1", "2"]
    assert [int(mask, 16) & 0x7FFFFFFF for mask in re.findall(r"Sig(?:Blk|Ign):\s+(\w+)", seen)] == [0, 0]


def owners(directory):
    return {(path.owner(), path.group(), stat.S_IMODE(path.stat().st_mode)) for path in directory.iterdir()}


def give_away(db, directory):
    db.directory.chmod(0o755)
    for path in directory, *directory.iterdir():
        shutil.chown(path, "postgres", "postgres")


def as_postgres(db, *arguments):
    return db.pg.attempt("runuser", "-u", "postgres", "--", shutil.which("changecat"), *arguments)


@needs_root
def test_root_leaves_the_owners_files(table):
    grow(table, table.ship, files=2)
    (table.spool / "lock").unlink()
    for directory in table.spool, table.vault:
        give_away(table, directory)
        prune(table, directory=directory)
    process = table.start_capture()
    table.source("INSERT INTO t DEFAULT VALUES")
    wait_for(lambda: len(table.changes("--op=insert", table.spool)) == 1)
    process.kill()
    assert owners(table.spool) == owners(table.vault) == {("postgres", "postgres", 0o600)}
    grow(table)
    assert owners(table.spool) == {("postgres", "postgres", 0o600)}


@needs_root
def test_another_user_is_refused_before_anything_changes(table):
    grow(table, files=2)
    (table.spool / "lock").unlink()
    table.directory.chmod(0o755)
    for path in table.spool, *table.spool.iterdir():
        path.chmod(0o777)
    before = {path: path.stat() for path in table.spool.iterdir()}
    for command in ("prune", "--before=now", table.spool), table.capture_command("--endpos=now"):
        done = as_postgres(table, *command)
        assert done.returncode == 1 and b"belong to its owner" in done.stderr
    assert {path: path.stat() for path in table.spool.iterdir()} == before

    table.pg.run("chown", "-R", "postgres", table.spool)
    table.pg.run("chmod", "-R", "go=", table.spool)
    assert as_postgres(table, "prune", "--before=now", table.spool).returncode == 0


def test_a_batch_may_be_a_link_to_its_owners_file(table):
    grow(table, files=2)
    link, outside = table.spool / "0000000002.chg", table.directory / "outside"
    link.rename(outside)
    link.symlink_to(outside)
    assert "2 files" in table.changecat("verify", table.spool)
    if os.geteuid() == 0:
        shutil.chown(outside, "postgres")
        assert "not a regular file" in table.refused("prune", "--before=now", table.spool)


@pytest.mark.parametrize("name", ["lock", "control", "0000000002.chg", "0000000003.chg.partial"])
def test_no_symbolic_link_is_followed(table, name):
    grow(table, files=2)
    link, outside = table.spool / name, table.directory / "outside"
    link.rename(outside) if link.exists() else outside.touch(0o600)
    link.symlink_to(outside)
    before = outside.read_bytes(), outside.stat().st_mode
    assert "not a regular file" in grow(table, "--group-access", status=1)
    if "chg" not in name:
        assert "not a regular file" in table.refused("prune", "--before=now", table.spool)
    assert (outside.read_bytes(), outside.stat().st_mode) == before


def test_group_access_is_given_later_and_kept(table):
    grow(table, files=2)
    grow(table, "--group-access")
    assert {mode for _, _, mode in owners(table.spool)} == {0o640}
    prune(table)
    grow(table)
    assert {mode for _, _, mode in owners(table.spool)} == {0o640}
    assert stat.S_IMODE(table.spool.stat().st_mode) == 0o750


@pytest.fixture
def disk(table):
    """A small file system that holds the spool."""
    place = table.directory / "disk"
    place.mkdir()
    if table.pg.attempt("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", place).returncode:
        pytest.skip("mounting is not permitted")
    table.spool = place / "spool"
    yield place
    table.pg.end_children()
    table.pg.run("umount", place)


def fill(disk):
    with pytest.raises(OSError) as caught, (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize("files, folded", [(1, False), (3, False), (3, True)])
def test_discard_frees_a_full_disk(table, disk, files, folded):
    grow(table, files=files)
    table.apply("--sync-schema", table.spool)
    if folded:
        prune(table)
    fill(disk)
    if files > 1 and not folded:
        assert "--discard" in table.refused("prune", "--before=now", table.spool, status=3)
    assert "discarded" in prune(table, "--discard")
    assert names(table.spool) == [f"{files}.base.chg"]
    (disk / "filler").unlink()
    grow(table)
    assert_replays(table, table.spool)


def test_discard_spares_a_hard_linked_copy(table, disk):
    grow(table, files=2)
    copy = shutil.copytree(table.spool, disk / "copy", copy_function=os.link)
    fill(disk)
    assert "hard links" in table.refused("prune", "--before=now", "--discard", table.spool, status=3)
    assert names(table.spool) == ["1.chg", "2.chg"]
    (disk / "filler").unlink()
    rows = table.changes(copy)
    grow(table)
    fill(disk)
    assert "discarded 3 files" in prune(table, "--discard")
    assert table.changes(copy) == rows


@pytest.mark.parametrize("has_control", [True, False])
def test_discard_on_a_full_disk_is_cut_short_at_each_step(table, disk, shim, has_control):  # noqa: F811
    grow(table, files=2)
    command = ("prune", "--before", table.lsn(), "--discard", table.spool)
    grow(table)
    if not has_control:
        (table.spool / "control").unlink()
    whole = shutil.copytree(table.spool, table.directory / "whole")
    rows = table.changes(whole)
    mark = table.directory / "mark"
    refusals = 0
    for place in itertools.count(1):
        shutil.rmtree(table.spool)
        (disk / "filler").unlink(missing_ok=True)
        shutil.copytree(whole, table.spool)
        fill(disk)
        mark.unlink(missing_ok=True)
        fault = {"FAULT_KIND": "io", "FAULT_AT": str(place), "FAULT_MARK": str(mark)}
        table.pg.attempt("changecat", *command, LD_PRELOAD=str(shim), **fault)
        if not mark.exists():
            break
        if list(table.spool.glob("*.discarding")):
            refusals += 1
            assert "the prune that discards" in table.refused("dump", table.spool, status=3), place
        else:
            assert table.changes(table.spool) in (rows, rows[-1:]), place
        table.changecat(*command)
        assert names(table.spool) == ["2.base.chg", "3.chg"] and table.changes(table.spool) == rows[-1:], place
    assert refusals > 3


@pytest.mark.parametrize("options", [[], ["--discard"]])
def test_a_discard_that_found_no_room_is_no_dead_end(table, disk, options):
    grow(table, files=2)
    table.apply("--sync-schema", table.spool)
    fill(disk)
    with table.batches()[0].open(), table.batches()[1].open():  # so they keep their space
        assert "are discarded" in table.refused("prune", "--before=now", "--discard", table.spool, status=3)
    assert "has not finished" in failing_status(table, "-dtarget")[0]
    (disk / "filler").unlink()
    grow(table)
    assert "finished an earlier" in table.changecat("prune", "--before=0/1", *options, table.spool)
    assert names(table.spool) == ["2.base.chg", "3.chg"]
    assert_replays(table, table.spool)


def test_a_later_discard_makes_room_for_an_earlier_one(table, disk):
    grow(table)
    first = table.lsn()
    grow(table)
    fill(disk)
    with table.batches()[0].open():
        table.refused("prune", "--before", first, "--discard", table.spool, status=3)
        assert "discarded 1 file " in prune(table, "--discard")
    assert names(table.spool) == ["2.base.chg"]


@pytest.mark.parametrize("options", [[], ["--discard"]])
def test_status_of_a_target_in_pruned_history(table, options):
    grow(table)
    table.apply("--sync-schema", table.spool)
    table.new_database("behind", template="target")
    table.new_database("empty")
    grow(table, files=2)
    table.apply(table.spool)
    prune(table, *options)
    text, status = failing_status(table, "-dbehind")
    assert "history that was pruned" in text and "lag" not in text
    assert "pruned" in status["target"]["problem"] and status["target"]["lag_bytes"] is None
    for name in "target", "empty":
        assert table.lines("status", "-d", name, table.spool)[0]["target"]["problem"] is None


@pytest.mark.parametrize("replaced", [False, True])
def test_status_of_a_slot_that_cannot_feed_the_spool(table, replaced):
    grow(table)
    table.await_idle_slots()
    table.source("SELECT pg_drop_replication_slot('s')")
    if replaced:
        table.create_slot()
    text, status = failing_status(table, "-dsource")
    assert status["source"]["problem"] in text and "lag" not in text and "holds" not in text
    assert status["source"]["lag_bytes"] is None and status["source"]["held_bytes"] is None


def test_a_copy_that_has_all_batches_needs_no_base(table):
    grow(table, files=3)
    copy = shutil.copytree(table.spool, table.directory / "copy", ignore=shutil.ignore_patterns("control", "lock"))
    prune(table, "--discard")
    shutil.copy(table.batches()[0], copy)
    table.apply("--sync-schema", copy)
    table.assert_equal()

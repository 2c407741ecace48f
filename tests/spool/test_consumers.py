"""Named consumers of dump and apply, what status says of them, and what prune keeps for them."""

import fcntl
import json
import os
import random
import re
import shlex
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from tests.conftest import stop
from tests.end_to_end.test_faults import faults, shim  # noqa: F401
from tests.harness.cluster import wait_for
from tests.spool.test_retention import failing_status, give_away, grow, names, needs_root, owners, prune
from tests.spool.test_retention import table  # noqa: F401

FEED = ("dump", "--consumer=feed", "--format=json")


def ids_in(printed):
    lines = [json.loads(line) for line in printed.splitlines()]
    return [line["new"]["id"] for line in lines if "new" in line]


def feed(db, *options):
    return ids_in(db.changecat(*FEED, *options, db.spool))


def consumer(db):
    [only] = json.loads(db.pg.attempt("changecat", "status", "--format=json", db.spool).stdout)["consumers"]
    return only


def follow_hint(db, said):
    db.pg.run(*shlex.split(re.search(r": (changecat .*)", said)[1]))


def test_dump_goes_on_and_prints_nothing_twice(table):
    table.capture()
    grow(table, files=3)
    printed = [table.changecat("dump", "--consumer=text", "--limit=1", table.spool) for _ in range(9)]
    assert "SAMPLE" in "".join(printed) and printed[-1] == ""
    assert "".join(printed) == table.changecat("dump", table.spool)
    prune(table)
    assert table.changecat("dump", "--consumer=text", table.spool) == ""
    grow(table, files=2)
    middle = table.lsn()
    grow(table)
    assert feed(table, "--end", middle) == [1, 2, 3, 4, 5, 6] and feed(table) == [7] and feed(table) == []


def test_a_start_moves_only_forwards_and_is_kept_until_it_is_reached(table):
    table.capture()
    first = table.lsn()
    table.source("INSERT INTO t DEFAULT VALUES")
    assert feed(table, "--start", table.lsn()) == []
    grow(table)
    assert feed(table) == [3]
    grow(table)
    assert "is past the start" in table.said(*FEED, "--start", first, "--limit=1", table.spool)
    grow(table)
    table.source("INSERT INTO t DEFAULT VALUES")
    assert feed(table, "--start", table.now()) == []
    grow(table)
    assert feed(table) == [7]


@pytest.mark.parametrize("options", [[], ["--discard"]])
def test_prune_keeps_what_the_slowest_needs(table, options):
    grow(table, files=2)
    feed(table)
    grow(table)
    table.changecat("dump", "--consumer=quick.2", table.spool)
    grow(table)
    assert consumer_names(table) == ["feed", "quick.2"]
    assert "lag of consumer feed is above" in table.refused("status", "--max-lag=1b", table.spool)
    assert "lag of consumer feed is above" in table.refused("status", "--max-lag=1ms", table.spool)
    assert "consumer  feed, at " in table.changecat("status", "--max-lag=1GB", "--max-lag=1h", table.spool)
    for said in prune(table, "--dry-run", *options), prune(table, *options):
        assert "up to batch 2" in said
        assert "2 files held back, which consumer feed" in said and "1 file held back, which consumer quick.2" in said
    assert feed(table) == [4, 5]
    follow_hint(table, prune(table, *options))
    assert "held back" not in prune(table, *options) and names(table.spool) == ["4.base.chg"]
    assert (consumer(table)["lag_bytes"], consumer(table)["lag_seconds"], feed(table)) == (0, 0, [])
    follow_hint(table, table.refused("forget", "--consumer=quick.2", table.spool))


def consumer_names(db):
    return [each["name"] for each in db.lines("status", db.spool)[0]["consumers"]]


def test_keep(table):
    grow(table, files=2)
    assert "nothing to prune" in table.changecat("prune", "--keep", "2 weeks", table.spool)
    assert "a unit" in table.refused("prune", "--keep=30", table.spool, status=2)
    table.refused("prune", "--keep=1d", "--before=now", table.spool, status=2)
    assert "--keep" in table.refused("prune", table.spool, status=2)
    assert "folded 2 files" in table.changecat("prune", "--keep=1ms", table.spool)


def test_the_timers_command_keeps_recent_history(table):
    grow(table, files=2)
    units = Path(shutil.which("changecat")).parent.parent / "lib/systemd/system"
    settings = dict(re.findall(r"^(\w+)=(.*)", (units / "changecat-prune@.service").read_text(), re.M))
    command = settings["ExecStart"].replace("%S/changecat/%i", str(table.spool))
    assert table.pg.run("sh", "-c", f"{settings['Environment']}; {command}") == b"nothing to prune\n"
    assert "OnCalendar" in (units / "changecat-prune@.timer").read_text()


@pytest.mark.parametrize("options", [[], ["--discard"]])
def test_one_that_was_overtaken(table, options):
    grow(table, files=2)
    feed(table)
    position = (table.spool / "feed.consumer").read_bytes()
    grow(table, files=2)
    feed(table)
    prune(table, *options)
    (table.spool / "feed.consumer").write_bytes(position)
    grow(table)
    text, status = failing_status(table)
    assert "in history that was pruned" in text and status["consumers"][0]["lag_bytes"] is None
    assert "the consumer" in table.refused(*FEED, table.spool)
    assert feed(table, "--start", re.search(r"--start (\S+)", table.refused("status", table.spool))[1]) == [6]
    assert consumer(table)["problem"] is None


def test_a_position_that_is_damaged_or_foreign(table):
    grow(table)
    feed(table)
    path = table.spool / "feed.consumer"
    sound = path.read_bytes()
    table.changecat("capture", "-dsource", "-D", table.spool, "--drop-slot")
    shutil.rmtree(table.spool)
    grow(table, files=2)
    for content, cause in (sound.replace(b"CONS", b"cons"), "is damaged"), (sound, "in another spool"):
        path.write_bytes(content)
        assert cause in failing_status(table)[0] and "2 files held back" in prune(table)
        follow_hint(table, table.refused(*FEED, table.spool))
        assert feed(table) == [1, 2, 3, 4]


def test_wrong_usage_registers_nothing(table):
    grow(table)
    for name in "", "../x", "a/b", ".hidden", "-x", "a b", "x" * 64:
        for command in "dump", "forget":
            table.refused(command, f"--consumer={name}", table.spool, status=2)
    for arguments in [table.batches()[0]], [table.spool, table.spool], ["--diff", table.spool]:
        table.refused(*FEED, *arguments, status=2)
    assert "patch" in table.refused_apply("--consumer=feed", "--op=insert", table.spool, status=2)
    table.apply("--consumer=feed", "--sync-schema", "--dry-run", table.spool)
    assert "not a spool" in table.refused(*FEED, table.vault)
    assert not list(table.directory.rglob("*.consumer"))


def test_output_that_is_not_written_moves_nothing(table):
    grow(table, files=2)
    reading, writing = os.pipe()
    os.close(reading)
    with open("/dev/full", "w") as full:
        for output in full, writing:
            assert table.pg.spawn("changecat", *FEED, table.spool, stdout=output).wait() in (3, -signal.SIGPIPE)
    os.close(writing)
    assert not consumer(table)["has_position"] and "2 files held back" in prune(table)
    assert feed(table) == [1, 2, 3]


def test_a_signal_stops_it_between_transactions(table):
    table.capture()
    for _ in range(3):
        table.source("INSERT INTO t SELECT FROM generate_series(1, 5000)")
    table.capture()
    process = table.pg.spawn("changecat", *FEED, table.spool, stdout=subprocess.PIPE, bufsize=0)
    printed = process.stdout.read(1)
    process.terminate()
    printed += process.stdout.read()
    assert process.wait() == 3 and b'"commit"' in printed.splitlines()[-1]
    assert ids_in(printed) + feed(table) == list(range(1, 15002))


def test_a_follower_moves_over_what_it_leaves_out_and_survives_a_kill(table):
    table.source("CREATE TABLE other (id int PRIMARY KEY)")
    table.spool.mkdir()
    output = table.directory / "feed.json"
    command = ("changecat", *FEED, "--follow", "--table=t", table.spool)
    with output.open("a") as file:
        follower = table.pg.spawn(*command, stdout=file)
        writer = table.start_capture()
        xid = table.commit("INSERT INTO other VALUES (1)")
        wait_for(lambda: consumer_names(table) and consumer(table)["xid"] == xid, pause=0.05)
        assert consumer(table)["running"]
        follower.kill()
        table.source("INSERT INTO t DEFAULT VALUES")
        follower = table.pg.spawn(*command, stdout=file)
        wait_for(lambda: '"insert"' in output.read_text())
    stop(follower)
    stop(writer)
    assert ids_in(output.read_text()) == [1, 2] and feed(table) == []


def test_a_name_runs_once(table, long):
    grow(table)
    first = table.pg.spawn("changecat", *FEED, "--follow", table.spool, stdout=subprocess.PIPE)
    first.stdout.readline()
    second = table.pg.spawn("changecat", *FEED, table.spool, stdout=subprocess.PIPE)
    grow(table)
    if long:
        assert "is running" in table.refused("forget", "--consumer=feed", table.spool, status=3)
    else:
        assert second.poll() is None
    stop(first)
    assert 1 not in ids_in(second.stdout.read())


def test_a_new_one_waits_for_a_prune(table):
    grow(table)
    with (table.spool / "lock").open("r+") as lock:
        fcntl.fcntl(lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 1, 1, 0))
        process = table.pg.spawn("changecat", *FEED, table.spool, stdout=subprocess.PIPE)
        grow(table)
        assert process.poll() is None and not consumer_names(table)
    assert ids_in(process.stdout.read()) == [1, 2, 3]


@pytest.mark.parametrize("kind", ["io", "power"])
def test_no_fault_loses_a_transaction(table, faults, kind):
    grow(table, files=2)
    path = table.spool / "feed.consumer"
    feed(table, "--limit=1")
    position = path.read_bytes()
    for before, all_ids in (lambda: path.write_bytes(position), [3]), (lambda: path.unlink(True), [1, 2, 3]):
        for place, done in faults(kind, (*FEED, table.spool), before):
            again = feed(table)
            assert again == all_ids or (again == [] and ids_in(done.stdout) == all_ids), place


def test_a_copy_by_hard_links_has_its_own_position(table):
    grow(table)
    feed(table)
    grow(table)
    table.pg.run("cp", "-al", table.spool, table.directory / "copy")
    assert ids_in(table.changecat(*FEED, table.directory / "copy")) == feed(table) == [3]


@needs_root
def test_its_file_is_the_spool_owners(table):
    grow(table)
    give_away(table, table.spool)
    feed(table)
    assert owners(table.spool) == {("postgres", "postgres", 0o600)}
    grow(table, "--group-access")
    table.changecat("dump", "--consumer=later", table.spool)
    assert owners(table.spool) == {("postgres", "postgres", 0o640)}


def test_apply_notes_the_targets_position(table):
    command = ("--consumer=replica", "--sync-schema", table.spool)
    grow(table, files=2)
    table.apply(*command)
    table.new_database("backup", template="target")
    grow(table)
    assert "1 file held back, which consumer replica" in prune(table, "--discard")
    table.apply(*command)
    assert consumer(table)["position"] == table.lines("status", "-dtarget", table.spool)[0]["target"]["position"]

    table.new_database("target", template="backup")
    follower = table.pg.spawn("changecat", "apply", "-dtarget", "--follow", *command)
    grow(table)
    wait_for(lambda: consumer(table)["lag_bytes"] == 0, pause=0.05)
    follower.kill()
    table.assert_equal()
    assert "held back" not in prune(table, "--discard")


@pytest.mark.parametrize("options", [[], ["--discard"]])
def test_across_a_reseed(table, options):
    grow(table, files=2)
    feed(table, "--limit=1")
    table.await_idle_slots()
    table.source("SELECT pg_drop_replication_slot('s')")
    grow(table, "--reseed")
    grow(table)
    assert consumer(table)["lag_bytes"] > 0 and feed(table, "--limit=1") == [3]
    assert "2 files held back" in prune(table, *options)
    assert feed(table, "--limit=1") == [1, 2, 3, 4] and consumer(table)["epoch"] == 1
    assert "1 file held back" in prune(table, *options)
    assert feed(table) == [5]
    grow(table)
    start = table.lsn()
    grow(table)
    assert feed(table, "--start", start) == [7]


def test_a_script_and_a_target_stay_before_a_stale_stretch(table):
    script = ("dump", "--consumer=script", "--format=sql", table.spool)
    apply = ("apply", "-dtarget", "--sync-schema", "--consumer=replica", table.spool)
    table.source("CREATE TABLE log AS SELECT 1 AS n")
    table.capture()
    xid = table.commit("INSERT INTO t DEFAULT VALUES")
    table.source("DELETE FROM log; INSERT INTO t VALUES (4242)")
    table.capture("--endpos", table.pg.wal_end("source"))
    for command in script, apply:
        table.refused(*command, status=3)
    assert [each["xid"] for each in table.lines("status", table.spool)[0]["consumers"]] == [xid, xid]
    table.capture()
    prune(table, "--discard")
    assert "4242" in table.changecat(*script)
    table.changecat(*apply)
    table.assert_equal()
    assert "held back" not in prune(table, "--discard")


def test_kills_and_prunes_under_load(table, long):
    r = random.Random(1)
    output = table.directory / "feed.json"
    script = table.directory / "insert.sql"
    script.write_text("INSERT INTO t DEFAULT VALUES")
    writer = table.start_capture("--seal-size=1kB")
    seen = set(feed(table))
    load = table.pg.spawn("pgbench", "-n", "-R500", "-T3600", "-f", script, "source")
    for turn in range(600 if long else 30):
        with output.open("w") as file:
            follower = table.pg.spawn("changecat", *FEED, "--follow", table.spool, stdout=file, stderr=subprocess.PIPE)
        prune(table, *["--discard"] * (turn % 10 > 4))
        time.sleep(r.uniform(0, 0.04))
        follower.send_signal(r.choice([signal.SIGKILL, signal.SIGTERM]))
        assert follower.wait() <= 0, follower.stderr.read()
        seen.update(ids_in(output.read_text().rpartition("\n")[0]))
    load.kill()
    wait_for(lambda: not table.source("SELECT FROM pg_stat_activity WHERE application_name = 'pgbench'"))
    stop(writer)
    table.capture()
    assert seen.union(feed(table)) == {number for (number,) in table.source("TABLE t")}
    assert "base" in names(table.spool)[0]

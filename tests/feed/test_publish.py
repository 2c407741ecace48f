"""changecat publish, against librdkafka's mock cluster."""

import random
import shutil
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import pytest

from tests.conftest import stop
from tests.harness.cluster import wait_for

if not (shutil.which("changecat-publish") and shutil.which("kcat")):
    pytest.skip("needs librdkafka and kcat", allow_module_level=True)

from tests.harness.kafka import Brokers

NOT_LEADER, TIMED_OUT, TOO_LARGE, NOT_ENOUGH_REPLICAS, NOT_AUTHORIZED = 6, 7, 10, 19, 29


@pytest.fixture
def brokers():
    with Brokers() as made:
        yield made


def publish(db, brokers, *options):
    return ("publish", "--brokers", brokers.address, *options, db.spool)


def id_of(message):
    return message["payload"]["id"] if message["payload"] else message["headers"][1] + "+"


def without_repeats(messages):
    newest = defaultdict(str)
    for message in messages:
        if id_of(message) > newest[message["partition"]]:
            newest[message["partition"]] = id_of(message)
            yield message


def fold(messages):
    partitions = defaultdict(dict)
    for message in messages:
        rows, event = partitions[message["partition"]], message["payload"]
        if event and event["op"] == "t":
            rows.clear()
        elif event and event["after"]:
            rows[str(message["key"])] = tuple(event["after"].values())
        else:
            rows.pop(str(message["key"]), None)
    return sorted(row for rows in partitions.values() for row in rows.values())


@pytest.mark.parametrize("plugin", ["pgrepack_fmt", "pgoutput"])
@pytest.mark.parametrize(
    "replacing",
    [
        "DROP TABLE t; COMMIT; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (9)",
        "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (9)",
        "CREATE TABLE u (id int PRIMARY KEY); DROP TABLE t; ALTER TABLE u RENAME TO t; INSERT INTO t VALUES (9)",
    ],
)
def test_a_table_that_takes_a_dropped_ones_name(db, brokers, plugin, replacing):
    db.source("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
    db.capture("--plugin", plugin)
    db.source(replacing)
    db.changecat(*publish(db, brokers)[:-1], db.capture())
    assert fold(brokers.messages("source.public.t")) == [(9,)]


def test_topics_keys_and_tombstones(db, brokers):
    db.source("""CREATE TABLE "größe" (a int, b text, PRIMARY KEY (b, a)); CREATE TABLE log (v int)""")
    db.capture()
    db.source("""INSERT INTO "größe" VALUES (1, 'x'); UPDATE "größe" SET a = 2""")
    db.source("INSERT INTO log SELECT generate_series(1, 50); SELECT pg_logical_emit_message(true, 'p', 'c')")
    db.capture()
    assert "acknowledged 55 messages" in db.said(*publish(db, brokers, "--topic-prefix=shop"))
    assert "acknowledged 0 messages" in db.said(*publish(db, brokers, "--topic-prefix=shop"))
    assert brokers.topics() == {"shop.public.gr__e", "shop.public.log", "shop.message"}
    created, deleted, tombstone, moved = sorted(brokers.messages("shop.public.gr__e"), key=id_of)
    assert [each["key"]["a"] for each in (created, deleted, tombstone, moved)] == [1, 1, 1, 2]
    assert (deleted["payload"]["op"], tombstone["payload"], moved["payload"]["op"]) == ("d", None, "c")
    assert deleted["headers"][0] == "__debezium.newkey" and moved["headers"][0] == "__debezium.oldkey"
    assert created["payload"]["source"]["name"] == "shop"
    keyless = [(each["key"], each["payload"]["after"]["v"]) for each in brokers.messages("shop.public.log")]
    assert keyless == [(None, v) for v in range(1, 51)]
    assert "kafka-shop" in db.changecat("status", db.spool)


def test_kills_and_failing_brokers_lose_nothing(db, brokers, seed):
    r = random.Random(seed)
    db.source("CREATE TABLE a (id int PRIMARY KEY, v int); CREATE TABLE b (LIKE a INCLUDING ALL)")
    db.source("INSERT INTO a SELECT i, 0 FROM generate_series(1, 200) i")
    capture = db.start_capture()
    with db.pg.session("source") as run:
        for turn in range(1, 51):
            process = db.pg.spawn("changecat", *publish(db, brokers, "--follow", "-q"))
            for step in range(1, 5):
                table, key = r.choice("ab"), r.randrange(200)
                run(
                    f"""INSERT INTO {table} SELECT i, {turn} FROM generate_series({key}, {key} + 9) i
                        ON CONFLICT (id) DO UPDATE SET v = excluded.v; DELETE FROM {table} WHERE id % 50 = {key % 50};
                        UPDATE {table} SET id = 1000 * {turn} + {step} WHERE id = {key} + 1"""
                )
                time.sleep(r.uniform(0, 0.35 if turn % 10 == 0 else 0.04))
            if turn == 25:
                run("TRUNCATE b")
            if turn % 3 == 0:
                brokers.set_up(turn % 2 == 0, only=r.randint(1, 3) if turn % 2 else None)
                brokers.fail_requests(r.choice([NOT_LEADER, TIMED_OUT, NOT_ENOUGH_REPLICAS]))
            assert process.poll() is None
            process.kill()
            process.wait()
    stop(capture)
    db.capture()
    brokers.set_up(True)
    db.changecat(*publish(db, brokers))
    dumped = db.changecat("dump", "--format=debezium", db.spool)
    ids = set()
    for table in "ab":
        messages = brokers.messages(f"source.public.{table}")
        unique = list(without_repeats(messages))
        assert fold(messages) == fold(unique) == db.source(f"SELECT * FROM {table} ORDER BY id")
        assert len(unique) < len(messages)
        ids |= {each["payload"]["id"] for each in unique if each["payload"]}
    assert len(ids) == dumped.count("\n")


def test_it_waits_out_the_brokers_and_confirms_only_what_they_took(db, brokers):
    db.source("CREATE TABLE t AS SELECT 1 AS id")
    db.capture()
    brokers.set_up(False)
    stopped = db.pg.spawn("changecat", *publish(db, brokers), stderr=subprocess.PIPE)
    assert b"waiting for the brokers" in stopped.stderr.readline()
    stopped.terminate()
    assert stopped.wait() == 3
    process = db.pg.spawn("changecat", *publish(db, brokers), stderr=subprocess.PIPE)
    process.stderr.readline()
    brokers.set_up(True)
    assert b"acknowledged 1 message" in process.stderr.read() and process.wait() == 0


def test_an_event_that_is_too_large(db, brokers):
    db.source("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.capture()
    db.source("INSERT INTO t VALUES (1, 'small')")
    db.source("INSERT INTO t VALUES (2, repeat('x', 2000000))")
    db.capture()
    said = db.refused(*publish(db, brokers))
    assert "table public.t is too large for topic source.public.t" in said and "message.max.bytes" in said
    (settings := db.directory / "kafka.conf").write_bytes(b"\xef\xbb\xbf# room\r\n message.max.bytes = 3000000\r\n")
    for code, words in [(TOO_LARGE, "public.t is too large"), (NOT_AUTHORIZED, "authorization failed")]:
        brokers.fail_requests(code)
        assert words in db.refused(*publish(db, brokers, "--config", settings))
    assert "acknowledged 1 message" in db.said(*publish(db, brokers, "--config", settings))


def test_topics_that_collide_also_across_runs(db, brokers):
    db.source('CREATE TABLE "a b" AS SELECT 1 AS id')
    db.capture()
    db.changecat(*publish(db, brokers))
    db.source('CREATE TABLE "a.b" AS SELECT 2 AS id')
    db.capture()
    said = db.refused(*publish(db, brokers))
    assert 'public."a b"' in said and 'public."a.b"' in said
    db.changecat(*publish(db, brokers, '--exclude-table="a.b"'))
    assert brokers.topics() == {"source.public.a_b"}
    assert "topic prefix" in db.refused(*publish(db, brokers, "--topic-prefix=a b"), status=2)


@pytest.mark.parametrize(
    "lines, words",
    [
        ("hunter2", "line 1"),
        ("\nsasl.password hunter2=", "line 2"),
        ("hunter2=x", "no setting of this name"),
        ("sasl.password=abc\nhunter2.x==", "line 2"),
        ("# settings\rsasl.password=hunter2\r", "LF or CRLF"),
        ("security.protocol=hunter2", "value for security.protocol"),
        ('sasl.jaas.config=x password="hunter2";', "sasl.password"),
        ("enable.idempotence=false", "could then be lost"),
        ("topic.message.timeout.ms=1", "could then be lost"),
        ("test.mock.num.brokers=1", "could then be lost"),
        ("topic.partitioner=random", "out of order"),
        ("acks=1\nsasl.password=hunter2", "acks"),
        ("security.protocol=ssl\nssl.key.pem=hunter2", "ssl.key.pem"),
    ],
)
def test_no_secret_reaches_a_message(db, brokers, lines, words):
    (settings := db.directory / "kafka.conf").write_text(lines)
    db.source("CREATE TABLE t AS SELECT 1 AS id")
    db.capture()
    said = db.refused(*publish(db, brokers, "--config", settings), status=2)
    assert words in said and "hunter2" not in said


@pytest.mark.parametrize("secret", ["principal=xhun token=xhunter2", "token=" + "hunter2" * 200], ids=["within", "cut"])
def test_a_secret_that_librdkafka_quotes_is_hidden(db, brokers, secret):
    (settings := db.directory / "kafka.conf").write_text(
        f"""security.protocol=sasl_plaintext
            sasl.mechanism=OAUTHBEARER
            enable.sasl.oauthbearer.unsecure.jwt=true
            sasl.oauthbearer.config={secret}"""
    )
    db.source("CREATE TABLE t AS SELECT 1 AS id")
    db.capture()
    said = db.refused(*publish(db, brokers, "--config", settings))
    assert "sasl.oauthbearer.config" in said and "ter2" not in said


def test_a_follower_moves_its_position(db, brokers):
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    capture = db.start_capture()
    process = db.pg.spawn("changecat", *publish(db, brokers, "--follow"))
    db.source("INSERT INTO t VALUES (1)")
    wait_for(lambda: "source.public.t" in brokers.topics() and brokers.messages("source.public.t"))
    stop(capture)
    wait_for(lambda: db.lines("status", db.spool)[0]["consumers"][0]["lag_bytes"] == 0)
    stop(process)


def test_a_follower_forgets_dropped_tables(db, brokers):
    def kilobytes_after_drops():
        with db.pg.session("source") as run:
            for _ in range(60):
                run(f"CREATE TABLE t ({', '.join(f'c{i:060} int' for i in range(300))}); COMMIT; DROP TABLE t")
        db.capture()
        wait_for(lambda: db.lines("status", db.spool)[0]["consumers"][0]["lag_bytes"] == 0)
        return int(Path(f"/proc/{process.pid}/status").read_text().split("VmRSS:")[1].split()[0])

    db.capture()
    process = db.pg.spawn("changecat", *publish(db, brokers, "--follow"))
    before = kilobytes_after_drops()
    assert kilobytes_after_drops() - before < 3000  # their descriptions take 8,000
    stop(process)


def test_a_build_without_librdkafka_lacks_only_this(db, tmp_path):
    alone = shutil.copy(shutil.which("changecat"), tmp_path)
    done = subprocess.run([alone, "publish", "--brokers=unused", db.spool], capture_output=True, text=True)
    assert done.returncode == 1 and "librdkafka-dev" in done.stderr

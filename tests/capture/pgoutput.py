"""What the tests of capture from pgoutput share."""

from tests.harness.cluster import wait_for

PGOUTPUT = ("--plugin", "pgoutput")
ALL = "--sync-schema=all"
SAY = "SELECT pg_logical_emit_message(true, 'say', '{}')"


def copied_later(db):
    return {line["table"] for line in db.changes("--start", db.began, db.spool) if line["op"] == "replace"}


def await_waiting_for(db, session):
    [(xid,)] = session("SELECT txid_current()")
    wait_for(lambda: db.source(f"SELECT FROM pg_locks WHERE NOT granted AND transactionid::text = '{xid}'"))


def assert_follows(db, *options):
    db.apply(ALL, *options, db.capture())
    db.assert_equal()
    db.assert_same_schema("--no-publications")

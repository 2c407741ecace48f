"""What the tests of clone and cutover share."""

from tests.harness.cluster import wait_for

SIDES = ("-dsource", "--target=target")


def clone_command(db, *options):
    return ("clone", *SIDES, "-D", db.spool, *options)


def start_clone(db, *options, **spawning):
    return db.pg.spawn("changecat", *clone_command(db, *options), **spawning)


def is_loaded(db):
    return db.target("SELECT to_regclass('changefile.positions')") != [(None,)] and db.target(
        "TABLE changefile.positions"
    )


def follow(db, *options):
    process = start_clone(db, "--follow", *options)
    wait_for(lambda: process.poll() is not None or is_loaded(db))
    assert process.returncode is None
    return process


def cutover_command(db, *options):
    return ("cutover", *SIDES, *options, db.spool)

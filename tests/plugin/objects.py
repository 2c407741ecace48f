"""Reads object changes, and folds them into a schema while it checks the rules of format 2."""

import fcntl
import functools
import json
import subprocess

from tests.harness import TOP

ALTERED, CREATED, REWRITTEN = 4, 8, 64


@functools.cache
def probe():
    program = TOP / "build" / "object-probe"
    with (TOP / "Makefile").open() as makefile:
        fcntl.flock(makefile, fcntl.LOCK_EX)
        subprocess.run(["make", "-s", "-C", TOP, f"BUILD={program.parent}", program], check=True)
    return program


def read(pg, path):
    return [json.loads(line) for line in pg.run(probe(), "changes", path).splitlines()] if path.stat().st_size else []


def describe(pg, database):
    return {o["key"]: o for o in map(json.loads, pg.run(probe(), "database", pg.address(database)).splitlines())}


def subject(change):
    return change.get("object") or change["previous"]


def runs(changes):
    run = []
    for change in changes:
        if change["op"] in ("schema", "drop", "object"):
            run.append(change)
        elif run:
            yield run
            run = []


def fold(schema, changes):
    for run in runs(changes):
        sent, dropped_tables = set(), set()
        for change in run:
            if change["op"] == "drop":
                dropped_tables.add(change["table"])
            if change["op"] != "object":
                continue
            key, now, previous = subject(change)["key"], change.get("object"), change.get("previous")
            assert key not in sent and subject(change)["table_oid"] not in dropped_tables, change
            assert (key in schema) != (change["flags"] == CREATED), change
            held = schema[key] if change["flags"] & ALTERED else None
            assert previous == held, differences(previous or {}, held or {})
            assert now != previous or change["flags"] & REWRITTEN
            if now and now["kind"] == "table" and "unlogged" not in now:
                assert change["table"] == now["table_oid"]
            sent.add(key)
            schema.pop(key, None)
            schema |= {key: now} if now else {}
        for change in run:
            if change["op"] == "object" and change["flags"] and "object" in change:
                known = {need[0] for need in change.get("previous", {}).get("needs", [])}
                for key in {need[0] for need in change["object"]["needs"]} - known - sent:
                    assert key not in schema or schema[key]["kind"] == "table", change
    return schema


def differences(a, b):
    found = {}
    for key in a.keys() | b.keys():
        x, y = a.get(key), b.get(key)
        if x != y:
            found[key] = differences(x, y) if isinstance(x, dict) and isinstance(y, dict) else (x, y)
    return found

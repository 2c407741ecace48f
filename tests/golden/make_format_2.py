"""Makes the golden files of format 2 anew. Once that format is released, they are never made again.

    scripts/with-install python3 -m tests.golden.make_format_2
"""

import gzip
import shutil
from pathlib import Path

from tests.conftest import Pair
from tests.harness.cluster import Cluster, sections

HERE = Path(__file__).parent
GOOD = HERE / "format-2" / "good"
EVERY_OP = "--op=insert,update,delete,truncate,replace,message,schema,drop,object,sequence"


def make(db):
    history = sections(HERE / "objects.sql")
    db.pg.script("source", history.pop("before"))
    db.create_slot("stream")
    db.capture()
    for part in ("first", "second", "third"):
        db.pg.script("source", history[part])
        db.capture()
    (GOOD / "stream.chg").write_bytes(b"\n".join(db.messages("stream", ", 'format-version', '2'")))
    shutil.copytree(db.spool, GOOD / "spool")
    db.changecat("compact", "-o", GOOD / "net.chg", *db.batches()[1:])
    shutil.copytree(db.spool, GOOD / "pruned")
    db.changecat("prune", "--before", db.lines("info", db.batches()[2])[0]["end_lsn"], GOOD / "pruned")
    for path in list(GOOD.iterdir()):
        lines = db.pg.run("changecat", "dump", "--format=json", EVERY_OP, path)
        path.with_suffix(".json.gz").write_bytes(gzip.compress(lines, mtime=0))


if __name__ == "__main__":
    shutil.rmtree(GOOD, ignore_errors=True)
    GOOD.mkdir(parents=True)
    with Cluster() as pg:
        make(Pair(pg))

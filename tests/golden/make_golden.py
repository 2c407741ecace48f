"""Makes a set of golden files in the directory that is given. A set that has been released is never made again.

    scripts/with-install python3 -m tests.golden.make_golden tests/golden/format-1
"""

import gzip
import shutil
import struct
import sys
from pathlib import Path

import zstandard
from xxhash import xxh3_64_intdigest as xxh3

from tests.conftest import Pair
from tests.harness.cluster import Cluster, sections

HISTORY = sections(Path(__file__).parent / "history.sql")


def frame(payload, version=1, kind=2, flags=0, number=1, length=None):
    header = b"\xf5CHG" + struct.pack("<BBHII", version, kind, flags, number, length or len(payload))
    header += struct.pack("<Q", xxh3(header))[:4]
    return header + payload + struct.pack("<QB", xxh3(header + payload), 0x1E)


def make_good(db, good):
    db.pg.script("source", HISTORY["before"])
    db.create_slot("stream")
    db.capture()
    for part in ("first", "second", "third"):
        db.pg.script("source", HISTORY[part])
        db.capture()
        if part == "second":
            db.apply("--sync-schema", db.spool)
            dump = db.pg.run("pg_dump", "--no-owner", "--no-toast-compression", "target").decode()
            kept = [line for line in dump.split("\n") if not line.startswith(("--", "\\restrict", "\\unrestrict"))]
            (good.parent / "target.sql").write_text("\n".join(kept).replace("\n\n\n", "\n"))
    frames = [message + b"\n" for message in db.messages("stream")]
    (good / "stream.chg").write_bytes(b"".join(frames[:3]) + frames[3][:40] + b"".join(frames))
    shutil.copytree(db.spool, good / "spool")
    db.changecat("compact", "-o", good / "net.chg", db.spool)
    db.changecat("undo", "--table=every", "--op=delete", "-o", good / "patch.chg", db.spool)
    shutil.copytree(db.spool, good / "pruned")
    db.changecat("prune", "--before", db.lines("dump", db.batches()[2])[0]["commit_lsn"], good / "pruned")
    db.stream.write_bytes(b"".join(frames[:2]) + frames[2][:-5] + b"rot" + b"".join(frames[3:]))
    db.pg.attempt("changecat", "recover", "-o", good / "recovered.chg", db.stream)
    db.pg.script("source", HISTORY["large"])
    (good / "large.chg").write_bytes(b"".join(db.messages("stream")))
    return frames


def make_latin1(pg, good):
    db = Pair(pg, "LATIN1")
    db.create_slot()
    db.source("""CREATE TABLE "café" (v text); INSERT INTO "café" VALUES ('crème')""")
    (good / "latin1.chg").write_bytes(b"".join(db.messages()))


def make_bad(frames, sealed, bad):
    contents = {
        "empty": b"",
        "foreign": b'{"change": []}\n',
        "flipped": b"".join(frames[:2]) + frames[2][:30] + bytes([frames[2][30] ^ 4]) + frames[2][31:],
        "lost-frame": b"".join(frames[:2] + frames[3:5]),
        "cut-sealed": sealed[:-45],
        "unknown-version": frames[0] + frame(b"", version=255),
        "unknown-flag": frames[0] + frame(b"", flags=0x80),
        "too-long": frames[0] + frame(b"", length=1 << 31),
        "bomb": frames[0] + frame(zstandard.compress(bytes(65 << 20)), flags=1),
    }
    for name, content in contents.items():
        (bad / f"{name}.chg").write_bytes(content)


def main(top):
    good, bad = top / "good", top / "bad"
    good.mkdir(parents=True)
    bad.mkdir()
    with Cluster() as pg:
        db = Pair(pg)
        make_bad(make_good(db, good), db.batches()[1].read_bytes(), bad)
        db.close()
        make_latin1(pg, good)
        for path in list(good.iterdir()):
            lines = pg.run("changecat", "dump", "--format=json", path)
            path.with_suffix(".json.gz").write_bytes(gzip.compress(lines, mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

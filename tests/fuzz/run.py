"""Usage: run.py DIRECTORY SECONDS FUZZER...

Runs the fuzzers in DIRECTORY side by side, seeded from the golden files and from the inputs in findings/, which
once broke something. Their corpora and new findings stay in DIRECTORY.
"""

import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import lz4.block
import zstandard

GOLDEN = Path(__file__).parent.parent / "golden"
SELECTORS = [
    'nOrders\n@public.ord*,"A""b".x|y\nAs.parent\nBorders.text\nCinsert,update\nDnone,there',
    "E7,8\nFint4=1\nFdate=2027-01-02",
    "G2027-01-02T14:00:05.5+01:00\nH0/16B3748\nG14:05\nHyesterday 2pm UTC\nFnumeric=1.50\nFuuid=0123\nFbool=yes",
    "mpublic.*=copy.*\nmorders=flat\nbFOR VALUES FROM (MINVALUE, 'a''b') TO (1.5, NULL)\nbDEFAULT",
    "bFOR VALUES WITH (modulus 4, remainder 1)\nbFOR VALUES IN (true, '-1')",
]


def uncompressed(content):
    """Mutations get further in payloads that are not compressed. The fuzzers repair the checksums."""
    out, at = b"", 0
    while (start := content.find(b"\xf5CHG", at)) >= 0 and start + 20 <= len(content):
        flags, number, length = struct.unpack_from("<HII", content, start + 6)
        payload = content[start + 20 : start + 20 + length]
        if flags & 3 == 1 and content[start + 28 + length : start + 29 + length] == b"\x1e":
            payload, flags = zstandard.decompress(payload), flags - 1
        out += content[at : start + 6] + struct.pack("<HIII", flags, number, len(payload), 0) + payload
        at = start + 20 + length
    return out + content[at:]


def spool_as_input(directory):
    names = {path: int(path.name[:10]) + (32 if "base" in path.name else 0) for path in directory.glob("*.chg")}
    files = b"".join(b"@@" + bytes([name]) + path.read_bytes() for path, name in names.items())
    return b"@@c" + (directory / "control").read_bytes() + files


def pgoutput_transaction(form, is_streamed):
    """As fuzz_pgoutput takes it: each message after its size."""
    oid = struct.pack(">I", 16384)
    columns = b"".join(b"\1" + name + bytes(9) for name in (b"id", b"amount", b"doc", b"note"))
    values = (b"7", b"1.5", b"{}", b"") if form == b"t" else (oid, struct.pack(">5H", 1, 0, 0, 0, 7), b"\1{}", b"a")
    row = b"\0\4" + b"".join(form + struct.pack(">I", len(value)) + value for value in values)
    messages = [
        b"B" + struct.pack(">QQI", 100, 1, 7),
        b"O" + bytes(8) + b"origin\0",
        b"R" + oid + b"public\0t\0f\0\4" + columns,
        b"I" + oid + b"N" + row,
        b"U" + oid + b"O" + row + b"N\0\4nuun",
        b"D" + oid + b"K" + row,
        b"T\0\0\0\1\3" + oid,
        b"M\1" + bytes(8) + b"prefix\0\0\0\0\1x",
        b"C\0" + struct.pack(">QQQ", 100, 120, 1),
    ]
    if is_streamed:
        top, sub = struct.pack(">I", 7), struct.pack(">I", 8)
        block = [message[:1] + top + message[1:] for message in messages[2:-2]]
        undone = [b"S" + top + b"\0", b"I" + sub + oid + b"N" + row, b"E", b"A" + top + sub]
        messages = [b"S" + top + b"\1", messages[1], *block, b"E", *undone, b"c" + top + messages[-1][1:]]
    return b"".join(bytes([len(message)]) + message for message in messages)


def seeds(fuzzer):
    if fuzzer == "fuzz_selector":
        return [text.encode() for text in SELECTORS]
    if fuzzer == "fuzz_pgoutput":
        return [pgoutput_transaction(form, is_streamed) for form in (b"t", b"b") for is_streamed in (False, True)]
    if fuzzer == "fuzz_stored":
        return [
            struct.pack("<I", 300) + lz4.block.compress(b"abc" * 100, store_size=False),
            b"\x15\0\0\0\x08abc\x0f\x03\0",
        ]
    if fuzzer == "fuzz_spool":
        spools = [control.parent for control in sorted(GOLDEN.glob("*/good/*/control"))]
        return [spool_as_input(spool) + bytes([way]) for spool in spools for way in (*range(16), 64, 81, 98)]
    files = [path.read_bytes() for path in GOLDEN.glob("*/good/**/*.chg") if path.name != "large.chg"]
    return [uncompressed(content) + bytes([way]) for content in files for way in range(12)]


def start(directory, fuzzer, seconds, scratch):
    corpus = directory / f"{fuzzer}.corpus"
    corpus.mkdir(exist_ok=True)
    findings = [path.read_bytes() for path in sorted(Path(__file__).parent.glob(f"findings/{fuzzer}-*"))]
    for number, seed in enumerate(seeds(fuzzer) + findings):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = [f"-max_total_time={seconds}", "-seed=1", "-timeout=120", "-malloc_limit_mb=1100", "-print_final_stats=1"]
    command = [directory / fuzzer, corpus, *limits, f"-artifact_prefix={directory / fuzzer}-"]
    with (directory / f"{fuzzer}.log").open("w") as log:
        return subprocess.Popen(command, stderr=log, env=os.environ | {"TMPDIR": scratch})


def main(directory, seconds, *fuzzers):
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for fuzzer, process in [(fuzzer, start(Path(directory), fuzzer, seconds, scratch)) for fuzzer in fuzzers]:
            failed = process.wait() != 0
            log = Path(directory, f"{fuzzer}.log").read_text(errors="replace")
            executions = re.findall(r"number_of_executed_units: (\d+)", log)
            print(f"{fuzzer}: {log[-6000:]}" if failed else f"{fuzzer}: {int(executions[0]):,} executions, no finding")
            failures += failed
    sys.exit(failures)


main(*sys.argv[1:])

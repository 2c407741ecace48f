"""Timing commands and reading their peak memory."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.harness.cluster import Cluster

SETTINGS: dict[str, object] = {
    "shared_buffers": "2GB",
    "max_connections": 100,
    "max_wal_size": "20GB",
    "checkpoint_timeout": "1h",
    "fsync": "on",
}


@dataclass
class Usage:
    seconds: float
    megabytes: float


def timed(pg: Cluster, *arguments: object) -> Usage:
    """Runs a command with its output thrown away. GNU time reports the memory, since a fork would count ours."""
    report = pg.root / "usage"
    began = time.perf_counter()
    with open(os.devnull, "wb") as nowhere:
        done = subprocess.run(
            ["time", "-f", "%M", "-o", str(report), *pg.command(arguments)],
            stdout=nowhere,
            stderr=subprocess.PIPE,
            env=pg.env,
        )
    seconds = time.perf_counter() - began
    if done.returncode:
        raise RuntimeError(f"{arguments[0]} failed: {done.stderr.decode()}")
    return Usage(seconds, int(report.read_text()) / 1024)


def stopwatch(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in path.glob("*.chg")) if path.is_dir() else path.stat().st_size


def fresh(path: Path) -> Path:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    return path

"""A throwaway PostgreSQL cluster that listens only on a private socket."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import psycopg2

T = TypeVar("T")
Rows = list[tuple[Any, ...]]
Session = Callable[[str], Rows]

AS_ROOT = os.geteuid() == 0
PLUGINS = "pgoutput, test_decoding, wal2json, decoderbufs, pgrepack_fmt"
DEFAULTS: dict[str, object] = {
    "listen_addresses": "",
    "wal_level": "logical",
    "max_replication_slots": 20,
    "max_worker_processes": 16,
    "max_prepared_transactions": 10,
    # With little shared memory, each of the many short sessions starts and ends sooner.
    "shared_buffers": "8MB",
    "max_connections": 50,
    "autovacuum": "off",
    "fsync": "off",
    "timezone": "UTC",
    "wal_retrieve_retry_interval": "10ms",
}
EXACT_OUTPUT = """SET datestyle = ISO; SET intervalstyle = postgres; SET timezone = UTC; SET extra_float_digits = 3;
                  SET bytea_output = hex; SET search_path = pg_catalog"""
USER_TABLES = """
    SELECT c.oid::regclass::text, ARRAY(SELECT quote_ident(attname) FROM pg_attribute
                                        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                                        ORDER BY textsend(attname))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind = 'r' AND relpersistence = 'p' AND nspname !~ '^(pg_|information_schema$|changefile$)'"""


class CommandFailed(Exception):
    def __init__(self, done: subprocess.CompletedProcess[bytes]) -> None:
        self.status = done.returncode
        self.output = done.stdout.decode(errors="replace")
        self.errors = done.stderr.decode(errors="replace")
        super().__init__(f"{Path(done.args[0]).name} ended with status {self.status}: {self.errors}")


def wait_for(condition: Callable[[], T], seconds: float = 30, pause: float = 0.01) -> T:
    """Looks less often as the wait grows long, since each look may cost a connection."""
    began = time.monotonic()
    while not (result := condition()):
        if (waited := time.monotonic() - began) > seconds:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(max(pause, min(waited / 5, 0.25)))
    return result


def sections(path: Path) -> dict[str, bytes]:
    """The parts of an SQL file that begin with lines such as `-- @changes`. What comes before them is "head"."""
    head, *rest = re.split(rb"^-- @(\w+)\n", path.read_bytes(), flags=re.M)
    return {"head": head} | {name.decode(): text for name, text in zip(rest[::2], rest[1::2])}


def server_environment() -> dict[str, str]:
    """ASan's runtime, if the plugin is built with it."""
    if runtime := os.environ.get("SERVER_PRELOAD"):
        # A server frees nothing at its end, and with the default quarantine each backend crawls through fresh pages.
        options = ":detect_leaks=0:quarantine_size_mb=8:malloc_context_size=2:allocator_release_to_os_interval_ms=-1"
        return {"LD_PRELOAD": runtime, "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + options}
    return {}


def drop_database(rows: Session, name: str) -> None:
    in_use = f"SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE active AND database = '{name}'"
    wait_for(lambda: not rows(in_use))
    rows(f"DROP DATABASE IF EXISTS {name} (FORCE)")


class Cluster:
    def __init__(self, bindir: str | None = None, copy_of: Cluster | None = None, **settings: object) -> None:
        self.bin = Path(bindir or os.environ["PG_BINDIR"])
        self.root = Path(tempfile.mkdtemp(prefix="pgrepack-"))
        self.data = self.root / "data"
        self.log = self.root / "server.log"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        self.env |= {"PGHOST": str(self.root), "PGUSER": "postgres", "TZ": "UTC"}
        self.children: list[subprocess.Popen[bytes]] = []
        if AS_ROOT:
            shutil.chown(self.root, "postgres")
        if copy_of:
            self.as_owner("pg_basebackup", "-h", copy_of.root, "-D", self.data, "-c", "fast", "--no-sync", "-R")
        else:
            self.initialize()
        self.major = int((self.data / "PG_VERSION").read_text())

        # A server that lacks the setting would refuse to start with it.
        self.limits_plugins = "output_plugin_libraries" in (self.data / "postgresql.conf").read_text()
        allowed: dict[str, object] = {"output_plugin_libraries": PLUGINS} if self.limits_plugins else {}
        self.configure(**DEFAULTS | allowed | {"unix_socket_directories": self.root} | settings)
        self.control("start")

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        self.end_children()
        if (self.data / "postmaster.pid").exists():
            self.control("stop", "-m", "immediate")
        shutil.rmtree(self.root)

    def initialize(self) -> None:
        self.as_owner("initdb", "-N", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-locale", self.data)

    def configure(self, **settings: object) -> None:
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def as_owner(self, program: str, *arguments: object, **env: str) -> bytes:
        prefix = ["runuser", "-u", "postgres", "--"] if AS_ROOT else []
        return self.run(*prefix, "env", *map("=".join, env.items()), self.bin / program, *arguments)

    def control(self, *arguments: str) -> None:
        self.as_owner("pg_ctl", "-D", self.data, "-l", self.log, *arguments, **server_environment())

    def crash(self) -> None:
        self.control("restart", "-m", "immediate")

    def command(self, arguments: tuple[object, ...]) -> list[str]:
        own = self.bin / str(arguments[0])
        return [str(own if own.exists() else arguments[0]), *map(str, arguments[1:])]

    def attempt(self, *arguments: object, stdin: bytes = b"", **env: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            self.command(arguments), input=stdin, capture_output=True, env=self.env | env, cwd="/", timeout=900
        )

    def run(self, *arguments: object, stdin: bytes = b"", **env: str) -> bytes:
        done = self.attempt(*arguments, stdin=stdin, **env)
        if done.returncode:
            raise CommandFailed(done)
        return done.stdout

    def spawn(self, *arguments: object, **options: Any) -> subprocess.Popen[bytes]:
        defaults: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": self.env}
        self.children.append(subprocess.Popen(self.command(arguments), cwd="/", **defaults | options))
        return self.children[-1]

    def end_children(self) -> None:
        for child in self.children:
            child.kill()
            child.communicate()
        self.children.clear()

    def connect(self, database: str, user: str = "postgres") -> Any:
        connection = psycopg2.connect(host=str(self.root), dbname=database, user=user, client_encoding="UTF8")
        connection.autocommit = True
        return connection

    def address(self, database: str, user: str = "postgres") -> str:
        return f"host={self.root} dbname={database} user={user}"

    @contextlib.contextmanager
    def session(self, database: str, user: str = "postgres") -> Iterator[Session]:
        """Like `rows`, for several queries in one connection, which costs more than most queries do."""

        def rows(query: str) -> Rows:
            cursor.execute(query)
            return list(cursor) if cursor.description is not None else []

        with contextlib.closing(self.connect(database, user)) as connection, connection.cursor() as cursor:
            yield rows

    def rows(self, database: str, query: str, user: str = "postgres") -> Rows:
        """Runs the statements as one transaction, and gives the rows of the last."""
        with self.session(database, user) as rows:
            return rows(query)

    def value(self, database: str, query: str, user: str = "postgres") -> Any:
        return self.rows(database, query, user)[0][0]

    def script(self, database: str, text: bytes | str, *options: str) -> bytes:
        """Runs each statement on its own, as psql does."""
        source = text.encode() if isinstance(text, str) else text
        return self.run(
            "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-d", database, *options, stdin=source, PGCLIENTENCODING="UTF8"
        )

    def wal_end(self, database: str) -> str:
        """The end of WAL, after a commit that flushes all before it."""
        with self.session(database) as rows:
            rows("SET synchronous_commit = on; SELECT pg_logical_emit_message(true, 'flush', '')")
            return str(rows("SELECT pg_current_wal_flush_lsn()")[0][0])

    def drop_database(self, name: str) -> None:
        with self.session("postgres") as rows:
            drop_database(rows, name)

    def schema(self, database: str, *options: str) -> list[str]:
        """What pg_dump says of it, without apply's own state."""
        text = self.run("pg_dump", "--schema-only", "--exclude-schema=changefile", "-EUTF8", *options, database)
        return [line for line in text.decode().splitlines() if line and not line.startswith(("--", "\\"))]

    def contents(self, database: str, like: str | None = None) -> dict[str, tuple[Any, ...]]:
        """Each table's row count and a digest, in which the order of rows and columns is no matter.

        With `like`, only the tables and columns that this other database has are taken.
        """
        with self.session(database) as rows:
            [(encoding,)] = rows(f"{EXACT_OUTPUT}; SHOW server_encoding")
            tables = self.rows(like, f"{EXACT_OUTPUT}; {USER_TABLES}") if like else rows(USER_TABLES)
            digests = [
                f"""SELECT {place}, count(*), sum(('x' || left(md5(convert_to(ROW({", ".join(columns)})::text,
                    '{encoding if encoding == "SQL_ASCII" else "UTF8"}')), 15))::bit(60)::bigint) FROM ONLY {name}"""
                for place, (name, columns) in enumerate(tables)
            ]
            found: dict[str, tuple[Any, ...]] = {}
            for first in range(0, len(digests), 200):
                query = " UNION ALL ".join(digests[first:][:200])
                found |= {tables[place][0]: tuple(rest) for place, *rest in rows(query)}
            return found


class CopiedCluster(Cluster):
    """Runs initdb once, and keeps its result in `blank`. All that are made from it have one system identifier."""

    def __init__(self, blank: Path, **settings: Any) -> None:
        self.blank = blank
        super().__init__(**settings)

    def initialize(self) -> None:
        if self.blank.exists():
            self.run("cp", "-a", self.blank, self.data)
        else:
            super().initialize()
            self.run("cp", "-a", self.data, self.blank)

"""One workload through every interface and its peers, each on a copy of the same slot."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.measure import fresh, size_of, stopwatch, timed
from tests.harness.cluster import Cluster, sections, wait_for
from tests.harness.kafka import Brokers

ENGINES = os.environ.get("ENGINES_PYTHON", "")  # one that has pyarrow and DuckDB
NEED_ENGINES = {"JSON by DuckDB", "parquet", "Arrow", "Python"}
WORKLOADS = Path(__file__).parent / "workloads"
OPTIONS: dict[str, dict[str, str]] = {
    "pgoutput": {"proto_version": "2", "publication_names": "everything", "binary": "true", "streaming": "on"},
    "wal2json": {"format-version": "2"},
    "decoderbufs": {},
    "pgrepack_fmt": {},
}


class Workload:
    def __init__(self, pg: Cluster, name: str, scale: int) -> None:
        self.pg = pg
        self.bytes: dict[str, int] = {}
        self.megabytes: dict[str, float] = {}
        self.stream = pg.root / "pgrepack_fmt.out"
        self.spool = pg.root / "spool"
        self.checked: set[tuple[str, ...]] = set()
        parts = sections(WORKLOADS / f"{name}.sql")
        pg.rows("postgres", "CREATE DATABASE start")
        pg.script("start", parts["both"] + b"CREATE TABLE finish (done bool);", "-v", f"n={scale}")
        pg.rows("postgres", "CREATE DATABASE source TEMPLATE start")
        pg.rows("source", "CREATE EXTENSION pgrepack_fmt; CREATE PUBLICATION everything FOR ALL TABLES")
        pg.rows("source", "SELECT pg_create_logical_replication_slot('start', 'pgoutput')")
        pg.script("source", parts["changes"], "-v", f"n={scale}")
        pg.rows("source", "INSERT INTO finish VALUES (true)")
        self.end = pg.value("source", "SELECT pg_current_wal_flush_lsn()")
        pg.rows("postgres", "CHECKPOINT")

    @contextmanager
    def slot(self, plugin: str) -> Iterator[None]:
        self.pg.rows("source", f"SELECT pg_copy_logical_replication_slot('start', 'copy', false, '{plugin}')")
        yield
        wait_for(lambda: not self.pg.rows("source", "SELECT FROM pg_replication_slots WHERE active"))
        self.pg.rows("source", "SELECT pg_drop_replication_slot('copy')")

    def receiver(self, plugin: str, file: object) -> list[object]:
        options = [f"--option={name}={value}" for name, value in OPTIONS[plugin].items()]
        return ["pg_recvlogical", "-dsource", "-Scopy", "--start", "-F0", f"-E{self.end}", "-f", file, *options]

    def receive(self, plugin: str) -> float:
        file = fresh(self.pg.root / f"{plugin}.out")
        with self.slot(plugin):
            seconds = timed(self.pg, *self.receiver(plugin, file)).seconds
        self.bytes[plugin] = size_of(file)
        if file != self.stream:
            file.unlink()
        return seconds

    def receive_through_zstd(self) -> float:
        file = fresh(self.pg.root / "pgoutput.zst")
        pipeline = f"{shlex.join(self.pg.command(tuple(self.receiver('pgoutput', '-'))))} | zstd -1 -q -o {file}"
        with self.slot("pgoutput"):
            seconds = timed(self.pg, "sh", "-c", pipeline).seconds
        self.bytes["pgoutput | zstd"] = size_of(file)
        return seconds

    def peek(self, plugin: str) -> float:
        options = "".join(f", '{name}', '{value}'" for name, value in OPTIONS[plugin].items())
        query = (
            f"SELECT sum(length(data)) FROM pg_logical_slot_peek_binary_changes('copy', '{self.end}', NULL{options})"
        )
        with self.slot(plugin), self.pg.connect("source").cursor() as cursor:
            return stopwatch(lambda: cursor.execute(query))

    def capture(self, name: str = "capture", plugin: str = "pgrepack_fmt", *options: str) -> float:
        command = ("changecat", "capture", "-dsource", "-Scopy", f"--plugin={plugin}", *options, f"-E{self.end}")
        with self.slot(plugin):
            usage = timed(self.pg, *command, "-D", fresh(self.spool))
        self.bytes[name] = size_of(self.spool)
        self.megabytes[name] = usage.megabytes
        return usage.seconds

    def worker(self) -> float:
        with self.pg.connect("source").cursor() as cursor:
            seconds = stopwatch(lambda: cursor.execute("SELECT pgrepack_fmt.spool_start('w', from_slot => 'start')"))
            directory = Path(cursor.fetchone()[0])
            seconds += stopwatch(lambda: cursor.execute(f"SELECT pgrepack_fmt.spool_cut('w', '{self.end}')"))
            self.bytes["worker"] = size_of(directory)
            cursor.execute("SELECT pgrepack_fmt.spool_drop('w', delete_files => true)")
        return seconds

    @contextmanager
    def target(self) -> Iterator[None]:
        self.pg.rows("postgres", "CREATE DATABASE target TEMPLATE start")
        self.pg.rows("postgres", "CHECKPOINT")
        yield
        self.pg.drop_database("target")

    def subscribe(self) -> float:
        def finished() -> bool:
            cursor.execute("TABLE finish")
            return bool(cursor.rowcount)

        with self.target(), self.slot("pgoutput"), self.pg.connect("target").cursor() as cursor:
            cursor.execute(
                f"""CREATE SUBSCRIPTION copy CONNECTION '{self.pg.address("source")}' PUBLICATION everything
                    WITH (create_slot = false, copy_data = false, binary = true, streaming = on,
                          enabled = false)"""
            )
            cursor.execute("ALTER SUBSCRIPTION copy ENABLE")
            seconds = stopwatch(lambda: wait_for(finished, seconds=900, pause=0.005))
            self.pg.script("target", "ALTER SUBSCRIPTION copy DISABLE; ALTER SUBSCRIPTION copy SET (slot_name = NONE);")
            cursor.execute("DROP SUBSCRIPTION copy")
        return seconds

    def apply(self, *options: str) -> float:
        with self.target():
            usage = timed(self.pg, "changecat", "apply", "-dtarget", *options, self.spool)
            if options not in self.checked and self.pg.contents("target") != self.pg.contents("source"):
                raise RuntimeError("the target differs from the source")
            self.checked.add(options)
        self.megabytes[" ".join(("apply", *options))] = usage.megabytes
        return usage.seconds

    def changecat(self, *arguments: object) -> float:
        return timed(self.pg, "changecat", *arguments).seconds

    def receive_into_kafka(self) -> float:
        with self.slot("wal2json"), Brokers(1) as brokers:
            kcat = f"kcat -P -b {brokers.address} -t changes -z lz4 -X enable.idempotence=true"
            receiver = shlex.join(self.pg.command(tuple(self.receiver("wal2json", "-"))))
            return timed(self.pg, "sh", "-c", f"{receiver} | {kcat}").seconds

    def publish(self) -> float:
        with Brokers(1) as brokers:
            usage = timed(self.pg, "changecat", "publish", "--brokers", brokers.address, self.spool)
        self.changecat("forget", "--consumer=kafka", self.spool)
        self.megabytes["publish"] = usage.megabytes
        return usage.seconds

    def python(self, code: str) -> float:
        tables = [
            name
            for (name,) in self.pg.rows(
                "source",
                """SELECT relid::regclass::text FROM pg_stat_user_tables
                   WHERE n_tup_ins + n_tup_upd + n_tup_del > 0 AND schemaname = 'public'""",
            )
        ]
        return timed(
            self.pg, ENGINES, "-c", f"import changefile; spool, tables = {str(self.spool)!r}, {tables}\n{code}"
        ).seconds

    def convert_json(self) -> float:
        """Into one file. The lines are there, and DuckDB has inferred their types, before the clock starts."""
        lines, output = self.pg.root / "lines.json", self.pg.root / "lines.parquet"
        timed(self.pg, "sh", "-c", f"changecat dump --format=json --op=insert,update,delete {self.spool} >{lines}")
        inferred = f"duckdb.read_json('{lines}', sample_size=-1)"
        describe = f"import duckdb; r = {inferred}; print(dict(zip(r.columns, map(str, r.types))))"
        types = self.pg.run(ENGINES, "-c", describe).decode()
        convert = f"import duckdb; duckdb.read_json('{lines}', columns={types}).to_parquet('{output}')"
        seconds = timed(self.pg, ENGINES, "-c", convert).seconds
        self.bytes["JSON by DuckDB"] = size_of(output)
        return seconds

    def write_parquet(self) -> float:
        folder = fresh(self.pg.root / "lake")
        usage = timed(self.pg, ENGINES, "-m", "changefile", "parquet", self.spool, folder)
        self.bytes["parquet"] = sum(map(size_of, folder.glob("*/*/*.parquet")))
        self.megabytes["parquet"] = usage.megabytes
        return usage.seconds

    def contenders(self) -> dict[str, Callable[[], float]]:
        """In an order in which each finds the files that it reads."""
        output = ("--force", "-o", self.pg.root / "out.chg")
        return {
            "pgoutput": lambda: self.receive("pgoutput"),
            "pgrepack_fmt": lambda: self.receive("pgrepack_fmt"),
            "wal2json": lambda: self.receive("wal2json"),
            "decoderbufs": lambda: self.receive("decoderbufs"),
            "pgoutput by SQL": lambda: self.peek("pgoutput"),
            "pgrepack_fmt by SQL": lambda: self.peek("pgrepack_fmt"),
            "pgoutput | zstd": self.receive_through_zstd,
            "capture from pgoutput": lambda: self.capture(
                "capture from pgoutput", "pgoutput", "--publication=everything"
            ),
            "capture": self.capture,
            "worker": self.worker,
            "subscription": self.subscribe,
            "apply": self.apply,
            "apply -j2": lambda: self.apply("-j2"),
            "library": lambda: timed(self.pg, "read_rows", self.stream).seconds,
            "dump json": lambda: self.changecat("dump", "--format=json", self.stream),
            "dump wal2json": lambda: self.changecat("dump", "--format=wal2json", self.stream),
            "dump debezium": lambda: self.changecat("dump", "--format=debezium", self.spool),
            "wal2json | kcat": self.receive_into_kafka,
            "publish": self.publish,
            "JSON by DuckDB": self.convert_json,
            "parquet": self.write_parquet,
            "Arrow": lambda: self.python(
                "import pyarrow\nfor name in tables: pyarrow.table(changefile.read(spool, name))"
            ),
            "Python": lambda: self.python("for change in changefile.read(spool): pass"),
            "dump text": lambda: self.changecat("dump", self.spool),
            "dump sql": lambda: self.changecat("dump", "--format=sql", self.spool),
            "verify": lambda: self.changecat("verify", self.spool),
            "info": lambda: self.changecat("info", self.spool),
            "filter": lambda: self.changecat("filter", *output, self.stream),
            "compact": lambda: self.changecat("compact", *output, self.spool),
            "recover": lambda: self.changecat("recover", *output, self.spool),
        }

"""Writes PostgreSQL's changes as Parquet files, and the SQL that reads them."""

from __future__ import annotations

import argparse
import os
import re
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

from changefile import Error, __version__, views
from changefile.folder import Folder
from changefile.gaps import Position, has_gap
from changefile.parquet import load_pyarrow, write_parquet

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def say(text: str, kind: str = "") -> None:
    if text:
        print(f"changefile: {kind}{text}", file=sys.stderr, flush=True)


def seconds(text: str) -> float:
    if not 0 < (number := float(text)) < 1e9:
        raise ValueError
    return number


def folder(text: str) -> Path:
    if re.match(r"\w+://", text):
        raise argparse.ArgumentTypeError(f"{text} is a URL; give a local folder, and copy its files from there")
    if os.path.exists(text) and not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m changefile", description=__doc__)
    parser.add_argument("--version", action="version", version=f"changefile {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    parquet = commands.add_parser("parquet", help="write a folder for each table, by day, and go on where it stopped")
    parquet.add_argument("input", metavar="INPUT", nargs="+", help="a spool, or change files")
    parquet.add_argument("folder", metavar="OUT_DIR", type=folder)
    parquet.add_argument("-t", "--table", metavar="NAMES", action="append", default=[], help="only these tables")
    parquet.add_argument("-T", "--exclude-table", metavar="NAMES", action="append", default=[], help="not these")
    parquet.add_argument("-s", "--start", metavar="WHEN", help="pass over what comes before this LSN or time")
    parquet.add_argument("-e", "--end", metavar="WHEN", help="stop at this LSN or time")
    parquet.add_argument("-f", "--follow", action="store_true", help="wait for more at the end of the input")
    parquet.add_argument("--every", metavar="SECONDS", type=seconds, default=60, help="with --follow; default 60")
    parquet.add_argument("--consumer", metavar="NAME", help="its name in the spool; default parquet-OUT_DIR")
    parquet.add_argument("--group-access", action="store_true", help="let the group read the files")
    parquet.add_argument("-q", "--quiet", action="store_true", help="print nothing but errors")
    printing = commands.add_parser("views", help="print DuckDB's views of each table's present rows")
    printing.add_argument("folder", metavar="OUT_DIR", type=folder)
    return parser.parse_args()


def run_parquet(options: argparse.Namespace) -> int:
    stops: list[int] = []

    def ask_to_stop(number: int, _: object) -> None:
        """A second signal ends the program at once, which is safe too."""
        stops.append(number)
        signal.signal(number, signal.SIG_DFL)

    def warn_of_gap(former: Position) -> bool:
        if (found := has_gap(options.input, options.start, former)) and not options.quiet:
            say(f"the files lack changes after {former}; a table's view needs a snapshot after that", "warning: ")
        return found

    if not find_spec("pyarrow"):
        load_pyarrow()  # fails before there is a consumer, which would hold back prune
    for number in STOP_SIGNALS:
        signal.signal(number, ask_to_stop)
    os.umask(0o027 if options.group_access else 0o077)
    selection = [(rule, names) for rule in ("table", "exclude_table") for names in sorted(getattr(options, rule))]
    bounds = [(rule, when) for rule in ("start", "end") if (when := getattr(options, rule)) is not None]
    consumer = options.consumer or re.sub(r"[^\w.-]", "_", f"parquet-{options.folder.resolve().name}", 0, re.A)[:63]
    written = write_parquet(
        options.input,
        selection + bounds,
        Folder(options.folder, [list(rule) for rule in selection], warn_of_gap),
        consumer,
        options.every if options.follow else None,
        lambda line: None if options.quiet else say(line),
        lambda: bool(stops),
    )
    if not options.quiet:
        rest = "; the same command goes on from here" if stops else ""
        say(
            f"wrote {written.rows} row{'s'[written.rows == 1:]} in {written.files} file{'s'[written.files == 1:]}{rest}"
        )
    return 3 if stops and not options.follow else 0


def main() -> int:
    options = parse_arguments()
    try:
        if options.command == "parquet":
            return run_parquet(options)
        load_pyarrow()
        sys.stdout.buffer.write(os.fsencode(views(options.folder)))
        return 0
    except Error as error:
        for text, kind in ((error.message, "error: "), (error.detail, "detail: "), (error.hint, "hint: ")):
            say(text, kind)
        return error.status
    except OSError as error:
        say(f'could not use "{error.filename or options.folder}": {error.strerror or error}', "error: ")
        return 3


sys.exit(main())

"""Times each workload beside the peers, and prints times, bytes and ratios."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from bench import report, scenarios
from bench.compare import compare
from bench.features import features
from bench.measure import SETTINGS
from bench.move import clone
from bench.workload import ENGINES, NEED_ENGINES, WORKLOADS, Workload
from tests.harness.cluster import Cluster

SCENARIOS = scenarios.SCENARIOS | {"features": features, "clone": clone, "compare": compare}
HEADLINE = ["bulk", "oltp", "churn", "docs"]
SLOW_PEERS = {"wal2json", "wal2json | kcat", "decoderbufs"}


def run_workload(name: str, options: argparse.Namespace) -> report.Result:
    with Cluster(None, None, **SETTINGS) as pg:
        workload = Workload(pg, name, options.scale)
        result = report.Result({}, workload.bytes, workload.megabytes)
        for turn in range(options.runs):
            for contender, run in workload.contenders().items():
                if (options.only and contender not in options.only.split(",")) or (turn and contender in SLOW_PEERS):
                    continue
                if contender in NEED_ENGINES and not ENGINES:
                    continue
                try:
                    result.seconds[contender] = min(run(), result.seconds.get(contender, float("inf")))
                except RuntimeError as error:
                    if contender not in SLOW_PEERS:
                        raise
                    print(f"{contender} could not decode {name}: {error}", file=sys.stderr)
    return result


def main() -> None:
    workloads = HEADLINE + sorted({path.stem for path in WORKLOADS.glob("*.sql")} - set(HEADLINE))
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join([*workloads, *SCENARIOS])}; default all")
    parser.add_argument("--scale", type=int, default=1000, help="the workloads' n; default 1000, their full size")
    parser.add_argument("--runs", type=int, default=3, help="the best of so many is taken; default 3")
    parser.add_argument("--only", help="contenders, with commas between them")
    parser.add_argument("--chart", type=Path, help="where to draw the four headline workloads, as SVG")
    options = parser.parse_args()
    names = options.names or [*workloads, *SCENARIOS]
    if unknown := set(names) - {*workloads, *SCENARIOS}:
        parser.error(f"unknown: {', '.join(unknown)}")

    results = {}
    for name in names:
        if name in SCENARIOS:
            with Cluster(None, None, **SETTINGS) as pg:
                print(
                    report.table([name, "figure"], [list(row) for row in SCENARIOS[name](pg, options.scale)]) + "\n",
                    flush=True,
                )
        else:
            results[name] = run_workload(name, options)
            print(report.details(name, results[name]) + "\n", flush=True)
    if results:
        print(report.summary(results))
    if options.chart and set(HEADLINE) <= set(results):
        options.chart.write_text(report.chart({name: results[name] for name in HEADLINE}))


main()

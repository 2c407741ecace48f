"""The results as Markdown tables and as one chart."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Result:
    seconds: dict[str, float] = field(default_factory=dict)
    bytes: dict[str, int] = field(default_factory=dict)
    megabytes: dict[str, float] = field(default_factory=dict)


# A heading, the peer, ours, and whether bytes are compared instead of times.
RATIOS = [
    ("stream", "pgoutput", "pgrepack_fmt", False),
    ("SQL", "pgoutput by SQL", "pgrepack_fmt by SQL", False),
    ("capture", "pgoutput", "capture", False),
    ("from pgoutput", "pgoutput", "capture from pgoutput", False),
    ("worker", "pgoutput", "worker", False),
    ("apply", "subscription", "apply", False),
    ("apply -j2", "subscription", "apply -j2", False),
    ("library", "pgoutput", "library", False),
    ("JSON", "wal2json", "dump json", False),
    ("Debezium", "wal2json", "dump debezium", False),
    ("publish", "wal2json | kcat", "publish", False),
    ("Parquet", "JSON by DuckDB", "parquet", False),
    ("stream size", "pgoutput", "pgrepack_fmt", True),
    ("spool size", "pgoutput | zstd", "capture", True),
]
CHARTED = {"stream": "#2a6f97", "capture": "#61a5c2", "apply": "#e07a1f", "spool size": "#6a994e"}


def ratios(result: Result) -> dict[str, float]:
    found = {}
    for heading, peer, ours, by_bytes in RATIOS:
        figures = {name: float(size) for name, size in result.bytes.items()} if by_bytes else result.seconds
        if peer in figures and ours in figures:
            found[heading] = figures[peer] / figures[ours]
    return found


def table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---", *["--:"] * (len(headings) - 1)], *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def details(name: str, result: Result) -> str:
    rows = [
        [
            contender,
            f"{seconds:.3f}",
            f"{result.bytes[contender]:,}" if contender in result.bytes else "",
            f"{result.megabytes[contender]:.0f}" if contender in result.megabytes else "",
        ]
        for contender, seconds in result.seconds.items()
    ]
    return table([name, "seconds", "bytes", "peak MB"], rows)


def summary(results: dict[str, Result]) -> str:
    found = {name: ratios(result) for name, result in results.items()}
    headings = [heading for heading, *_ in RATIOS if any(heading in row for row in found.values())]
    rows = [[name, *(f"{row[h]:.2f}" if h in row else "" for h in headings)] for name, row in found.items()]
    return table(["workload", *headings], rows)


def chart(results: dict[str, Result]) -> str:
    left, top, unit, bar = 70, 58, 62, 13
    shapes = [f'<text x="{left}" y="18" font-weight="bold">Times faster, or smaller, than the built-in peer</text>']
    for place, (heading, color) in enumerate(CHARTED.items()):
        x = left + 120 * place
        shapes.append(
            f'<rect x="{x}" y="30" width="11" height="11" fill="{color}"/><text x="{x + 16}" y="40">{heading}</text>'
        )
    y = top
    for name, result in results.items():
        shapes.append(f'<text x="{left - 8}" y="{y + 2 * bar + 4}" text-anchor="end">{name}</text>')
        for heading, ratio in ratios(result).items():
            if heading in CHARTED:
                end = left + ratio * unit
                shapes.append(
                    f'<rect x="{left}" y="{y}" width="{end - left:.0f}" height="{bar - 2}" fill="{CHARTED[heading]}"/>'
                )
                shapes.append(f'<text x="{end + 4:.0f}" y="{y + bar - 3}" font-size="11">{ratio:.1f}</text>')
                y += bar
        y += bar
    shapes.append(f'<path d="M{left + unit} {top - 4}V{y - 8}" stroke="#222" stroke-dasharray="3"/>')
    shapes.append(f'<text x="{left + unit}" y="{y + 5}" text-anchor="middle" font-size="11">the peer</text>')
    size = f'width="720" height="{y + 14}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])

"""Checks that the C sources depend one way, open with a comment, and keep changecat's options out of the library.

Usage: check_structure.py [TOP]
"""

from __future__ import annotations

import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

# Each may include only those before it. The public headers come first, since every part may include them.
PARTS = (
    "include base codec stream spool merge schema replay render history feed kafka client capture apply move".split()
)
LIBRARY = Path("libchangefile")
PLUGIN = Path("plugin")
FOLDERS = [LIBRARY, PLUGIN, *map(Path, ("tools", "tests", "bench", "examples"))]

COMMENT_OR_LITERAL = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"(?:\s*"(?:\\.|[^"\\\n])*")*|'(?:\\.|[^'\\\n])*'""", re.S
)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">]', re.M)
OPTION = re.compile(r"(?<!-)--[a-z][a-z-]*")

# These rely on the layout that clang-format gives: a definition starts its line, and so does a function's brace.
FUNCTION = re.compile(r"^(?=\w)([^;{}#=\n]*?)\b(?!__attribute__|format\()(\w+)(\([^;{}#]*\)\n\{.*?)^\}", re.M | re.S)
MACRO = re.compile(r"^#define (\w+)((?:\\\n|.)*)", re.M)
INITIALIZER = re.compile(r"= \{.*?\};", re.S)

# A function is called or passed on. A word after a dot or an arrow is a member.
USE = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*")
VARIABLE = re.compile(r"\b(?!return\b|else\b)\w+ \**(\w+)(?: =|[,;)\[])")

# For each file, the files that it depends on, and how.
Graph = dict[Path, dict[Path, str]]


def blanked(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def names_used(code: str) -> set[str]:
    return set(USE.findall(code)) - set(VARIABLE.findall(code))


class Source:
    def __init__(self, top: Path, path: Path) -> None:
        self.path = path
        self.text = (top / path).read_text(errors="replace")
        self.code = COMMENT_OR_LITERAL.sub(lambda found: blanked(found[0]), self.text)
        functions = FUNCTION.findall(self.code)
        self.exported = {name for prefix, name, _ in functions if "static" not in prefix.split()}
        bodies = {name: body for _, name, body in functions} | dict(MACRO.findall(self.code))
        self.uses = {name: names_used(body) for name, body in bodies.items()}
        self.used = set().union(*self.uses.values(), *map(names_used, INITIALIZER.findall(self.code))) - set(bodies)

    def place(self, offset: int) -> str:
        return f"{self.path}:{len(self.text[:offset + 1].splitlines())}"

    def includes(self, sources: dict[Path, Source]) -> Iterator[tuple[str, Path]]:
        """Where it includes a file of the project, and which."""
        for found in INCLUDE.finditer(self.text):
            paths = (
                os.path.normpath(base / found[1]) for base in (self.path.parent, LIBRARY, LIBRARY / "include", PLUGIN)
            )
            included = next((path for path in map(Path, paths) if path in sources), None)
            if included and "#" in self.code[found.start() : found.end()]:
                yield self.place(found.start()), included


def folder_of(path: Path) -> Path:
    """A part of the library, or a folder at the top."""
    return Path(*path.parts[: 2 if LIBRARY in path.parents else 1])


def rank(path: Path) -> int:
    part = folder_of(path).name
    return PARTS.index(part) if LIBRARY in path.parents and part in PARTS else len(PARTS)


def upward_includes(sources: dict[Path, Source]) -> Iterator[str]:
    for path, source in sources.items():
        if LIBRARY in path.parents and rank(path) == len(PARTS):
            yield f"{path}: its folder has no place in the order of parts; add it to PARTS in {Path(__file__).name}"
        for place, included in source.includes(sources):
            if rank(included) > rank(path):
                yield f"{place}: the include of {included} points up"


def through_headers(names: set[str], headers: list[Source]) -> set[str]:
    """What a header's macro or inline function calls counts as called by the file that uses it."""
    more = names.union(*(header.uses[name] for header in headers for name in names & header.uses.keys()))
    return names if more == names else through_headers(more, headers)


def dependencies(folder: Path, sources: dict[Path, Source]) -> Graph:
    inside = {path: source for path, source in sources.items() if folder_of(path) == folder}
    headers = [source for path, source in inside.items() if path.suffix == ".h"]
    graph: Graph = {}
    for path, source in inside.items():
        used = set() if source in headers else through_headers(source.used, headers)
        calls = {other: used & inside[other].exported for other in inside if other != path}
        graph[path] = {other: f"calls {min(names)} in" for other, names in calls.items() if names}
        graph[path] |= {other: "includes" for _, other in source.includes(sources) if other in inside}
    return graph


def shortest_circle(graph: Graph, start: Path) -> list[Path]:
    """From `start` back to it, or empty."""
    routes, seen = deque([[start]]), set()
    while routes:
        route = routes.popleft()
        for path in graph[route[-1]]:
            if path == start:
                return route + [path]
            if path not in seen:
                seen.add(path)
                routes.append(route + [path])
    return []


def circles(sources: dict[Path, Source]) -> Iterator[str]:
    for folder in sorted({folder_of(path) for path in sources if {LIBRARY, PLUGIN} & set(path.parents)}):
        graph = dependencies(folder, sources)
        shown: set[Path] = set()
        for path in graph:
            if path not in shown and (circle := shortest_circle(graph, path)):
                shown.update(circle)
                links = (f"{graph[a][b]} {b.relative_to(folder)}" for a, b in zip(circle, circle[1:]))
                yield f"{path}: a circle: it {', which '.join(links)}"


def missing_comments(sources: dict[Path, Source]) -> Iterator[str]:
    for path, source in sources.items():
        if not source.text.startswith(("/*", "//")):
            yield f"{path}:1: it does not open with a comment on its job"


def options_in_the_library(sources: dict[Path, Source]) -> Iterator[str]:
    for path, source in sources.items():
        for found in COMMENT_OR_LITERAL.finditer(source.text) if LIBRARY in path.parents else []:
            for option in OPTION.findall(re.sub(r'"\s*"', "", found[0])) if found[0].startswith('"') else []:
                yield f"{source.place(found.start())}: a string names {option}; give a cf_reason instead"


def problems(top: Path) -> list[str]:
    paths = sorted(path.relative_to(top) for folder in FOLDERS for path in (top / folder).rglob("*.[ch]"))
    sources = {path: Source(top, path) for path in paths}
    checks = (upward_includes, circles, missing_comments, options_in_the_library)
    return [problem for check in checks for problem in check(sources)]


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent)) or 0)

"""The linter of the sources' structure, on small trees."""

import subprocess
import sys

import pytest

from tests.harness import TOP


def function(name, body="", prefix="void"):
    return f"{prefix} {name}(void)\n{{\n    {body}\n}}\n"


def check(top, files, opening="/* Its job. */\n"):
    for name, text in files.items():
        path = top / name.replace("lib/", "libchangefile/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(opening + text)
    done = subprocess.run([sys.executable, TOP / "scripts/check_structure.py", top], capture_output=True, text=True)
    assert done.returncode == bool(done.stderr)
    return done.stderr.replace("libchangefile/", "lib/").splitlines()


def test_a_sound_tree_passes(tmp_path):
    files = {
        "lib/include/changefile/common.h": "",
        "lib/base/a.h": "#include <changefile/common.h>\nvoid low(void);\nvoid high(void);\n#define LOW() low()\n",
        "lib/base/a.c": '#include "base/a.h"\n/*\n#include "apply/c.h"\n--force */\n'
        + function("low", 'x->high(); x.high(); puts("high() -- a remark"); /* high() */ --count;'),
        "lib/base/b.c": '#include "base/a.h"\n' + function("high", "low(); private(); variable();"),
        "lib/base/private.c": function("high", prefix="static void") + function("private", "high();"),
        "lib/base/variable.c": function("variable", "int high = 1;\n    use(high);"),
        "lib/apply/c.h": '#include "base/a.h"\n',
        "tools/changecat/main.c": function("main", 'puts("--force");'),
    }
    assert check(tmp_path, files) == []


@pytest.mark.parametrize("include", ['"capture/b.h"', "<capture/b.h>", '"../capture/b.h"'])
@pytest.mark.parametrize("name", ["lib/spool/a.c", "lib/include/changefile.h"])
def test_an_include_that_points_up(tmp_path, name, include):
    files = {name: f"#include {include}\n", "lib/capture/b.h": ""}
    assert check(tmp_path, files) == [f"{name}:2: the include of lib/capture/b.h points up"]


def test_a_new_folder_needs_a_place(tmp_path):
    [problem] = check(tmp_path, {"lib/new/a.c": ""})
    assert "no place in the order" in problem


@pytest.mark.parametrize("folder", ["lib/codec", "plugin", "plugin/worker"])
def test_a_circle_of_includes(tmp_path, folder):
    [problem] = check(tmp_path, {f"{folder}/a.h": '#include "b.h"\n', f"{folder}/b.h": '#include "a.h"\n'})
    assert problem.startswith(f"{folder}/a.h: a circle")


@pytest.mark.parametrize(
    "last",
    [
        function("third", "return first();", prefix="const char *"),
        function("third", "start(first, 1);"),
        function("third", "BEGIN();"),
        "static const hooks all = {.begin = first};\n" + function("third"),
    ],
)
def test_a_circle_of_calls(tmp_path, last):
    files = {"plugin/a.c": function("first", "second();"), "plugin/b.c": function("second", "third();")}
    files["plugin/a.h"] = "#define BEGIN() begin()\n" + function("begin", "first();", prefix="static inline void")
    assert check(tmp_path, files | {"plugin/c.c": last}) == [
        "plugin/a.c: a circle: it calls second in b.c, which calls third in c.c, which calls first in a.c"
    ]


@pytest.mark.parametrize("name", ["lib/base/a.c", "plugin/a.h", "tools/changecat/a.c", "tests/base/a.c"])
def test_a_file_with_no_opening_comment(tmp_path, name):
    problems = check(tmp_path, {name: "int a;\n/* Too late. */\n"}, opening="")
    assert problems == [f"{name}:1: it does not open with a comment on its job"]


@pytest.mark.parametrize("code", ['"Give --skip-xid."', '"Give --"\n"skip-xid."', '\'"\', "\\"--skip-xid\\""'])
def test_an_option_in_the_library(tmp_path, code):
    problems = check(tmp_path, {"lib/apply/a.c": f"hint({code});\n"})
    assert problems == ["lib/apply/a.c:2: a string names --skip-xid; give a cf_reason instead"]

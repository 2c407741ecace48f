"""Installing as users do, outside the checkout, and the examples."""

import os
import re
import subprocess

import pytest

from tests.harness import TOP
from tests.harness.cluster import wait_for

needs_git = pytest.mark.skipif(not (TOP / ".git").exists(), reason="this is no git checkout")


def shell(script, cwd, **env):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    done = subprocess.run(["bash", "-euc", script], cwd=cwd, env=clean | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs_git
def test_the_demo_and_packages_from_the_tarball(db, tmp_path):
    shell(f"make -s -C {TOP} dist BUILD={tmp_path}; tar xf *.tar.gz", tmp_path)
    assert shell("pgrepack_fmt-*/scripts/demo", tmp_path, CFLAGS="-O0").endswith("The two databases are equal.\n")
    shell("cd pgrepack_fmt-*/; make -s -j2 deb CFLAGS=-O0", tmp_path, DPKG_DEB_COMPRESSOR_TYPE="none")
    shell("for package in pgrepack_fmt-*/build/*.deb; do dpkg-deb -x $package root; done", tmp_path)
    assert len(list(tmp_path.glob("*/build/*.deb"))) == 6
    assert "rdkafka" not in shell("readelf -d root/usr/bin/changecat $(find root -type f -name '*.so*')", tmp_path)
    assert "librdkafka" in shell("dpkg-deb -f */build/changecat-kafka_*.deb Depends", tmp_path)
    where = "PYTHONPATH=root/usr/lib/python3/dist-packages LD_LIBRARY_PATH=$(echo root/usr/lib/*-linux-*)"
    assert shell(f"{where} /usr/bin/python3 -m changefile --version", tmp_path).startswith("changefile 0.")
    assert "libpq" not in shell(
        "dpkg-deb -f */build/postgresql-*.deb Depends; readelf -d $(find root -name pgrepack_fmt.so)", tmp_path
    )
    assert "libpq" in shell("dpkg-deb -f */build/changecat_*.deb Depends", tmp_path)
    assert all(
        list(tmp_path.glob(f"root/**/{name}"))
        for name in ("changecat.1", "libchangefile.pc", "changefile.h", "*.control")
    )

    # The packaged plugin, in place of the installed one.
    plugin = db.directory / "pgrepack_fmt.so"
    plugin.write_bytes(next(tmp_path.glob("root/**/pgrepack_fmt.so")).read_bytes())
    db.directory.chmod(0o755)
    db.source(f"ALTER DATABASE source SET dynamic_library_path = '{db.directory}'; CREATE TABLE t AS SELECT 1 AS id")
    changecat = tmp_path / "root/usr/bin/changecat"
    db.pg.run(changecat, *db.capture_command("-Enow"))
    db.source("INSERT INTO t VALUES (2)")
    db.pg.run(changecat, *db.capture_command("-Enow"))
    db.pg.run(changecat, "apply", "-dtarget", "--sync-schema", db.spool)
    db.assert_equal()


def test_the_client_needs_no_server_headers(tmp_path):
    commands = shell(f"make -n -C {TOP} install-client BUILD={tmp_path} PG_CONFIG=false", tmp_path)
    assert "changecat" in commands and not re.search(r"/server\b(?!\.)", commands)


def test_the_libraries_export_only_their_own_names(tmp_path):
    library = shell("pkg-config --variable=libdir libchangefile", tmp_path).strip() + "/libchangefile"
    names = re.findall(
        r"^\w+ \w (\S+)$", shell(f"nm -D --defined-only {library}.so; nm -g --defined-only {library}.a", tmp_path), re.M
    )
    assert len(names) > 80 and all(name.startswith("cf_") for name in names)
    assert "[libchangefile.so.1]" in shell(f"readelf -d {library}.so", tmp_path)


@pytest.mark.parametrize("compiler", ["cc -std=c11", "c++ -x c++ -Wno-missing-field-initializers -std=c++20"])
def test_the_c_example(tmp_path, compiler):
    source = TOP / "examples" / "count_changes.c"
    flags = "$(pkg-config --cflags --libs libchangefile) -Wl,-rpath,$(pkg-config --variable=libdir libchangefile)"
    code = source.read_text().replace('{.message = "out of memory"}', "{}") if "++" in compiler else source.read_text()
    (tmp_path / "example.c").write_text(code)
    printed = shell(
        f"{compiler} -Wall -Wextra -Werror example.c {flags}; ./a.out {TOP}/tests/golden/format-1/good/latin1.chg",
        tmp_path,
    )
    assert printed.endswith(": crème\n1 rows changed\n") and len(code.splitlines()) < 60


def test_the_online_copy(db):
    db.pg.run("pgbench", "-iq", "source")
    db.source("CREATE EXTENSION pgrepack_fmt; CREATE TABLE copy (LIKE pgbench_accounts INCLUDING ALL)")
    db.pg.spawn("pgbench", "-n", "-R300", "-T600", "source")
    wait_for(lambda: db.source("SELECT FROM pgbench_history LIMIT 1"))
    variables = ("-vfrom=pgbench_accounts", "-vto=copy", "-vcompare=1")
    printed = db.pg.run("psql", "-XAqx", *variables, "-f", TOP / "examples" / "online_copy.sql", PGDATABASE="source")
    assert b"have the same rows\n" in printed

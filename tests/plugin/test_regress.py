"""The pg_regress suite in sql/ at the top, and the isolation suite in specs/ here."""

import subprocess
from pathlib import Path

import pytest

from tests.harness import TOP

SUITES = {
    "regress/pg_regress": [f"--inputdir={TOP}", "changes", "types", "ddl", "options"],
    "isolation/pg_isolation_regress": [f"--inputdir={Path(__file__).parent}", "cuts"],
}


@pytest.mark.parametrize("driver", SUITES)
def test_suite(db, tmp_path, driver):
    pgxs = subprocess.check_output([db.pg.bin / "pg_config", "--pgxs"], text=True).strip()
    program = (Path(pgxs).parent.parent / "test" / driver).resolve()
    if not program.exists():
        pytest.skip(f"this server has no {program.name}")
    options = [
        f"--bindir={db.pg.bin}",
        f"--outputdir={tmp_path}",
        "--use-existing",
        "--dbname=source",
    ]
    done = db.pg.attempt(program, *options, *SUITES[driver])
    differences = tmp_path / "regression.diffs"
    assert done.returncode == 0, differences.read_text() if differences.exists() else done.stdout + done.stderr

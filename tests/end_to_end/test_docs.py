"""The shell commands of the manual, in their order."""

import re

from tests.harness import TOP


def follow(db, page):
    blocks = re.findall(r"^```sh\n(.*?)^```", (TOP / "docs" / page).read_text(), flags=re.M | re.S)
    (db.directory / "examples").symlink_to(TOP / "examples")
    script = f"cd {db.directory}; PATH={db.pg.bin}:$PATH\n" + "".join(blocks)
    last_writer = '$(psql -At -d shop -c "SELECT xmin FROM orders LIMIT 1")'
    script = script.replace("7731", last_writer).replace("13:50", "'1 hour ago'")
    return db.pg.run("bash", "-euo", "pipefail", "-c", script).decode()


def test_getting_started(db):
    assert "body='world'" in follow(db, "getting-started.md")
    assert db.pg.rows("second", "TABLE note") == [(1, "hello")]


def test_recipes(db):
    db.new_database("shop")
    db.pg.rows("shop", "SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
    db.pg.rows("shop", "CREATE TABLE orders (id int PRIMARY KEY, customer text, total numeric)")
    orders = db.pg.rows("shop", "INSERT INTO orders SELECT i, 'c' || i, i FROM generate_series(1, 9) i RETURNING *")
    assert "have the same rows\n" in follow(db, "recipes.md")
    for database, table in [(name, "orders") for name in ("shop", "replica", "reports")] + [("shop", "orders_new")]:
        assert db.pg.rows(database, f"TABLE {table} ORDER BY id") == orders
    assert (db.directory / "lines.json").read_text().count('"action":"U"') == 18


def test_links_lead_somewhere():
    for page in [TOP / "README.md", *(TOP / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)

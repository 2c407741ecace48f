"""Schema changes that come by the dozen."""


def test_one_refused_option_among_many_is_only_a_warning(db):
    db.source(";".join(f"CREATE TABLE t{i} (id serial) WITH (fillfactor = 70)" for i in range(12)))
    db.target(
        """CREATE SCHEMA own; CREATE FUNCTION own.refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
               IF current_query() ~ 't7. SET .fillfactor' THEN RAISE 'not that one'; END IF; END $$;
           CREATE EVENT TRIGGER refuse ON ddl_command_start EXECUTE FUNCTION own.refuse();
           ALTER EVENT TRIGGER refuse ENABLE ALWAYS"""
    )
    assert db.apply("--sync-schema=all", db.capture()).count("not that one") == 1
    assert db.target("SELECT count(*) FROM pg_class WHERE reloptions = '{fillfactor=70}'") == [(11,)]
    assert db.target("SELECT count(pg_get_serial_sequence('t' || i, 'id')) FROM generate_series(0, 11) i") == [(12,)]

-- Schemas come at the commit that changes them, and a rewrite carries its rows.
CREATE FUNCTION events() RETURNS TABLE (op text, "table" text, flags text[], shows text) LANGUAGE sql AS $$
    SELECT op, table_name, flags, CASE WHEN op <> 'schema' THEN new::text ELSE
        (SELECT string_agg(concat_ws(' ', c->>'name', c->>'type', c->>'added_value'), ', ')
         FROM jsonb_array_elements(new->'columns') c) END
    FROM pg_logical_slot_get_binary_changes('regress', NULL, NULL), pgrepack_fmt.read_frames(data)
    WHERE op NOT IN ('begin', 'commit')
$$;
SELECT FROM pg_create_logical_replication_slot('regress', 'pgrepack_fmt');

CREATE TABLE shape (id int PRIMARY KEY, v text);
INSERT INTO shape VALUES (1, '12');
ALTER TABLE shape ADD c varchar(5) DEFAULT 'old';
ALTER TABLE shape ALTER v TYPE int USING v::int + 1;
ALTER TABLE shape RENAME TO form;
ALTER TABLE form DROP c;
SELECT * FROM events();

-- These change no row.
VACUUM FULL form;
CLUSTER form USING shape_pkey;
CREATE INDEX ON form (v);
CREATE MATERIALIZED VIEW outside AS TABLE form;
REFRESH MATERIALIZED VIEW outside;
DROP MATERIALIZED VIEW outside;
SELECT * FROM events();

CREATE TABLE whole (id int) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF whole DEFAULT;
INSERT INTO whole VALUES (1);
TRUNCATE whole;
DROP TABLE whole, form;
SELECT * FROM events();
SELECT FROM pg_drop_replication_slot('regress');

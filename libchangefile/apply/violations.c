/* The queries from the journal to the tables. Each looks rows up by index, so its cost follows the journal. */
#include "apply/violations.h"

#include "base/escape.h"
#include "replay/statement.h"

#define VIOLATIONS "pg_temp.changefile_violations"
#define NULL_COUNT "pg_catalog.num_nulls(VARIADIC j.vals)"
#define VALUES_LABEL "')=(', pg_catalog.left(pg_catalog.array_to_string(j.vals, ', ', 'null'), 200), ')'"

/* Lookups are subqueries, and any join is of whole sets, whose sizes the planner cannot know. */
#define SET_CHECK_PLANNER                                                                                              \
    SET_PLANNER("LOCAL", "on") "SET LOCAL enable_seqscan = off; SET LOCAL enable_nestloop = off; SET LOCAL jit = off;"
#define RESET_PLANNER SET_PLANNER("LOCAL", "DEFAULT") "SET LOCAL enable_nestloop TO DEFAULT;"

enum { FEWEST_LINKS_FOR_INDEX = 16 };

/* One link on its way through the check. */
typedef struct check {
    journal *journal;
    buffer *sql;
    size_t number;
    const noted_link *noted;
    const constraint_link *link;
} check;

static void append_notes(const check *c, const char *what, note kind)
{
    buffer_printf(c->sql, "(SELECT %s FROM " JOURNAL " WHERE link" EQUALS "%zu AND note" EQUALS "%d)", what, c->number,
                  kind);
}

static void append_missing_values(const check *c)
{
    const constraint_link *l = c->link;
    const char *finds_row = c->noted->table->links.finds_row;

    if (finds_row)
        buffer_printf(c->sql,
                      "UPDATE " JOURNAL " j SET vals = (SELECT %s FROM %s t WHERE %s LIMIT 1) WHERE link" EQUALS
                      "%zu AND vals IS NULL AND key IS NOT NULL;",
                      l->values, l->own_relation, finds_row, c->number);
    else if (l->side != LINK_PARENT)
        buffer_printf(c->sql,
                      "INSERT INTO " JOURNAL
                      " SELECT link, constraint_oid, note, ordinal, NULL, %s FROM %s t, (SELECT *"
                      " FROM " JOURNAL " WHERE link" EQUALS "%zu AND note" EQUALS "%d AND vals IS NULL LIMIT 1) j"
                      " WHERE " IS_RECENT("t") ";",
                      l->values, l->own_relation, c->number, NOTE_NEEDS);
}

static void begin_bad_values(const check *c)
{
    buffer_string(c->sql, "WITH bad(vals, particulars) AS MATERIALIZED (");
}

/* Blames the changes that noted the bad values. New ones count only if a row has kept them to the end. */
static void end_bad_values(const check *c, note kind, cf_conflict_kind conflict)
{
    const constraint_link *l = c->link;
    const char *finds_row = c->noted->table->links.finds_row;

    buffer_string(c->sql, "), blamed AS MATERIALIZED (SELECT j.*, particulars FROM bad, ");
    append_notes(c, "*", kind);
    buffer_printf(c->sql,
                  " j WHERE EXISTS (TABLE bad) AND particulars IS NOT NULL AND j.vals" EQUALS "bad.vals)"
                  " INSERT INTO " VIOLATIONS " SELECT ordinal, %d, pg_catalog.concat('constraint ',"
                  " pg_catalog.quote_ident(",
                  conflict);
    escape_literal(c->sql, span_of(l->name));
    buffer_string(c->sql, "), ': ', particulars) FROM blamed j");
    if (kind == NOTE_NEEDS)
        buffer_printf(c->sql,
                      " WHERE EXISTS (TABLE blamed) AND EXISTS (SELECT FROM (SELECT %s FROM %s t WHERE " IS_RECENT(
                          "t") " AND %s) kept(vals) WHERE kept.vals" EQUALS,
                      l->values, l->own_relation, finds_row ? finds_row : "true");
    if (kind == NOTE_NEEDS)
        buffer_printf(c->sql, "(SELECT %s FROM (SELECT %s) t)%s)", l->values, l->child_row,
                      finds_row ? " OFFSET 0" : "");
    buffer_char(c->sql, ';');
}

static void append_distinct_values(const check *c, note kind, const char *row, const char *alias)
{
    buffer_string(c->sql, " FROM ");
    append_notes(c, "DISTINCT vals", kind);
    buffer_printf(c->sql, " j, LATERAL (SELECT %s) %s", row, alias);
}

/* The lock is the one that the server's own check takes. It keeps the parent until we have committed. */
static void append_missing_parents(const check *c)
{
    const constraint_link *l = c->link;

    begin_bad_values(c);
    buffer_printf(c->sql, "SELECT vals, pg_catalog.concat('table ', %s, ' has no row (', %s, " VALUES_LABEL ")",
                  l->other_label, l->columns_label);
    append_distinct_values(c, NOTE_NEEDS, l->child_row, "c");
    buffer_printf(c->sql,
                  " WHERE " NULL_COUNT " OPERATOR(pg_catalog.<) %d AND NOT EXISTS (SELECT FROM %s p WHERE %s"
                  " FOR KEY SHARE)",
                  l->matches_full ? l->columns.count : 1, l->parent_relation, l->finds_parent);
    end_bad_values(c, NOTE_NEEDS, CF_PARENT_MISSING);
}

static void append_strangers(const check *c)
{
    const constraint_link *l = c->link;

    begin_bad_values(c);
    buffer_printf(c->sql,
                  "SELECT vals, pg_catalog.concat('its parent (', %s, " VALUES_LABEL ", ' in table ', %s,"
                  " ' was skipped')",
                  l->columns_label, l->other_label);
    append_distinct_values(c, NOTE_NEEDS, l->child_row, "c");
    buffer_printf(c->sql,
                  " WHERE EXISTS (SELECT FROM (SELECT %s FROM " JOURNAL " j WHERE constraint_oid" EQUALS
                  "'%u' AND note" EQUALS "%d OFFSET 0) p WHERE %s)",
                  l->parent_row, l->constraint, NOTE_WITHHELD, l->finds_parent);
    end_bad_values(c, NOTE_NEEDS, CF_DEPENDS_ON_SKIPPED);
}

/* Whoever adds a child has locked its parent, so our change has waited for them, and this query sees the child. */
static void append_orphans(const check *c)
{
    const constraint_link *l = c->link;

    buffer_string(c->sql, l->child_is_indexed ? "" : "SET LOCAL enable_seqscan = on;");
    begin_bad_values(c);
    buffer_string(c->sql, "WITH gone AS MATERIALIZED (SELECT vals");
    append_distinct_values(c, NOTE_REMOVES, l->parent_row, "p");
    buffer_printf(
        c->sql, " WHERE " NULL_COUNT EQUALS "0 AND NOT EXISTS (SELECT FROM %s t WHERE %s OFFSET 0)) SELECT j.vals, %s",
        l->parent_relation, l->same_parent, l->child_is_indexed ? "(SELECT " : "pg_catalog.min(");
    buffer_printf(c->sql, "pg_catalog.concat('table ', %s, ', ', pg_catalog.left(%s, 200), ' refers to it')",
                  l->other_label, l->child_label);
    if (l->child_is_indexed)
        buffer_printf(c->sql, " FROM %s c WHERE %s LIMIT 1) FROM gone j, LATERAL (SELECT %s) p", l->child_relation,
                      l->finds_child, l->parent_row);
    else
        buffer_printf(c->sql, ") FROM gone j, LATERAL (SELECT %s) p, %s c WHERE EXISTS (TABLE gone) AND %s GROUP BY 1",
                      l->parent_row, l->child_relation, l->finds_child);
    end_bad_values(c, NOTE_REMOVES, CF_STILL_REFERENCED);
    buffer_string(c->sql, "SET LOCAL enable_seqscan = off;");
}

/* A row mostly collides with itself too. Of two, the older is the other one. */
static void append_collisions(const check *c)
{
    const constraint_link *l = c->link;

    begin_bad_values(c);
    buffer_printf(c->sql,
                  "SELECT vals, (SELECT pg_catalog.concat('it collides with ', pg_catalog.left((pg_catalog.array_agg("
                  "label ORDER BY age DESC))[1], 200), ' over (', %s, " VALUES_LABEL ")"
                  " FROM (SELECT p.* FROM (SELECT %s, %s AS label, pg_catalog.age(c.xmin) FROM %s c WHERE %s) p",
                  l->columns_label, l->indexed, l->child_label, l->child_relation, l->predicate);
    buffer_printf(c->sql,
                  " WHERE %s LIMIT 2) found HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>)"
                  " (SELECT pg_catalog.count(*) FROM (SELECT c.*) p WHERE %s)) FROM ",
                  l->finds_parent, l->finds_parent);
    append_notes(c, "DISTINCT vals", NOTE_NEEDS);
    buffer_printf(c->sql, " j, LATERAL (SELECT %s FROM (SELECT %s) t WHERE %s) c WHERE vals IS NOT NULL", l->indexed,
                  l->child_row, l->predicate);
    end_bad_values(c, NOTE_NEEDS, CF_ROWS_COLLIDE);
}

static bool has_withheld(const journal *j, uint32_t constraint)
{
    const noted_link *all = BUFFER_ITEMS(&j->noted, noted_link);

    for (size_t i = 0; j->has_skips && i < BUFFER_COUNT(&j->noted, noted_link); i++)
        if (all[i].constraint == constraint && all[i].has_notes[NOTE_WITHHELD])
            return true;
    return false;
}

static bool run_check(const check *c, cf_error *error)
{
    const constraint_link *l = c->link;

    /* The server prints an index's expressions for our own path. */
    buffer_string(c->sql, l->has_expressions ? "" : SET_TARGETS_PATH ";");
    if (c->noted->lacks_values)
        append_missing_values(c);
    if (c->noted->has_notes[NOTE_REMOVES])
        append_orphans(c);
    if (c->noted->has_notes[NOTE_NEEDS] && has_withheld(c->journal, l->constraint))
        append_strangers(c);
    if (c->noted->has_notes[NOTE_NEEDS])
        (l->side == LINK_UNIQUE ? append_collisions : append_missing_parents)(c);
    buffer_string(c->sql, SET_OWN_PATH);
    return session_run_buffer(&c->journal->target->session, error);
}

static bool check_link(journal *j, size_t number, cf_error *error)
{
    const noted_link *noted = &BUFFER_ITEMS(&j->noted, noted_link)[number];
    check c = {j, &j->target->session.sql, number, noted, noted_link_find(noted)};

    if (!c.link || (c.link->has_period && !j->target->as_replica))
        return true;
    if (c.link->has_period) {
        fail(error, CF_ERROR_REFUSED, "cannot check foreign key \"%s\" for a patch: it has a PERIOD", c.link->name);
        with_hint(error, "The server checks it where triggers fire.");
        return with_reason(error, CF_REASON_WOULD_FIRE);
    }
    if (link_guard_other(c.link, j->target, error) && run_check(&c, error))
        return true;
    link_hint_at_privileges(c.link, j->target, error);
    return error->reason == CF_REASON_UNTRUSTED
               ? false
               : with_prefix(error, "could not check constraint \"%s\": ", c.link->name);
}

/* Values that print alike are enough here. What this misses, the check of the next pass finds. */
static bool add_dependents(journal *j, cf_error *error)
{
    session *s = &j->target->session;

    buffer_printf(&s->sql,
                  "CREATE TABLE pg_temp.changefile_needs AS"
                  " WITH j AS NOT MATERIALIZED (SELECT * FROM " JOURNAL " WHERE num_nulls(VARIADIC vals) = 0)"
                  " SELECT a.ordinal AS needed, b.ordinal, a.note, constraint_oid, vals"
                  " FROM j a JOIN j b USING (constraint_oid, vals) WHERE a.note = %d AND b.note = %d"
                  " UNION ALL SELECT a.ordinal, b.ordinal, a.note, constraint_oid, vals"
                  " FROM j a JOIN j b USING (constraint_oid, vals) WHERE a.note = %d AND b.note = %d AND NOT EXISTS ("
                  "  SELECT FROM j WHERE note = %d AND constraint_oid = a.constraint_oid AND vals = a.vals);"
                  "CREATE INDEX ON pg_temp.changefile_needs (needed); SET LOCAL enable_nestloop = on;",
                  NOTE_PROVIDES, NOTE_NEEDS, NOTE_RELEASES, NOTE_REMOVES, NOTE_PROVIDES);
    buffer_printf(
        &s->sql,
        "WITH RECURSIVE left_out AS (SELECT ordinal, 0 AS note, 0::oid AS constraint_oid,"
        "  NULL::text[] COLLATE \"C\" AS vals FROM " VIOLATIONS
        " UNION SELECT n.* FROM left_out l, LATERAL (SELECT ordinal, note, constraint_oid, vals"
        "  FROM pg_temp.changefile_needs WHERE needed = l.ordinal OFFSET 0) n)"
        " INSERT INTO " VIOLATIONS " SELECT ordinal, %d, (SELECT format('constraint %%I: its %%s (%%s) in"
        " table %%s was skipped', conname, CASE note WHEN %d THEN 'parent' ELSE 'child with' END,"
        " left(array_to_string(vals, ', '), 200), CASE note WHEN %d THEN confrelid ELSE conrelid END::regclass)"
        " FROM pg_constraint WHERE oid = constraint_oid) FROM left_out WHERE vals IS NOT NULL",
        CF_DEPENDS_ON_SKIPPED, NOTE_PROVIDES, NOTE_PROVIDES);
    return session_run_buffer(s, error);
}

bool violations_add(sorter *found, const violation *v, cf_error *error)
{
    buffer item = {0};
    char key[4];

    store_be32(key, v->ordinal);
    buffer_char(&item, (char)v->kind);
    buffer_append(&item, v->particulars, strlen(v->particulars) + 1);

    bool done = buffer_check(&item, error) && sorter_add(found, (span){key, sizeof key}, buffer_span(&item), error);

    buffer_free(&item);
    return done;
}

static bool fetch(session *s, sorter *found, cf_error *error)
{
    buffer item = {0};
    bool done = session_run(
        s, "DECLARE violations CURSOR FOR SELECT DISTINCT ON (ordinal) * FROM " VIOLATIONS " ORDER BY ordinal, ctid",
        error);

    for (int count = 1; done && count > 0;) {
        PGresult *result = session_query(s, error, "FETCH 10000 FROM violations", NULL);

        done = result != NULL;
        count = PQntuples(result);
        for (int i = 0; done && i < count; i++) {
            item.size = 0;
            append_for_people(&item, PQparameterStatus(s->connection, "client_encoding"),
                              span_of(PQgetvalue(result, i, 2)), 0);

            violation v = {(uint32_t)field_number(result, i, 0), (cf_conflict_kind)field_number(result, i, 1),
                           buffer_text(&item)};

            done = buffer_check(&item, error) && violations_add(found, &v, error);
        }
        PQclear(result);
    }
    buffer_free(&item);
    return done;
}

bool violations_find(journal *j, sorter *found, cf_error *error)
{
    session *s = &j->target->session;
    size_t count = BUFFER_COUNT(&j->noted, noted_link);

    if (count == 0)
        return true;
    buffer_string(&s->sql, SET_CHECK_PLANNER "CREATE TABLE " VIOLATIONS
                                             " (ordinal int8, kind int4, particulars text) ON COMMIT DROP;");
    if (j->has_skips)
        buffer_printf(&s->sql,
                      "DELETE FROM " JOURNAL " WHERE note <> %d AND ordinal IN (SELECT ordinal FROM " JOURNAL
                      " WHERE note = %d);",
                      NOTE_WITHHELD, NOTE_SKIPPED);
    if (count >= FEWEST_LINKS_FOR_INDEX)
        buffer_string(&s->sql, "CREATE INDEX ON " JOURNAL " (link);");

    bool done = session_run_buffer(s, error);

    for (size_t i = 0; done && i < count; i++)
        done = check_link(j, i, error);

    PGresult *any = done ? session_query(s, error, "SELECT FROM " VIOLATIONS " LIMIT 1", NULL) : NULL;

    done = any && (PQntuples(any) == 0 ? session_run(s, RESET_PLANNER, error)
                                       : (!j->traces || add_dependents(j, error)) && fetch(s, found, error));
    PQclear(any);
    return done;
}

cf_step violations_next(sorter *found, violation *v, cf_error *error)
{
    sort_item item;
    cf_step step = sorter_next(found, &item, error);

    if (step == CF_MORE)
        *v = (violation){load_be32(item.key.data), (cf_conflict_kind)item.payload.data[0], item.payload.data + 1};
    return step;
}

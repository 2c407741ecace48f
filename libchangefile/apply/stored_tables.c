/* Loading and saving the tracked tables. */
#include "apply/stored_tables.h"

#include "apply/renumber.h"
#include "codec/table.h"
#include "codec/value.h"

#include <stdlib.h>

/* The row writer counts its statements from 1. */
#define SAVE_TABLE_STATEMENT UINT64_MAX

static bool load_table(target_state *s, const PGresult *result, int row, cf_error *error)
{
    size_t size;
    unsigned char *definition = PQunescapeBytea((const unsigned char *)PQgetvalue(result, row, 0), &size);
    const cf_table *table =
        definition ? table_unpack((span){(char *)definition, size}, s->target->source->encoding, error) : NULL;
    tracked_table *tracked = table ? map_ensure(&s->sync->tracked, table->oid, sizeof *tracked, error) : NULL;

    if (!definition)
        fail_memory(error);
    PQfreemem(definition);
    if (tracked)
        table_assign(&tracked->table, table);
    cf_table_release(table);
    if (!tracked)
        return false;
    uint32_t target_oid = (uint32_t)field_number(result, row, 1);

    tracked->gone = field_flag(result, row, 3);
    tracked->has_left = field_flag(result, row, 5);
    for (char *at = PQgetvalue(result, row, 2); *at && at[1] && at[1] != '}';) {
        int16_t number = (int16_t)strtol(at + 1, &at, 10);
        BUFFER_PUSH(&tracked->bindings, number);
    }
    if (!target_oid)
        return buffer_check(&tracked->bindings, error);
    if (!field_flag(result, row, 4))
        tracked_note_change(s->sync, tracked);
    return buffer_check(&tracked->bindings, error) && tracked_claim(s->sync, tracked, target_oid, error) &&
           (!PQgetisnull(result, row, 4) || renumber_bindings(s->target, tracked, error));
}

bool stored_tables_load(target_state *s, cf_error *error)
{
    PGresult *result = session_query(
        &s->target->session, error,
        "SELECT definition, (SELECT oid FROM pg_class WHERE oid = target), CASE WHEN stamp <> $4 || target::oid"
        " THEN ARRAY(SELECT coalesce(attnum, 0::int2) FROM unnest(target_names) WITH ORDINALITY u(n, i)"
        "  LEFT JOIN pg_attribute ON attrelid = target AND attname = n::name ORDER BY i)"
        " ELSE target_columns END, gone, stamp = $4 || target::oid, has_left"
        " FROM ONLY changefile.tables WHERE " KEY_MATCHES,
        KEY_VALUES(s->keys), buffer_text(&s->database_stamp), NULL);
    bool done = result != NULL;

    for (int i = 0; done && i < PQntuples(result); i++)
        done = load_table(s, result, i, error);
    PQclear(result);
    return done;
}

static void add_table(target_state *s, pipeline *p, const tracked_table *tracked)
{
    const int16_t *numbers = BUFFER_ITEMS(&tracked->bindings, int16_t);
    buffer *text = &s->target->session.sql;

    if (tracked->gone && !tracked->target_oid) {
        pipeline_add_query(p, "DELETE FROM ONLY changefile.tables WHERE " KEY_MATCHES " AND source_oid = $4",
                           KEY_VALUES(s->keys), number_label(tracked->table->oid).text, NULL);
        return;
    }
    buffer_reset(text);
    append_hex(text, table_definition(tracked->table));
    buffer_char(text, '\0');

    size_t columns_at = text->size;
    for (size_t i = 0; i < BUFFER_COUNT(&tracked->bindings, int16_t); i++)
        buffer_printf(text, "%c%d", i ? ',' : '{', numbers[i]);
    buffer_string(text, tracked->bindings.size ? "}" : "{}");
    buffer_text(text);
    p->memory.failed |= text->failed;
    if (!text->failed)
        pipeline_add_query(
            p,
            "INSERT INTO changefile.tables (system_identifier, database_oid, name, source_oid, definition, target,"
            " target_columns, gone, target_names, stamp, has_left)"
            " VALUES ($1, $2, $3, $4, decode($5, 'hex'), nullif($6::oid, 0), $7, $8,"
            " ARRAY(SELECT attname::text FROM unnest($7::int2[]) WITH ORDINALITY u(n, i) LEFT JOIN pg_attribute"
            "  ON attrelid = $6::oid AND attnum = n AND NOT attisdropped ORDER BY i), $9::text || $6::oid, $10)"
            " ON CONFLICT (system_identifier, database_oid, name, source_oid) DO UPDATE"
            " SET (definition, target, target_columns, gone, target_names, stamp, has_left) = (excluded.definition,"
            " excluded.target, excluded.target_columns, excluded.gone, excluded.target_names, excluded.stamp,"
            " excluded.has_left)",
            KEY_VALUES(s->keys), number_label(tracked->table->oid).text, text->data,
            number_label(tracked->target_oid).text, text->data + columns_at, tracked->gone ? "t" : "f",
            buffer_text(&s->database_stamp), tracked->has_left ? "t" : "f", NULL)
            ->number = SAVE_TABLE_STATEMENT;
    buffer_reset(text);
}

void stored_tables_queue(target_state *s, pipeline *p)
{
    buffer *unsaved = &s->sync->unsaved;

    for (size_t i = 0; i < BUFFER_COUNT(unsaved, tracked_table *); i++) {
        tracked_table *tracked = BUFFER_ITEMS(unsaved, tracked_table *)[i];

        tracked->unsaved = false;
        if (tracked->table)
            add_table(s, p, tracked);
    }
    p->memory.failed |= unsaved->failed;
    unsaved->size = 0;
}

void stored_tables_save(target_state *s, const buffer *events)
{
    pipeline p = {0};
    cf_error ignored;
    outcome out;

    for (size_t i = 0; i < BUFFER_COUNT(events, schema_event); i++) {
        const schema_event *event = &BUFFER_ITEMS(events, schema_event)[i];
        const tracked_table *tracked = event->op == CF_OBJECT ? NULL : sync_track(s->sync, event, &ignored);

        if (tracked && tracked->table)
            add_table(s, &p, tracked);
    }
    pipeline_run(&p, s->target, &out);
    pipeline_free(&p);
}

bool stored_tables_forget(target_state *s, cf_error *error)
{
    PGresult *result =
        state_pass_guard(s, error)
            ? session_query(&s->target->session, error, "DELETE FROM ONLY changefile.tables WHERE " KEY_MATCHES,
                            KEY_VALUES(s->keys), NULL)
            : NULL;

    PQclear(result);
    return result != NULL;
}

bool stored_tables_find_other_claim(target_state *s, const cf_table *source, uint32_t target_oid, bool *found,
                                    buffer *hint, cf_error *error)
{
    static const named_query query = {
        "other_claim",
        "SELECT format('(system_identifier, database_oid, name) = (%s, %s, %L)', system_identifier, database_oid, name)"
        " FROM ONLY changefile.tables WHERE target = $4::oid AND NOT " KEY_MATCHES
        " AND (system_identifier, database_oid, source_oid) <> ($1::numeric, $2::oid, $5::oid) LIMIT 1"};
    PGresult *result = session_prepared(&s->target->session, &query, error, KEY_VALUES(s->keys),
                                        number_label(target_oid).text, number_label(source->oid).text, NULL);

    *found = PQntuples(result) > 0;
    if (*found && hint)
        buffer_printf(hint,
                      "Another source has been applied to that table. If none of its rows is left there, run this and "
                      "apply again:\n"
                      "DELETE FROM changefile.tables WHERE %s;",
                      PQgetvalue(result, 0, 0));
    PQclear(result);
    return result != NULL;
}

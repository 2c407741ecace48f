/* Finds the target's sequences by name, a few hundred at a time, and sets those that are behind. */
#include "apply/sequences.h"

#include "base/escape.h"
#include "codec/object.h"
#include "schema/sequences.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { SEQUENCES_AT_ONCE = 200 };

typedef struct sampled_value {
    int64_t value;
    bool called;
    const char *name;
    char schema[]; /* on the target; the name follows it */
} sampled_value;

enum { PLACE, OID, DESCENDS, LAST_BOUND, CYCLES, GRANT, IS_CALLED, NAME };

/* pg_sequence_last_value locks the sequence, so that nothing else can take the name that is printed after it. */
// clang-format off
static const named_query find_query = {
    "find_sampled_sequences",
    "SELECT place, seqrelid, seqincrement < 0, CASE WHEN seqincrement < 0 THEN seqmin ELSE seqmax END, seqcycle,"
    " remedy, CASE WHEN remedy IS NULL THEN pg_sequence_last_value(seqrelid) IS NOT NULL END, seqrelid::regclass"
    " FROM unnest($1::text[], $2::text[]) WITH ORDINALITY given(s, n, place),"
    " LATERAL (SELECT oid FROM pg_namespace WHERE nspname = s::name OFFSET 0) namespace,"
    " LATERAL (SELECT pg_sequence.* FROM pg_class c, pg_sequence WHERE relname = n::name"
    "  AND relnamespace = namespace.oid AND seqrelid = c.oid AND relpersistence <> 't' OFFSET 0) sequence,"
    " LATERAL (SELECT CASE WHEN NOT (has_sequence_privilege(seqrelid, 'SELECT')"
    "  AND has_sequence_privilege(seqrelid, 'UPDATE'))"
    "  THEN format('GRANT SELECT, UPDATE ON SEQUENCE %I.%I TO %I;', s, n, current_user)"
    "  WHEN NOT has_schema_privilege(namespace.oid, 'USAGE')"
    "  THEN format('GRANT USAGE ON SCHEMA %I TO %I;', s, current_user) END OFFSET 0) missing(remedy)"
    " WHERE $3::bool OR EXISTS " TABLES_OF_SEQUENCE("seqrelid")};
// clang-format on

bool sequences_gather(sequence_values *s, const cf_change *change, cf_error *error)
{
    const cf_object *object = change->object;
    const char *text = object_trait(object, "value");
    char *end = NULL;

    errno = 0;

    int64_t value = text ? strtoll(text, &end, 10) : 0;

    if (!text || end == text || *end || errno)
        return fail_damaged(error, "the sample of sequence \"%s.%s\" has no valid value", object->schema, object->name);
    if (s->options->dry_run)
        return true;

    /* Only the schema is mapped, so a rule that gives tables another name leaves a sequence where it is. */
    cf_table named = {.schema = object->schema, .name = object->name, .encoding = change->source->encoding};
    table_place place = mapping_place(s->mapping, &named, -1, &(bool){false});
    const char *schema = strcmp(place.name, object->name) == 0 ? place.schema : object->schema;

    s->input_selects = change->source->selection[0];
    free(map_remove(&s->gathered, object->oid));

    sampled_value *v =
        map_ensure(&s->gathered, object->oid, sizeof *v + strlen(schema) + strlen(object->name) + 2, error);

    if (!v)
        return false;
    v->value = value;
    v->called = object_trait(object, "called") != NULL;
    v->name = memcpy(stpcpy(v->schema, schema) + 1, object->name, strlen(object->name));
    return true;
}

/* Beyond the target's bound, its sequence is used up; but that would send one that cycles back to its beginning. */
static void append_advance(buffer *sql, const PGresult *found, int row, const sampled_value *v, bool sets_cycling)
{
    const char *oid = PQgetvalue(found, row, OID);
    bool descends = field_flag(found, row, DESCENDS);
    int64_t bound = strtoll(PQgetvalue(found, row, LAST_BOUND), NULL, 10);
    bool is_beyond = descends ? v->value < bound : v->value > bound;

    if (is_beyond && field_flag(found, row, CYCLES))
        return;
    buffer_printf(sql, "SELECT setval(s.tableoid, v, called) FROM (VALUES ('%" PRId64 "'::int8, %s)) n(v, called), ",
                  is_beyond ? bound : v->value, is_beyond || v->called ? "true" : "false");
    if (field_flag(found, row, IS_CALLED))
        buffer_printf(sql,
                      "(VALUES (%s::oid, pg_sequence_last_value(%s::oid), true)) s(tableoid, last_value, is_called)",
                      oid, oid);
    else
        buffer_printf(sql, "%s s", PQgetvalue(found, row, NAME));
    buffer_printf(sql,
                  " WHERE s.tableoid = %s AND (%s OR v %c last_value OR v = last_value AND called AND NOT is_called);",
                  oid, sets_cycling && field_flag(found, row, CYCLES) ? "true" : "false", descends ? '<' : '>');
}

static bool warn_once(sequence_values *s, const PGresult *found, int row, cf_error *error)
{
    uint64_t oid = field_number(found, row, OID);

    if (!map_get(&s->warned, oid))
        observer_log(&s->options->observer, "warning: sequence %s stays behind, since the role may not set it; run: %s",
                     PQgetvalue(found, row, NAME), PQgetvalue(found, row, GRANT));
    return map_put(&s->warned, oid, s, error);
}

static bool advance_some(sequence_values *s, session *connection, const sampled_value **some, size_t count,
                         cf_error *error)
{
    buffer *schemas = &s->parameters[0];
    buffer *names = &s->parameters[1];
    bool is_apart = PQtransactionStatus(connection->connection) == PQTRANS_IDLE;

    buffer_reset(schemas);
    buffer_reset(names);
    for (size_t i = 0; i < count; i++) {
        escape_array_element(schemas, some[i]->schema);
        escape_array_element(names, some[i]->name);
    }
    buffer_char(schemas, '}');
    buffer_char(names, '}');
    if (!buffer_check(schemas, error) || !buffer_check(names, error) ||
        (is_apart && !session_run(connection, "BEGIN", error)))
        return false;

    PGresult *found =
        session_prepared(connection, &find_query, error, buffer_text(schemas), buffer_text(names),
                         s->selects_tables || s->input_selects || s->options->map_count > 0 ? "f" : "t", NULL);
    bool done = found != NULL;

    for (int row = 0; done && row < PQntuples(found); row++) {
        size_t place = field_number(found, row, PLACE) - 1;

        if (!PQgetisnull(found, row, GRANT))
            done = warn_once(s, found, row, error);
        else if (place < count)
            append_advance(&connection->sql, found, row, some[place], s->sets_cycling);
    }
    PQclear(found);
    buffer_string(&connection->sql, is_apart ? "COMMIT" : "SELECT");
    if (done && session_run_buffer(connection, error))
        return true;
    buffer_reset(&connection->sql);
    if (is_apart && !connection->lost)
        session_run(connection, "ROLLBACK", &(cf_error){0});
    return with_prefix(error, "could not advance the sequences: ");
}

bool sequences_advance(sequence_values *s, session *connection, cf_error *error)
{
    const sampled_value *some[SEQUENCES_AT_ONCE];
    size_t position = 0;

    for (size_t left = s->gathered.count; left > 0;) {
        size_t count = 0;

        for (; left > 0 && count < LENGTH(some); left--)
            some[count++] = map_next(&s->gathered, &position);
        if (!advance_some(s, connection, some, count, error))
            return false;
    }
    map_free(&s->gathered, free);
    return true;
}

void sequences_free(sequence_values *s)
{
    map_free(&s->gathered, free);
    map_free(&s->warned, NULL);
    for (size_t i = 0; i < LENGTH(s->parameters); i++)
        buffer_free(&s->parameters[i]);
}

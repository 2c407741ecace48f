/* Reads a table's keys, triggers and sequences from the target, and judges how each column takes its values. */
#include "apply/binding.h"

#include "apply/guard.h"
#include "base/escape.h"
#include "codec/table.h"
#include "codec/value.h"
#include "replay/statement.h"
#include "schema/type.h"

#include <stdlib.h>

#define WITH_PARTITIONS "(SELECT $1::oid UNION ALL SELECT relid FROM pg_partition_tree($1::oid) WHERE level > 0)"

/* $2 is the key's column numbers, and $3 the letter of the triggers that fire in this session beside "always". */
static const named_query facts_query = {
    "table_facts",
    "SELECT EXISTS (SELECT FROM pg_index WHERE indrelid = $1 AND indisunique AND indisvalid AND indimmediate"
    "  AND indpred IS NULL AND (indkey::int2[])[0:indnkeyatts - 1] <@ $2::int2[]),"
    " EXISTS (SELECT FROM pg_index WHERE indrelid = ANY (ARRAY" WITH_PARTITIONS ") AND (indisunique OR indisexclusion)"
    "  AND NOT (indrelid = $1 AND indisunique AND (indkey::int2[])[0:indnkeyatts - 1] @> $2::int2[])),"
    " EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (ARRAY" WITH_PARTITIONS
    ") AND tgenabled IN ('A', $3::\"char\")"
    "  AND (tgconstrindid = 0 OR tgconstrrelid <> 0))"
    "  OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = $1 AND ev_enabled IN ('A', $3::\"char\")),"
    " has_table_privilege($1, 'TRUNCATE') AND NOT EXISTS (SELECT FROM pg_depend d JOIN pg_constraint c ON c.oid = objid"
    "  WHERE classid = 'pg_constraint'::regclass AND refclassid = 'pg_class'::regclass"
    "  AND refobjid = ANY (ARRAY" WITH_PARTITIONS ") AND confrelid = refobjid AND conrelid <> confrelid),"
    " EXISTS (SELECT FROM pg_index WHERE indrelid = $1)"};

/* The columns of the unique indexes, with a 0 for any that judges rows in another way. */
static const named_query unique_columns_query = {
    "table_unique_columns",
    "SELECT unnest(CASE WHEN indrelid = $1 AND indisunique AND NOT indisexclusion AND indimmediate AND indpred IS NULL"
    "  THEN (indkey::int2[])[0:indnkeyatts - 1] ELSE '{0}' END)"
    " FROM pg_index WHERE indrelid = ANY (ARRAY" WITH_PARTITIONS ") AND (indisunique OR indisexclusion)"};

/* The sequences that a column owns, here or in an ancestor, and those that its default draws from. */
static const named_query sequences_query = {
    "table_sequences",
    "SELECT DISTINCT attname, seqrelid::regclass, seqincrement < 0, seqmin, seqmax,"
    " has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, 'UPDATE'), nspname, relname,"
    " has_schema_privilege(n.oid, 'USAGE')"
    " FROM (SELECT refobjid, refobjsubid, objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass"
    "   AND refobjid = ANY (ARRAY(SELECT $1::oid UNION ALL SELECT pg_partition_ancestors($1::oid)))"
    "   AND classid = 'pg_class'::regclass AND deptype IN ('a', 'i')"
    "  UNION ALL SELECT adrelid, adnum, refobjid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass"
    "   AND objid = d.oid WHERE adrelid = $1 AND refclassid = 'pg_class'::regclass"
    "   AND pg_get_expr(adbin, adrelid) LIKE 'nextval(%::regclass)') v(relation, number, sequence)"
    " JOIN pg_sequence ON seqrelid = sequence JOIN pg_attribute ON attrelid = relation AND attnum = number"
    " JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace"};

/* Whether the target's column takes every value of the source's whole, or else raises an error. */
static bool always_fits(const cf_column *source, const cf_column *actual)
{
    const cf_type_name *from = &source->base_type;
    const cf_type_name *to = &actual->base_type;
    bool same_name =
        from->array == to->array && strcmp(from->name, to->name) == 0 && strcmp(from->schema, to->schema) == 0;

    if (same_name)
        return (to->modifier < 0 || to->modifier == from->modifier) && to->kind != 'c' && to->kind != 'd';
    return (actual->storage == CF_TEXT && to->modifier < 0) || to->kind == 'e' ||
           (source->storage == CF_JSON && actual->storage == CF_JSONB) ||
           (source->storage >= CF_INT2 && source->storage <= CF_INT8 && actual->storage >= CF_INT2 &&
            actual->storage <= CF_INT8);
}

/* A value fits if it prints the same once stored, is the same number, or reads back as what it was. */
static void append_fit_check(buffer *sql, const cf_column *source, const cf_column *actual, const char *type)
{
    buffer_printf(sql,
                  "SELECT FROM pg_catalog.unnest($1::pg_catalog.text[]) v WHERE v IS NOT NULL"
                  " AND NOT CASE WHEN pg_catalog.concat(v::%s)" EQUALS "v THEN true ",
                  type);
    if (storage_is_number(source->storage) && storage_is_number(actual->storage)) {
        buffer_printf(sql, "ELSE pg_catalog.concat(v::%s)::numeric" EQUALS "v::numeric END", type);
        return;
    }
    buffer_printf(sql, "WHEN v::%s::pg_catalog.text" EQUALS "v THEN true ELSE ", type);
    if (type_is_builtin(&source->base_type)) {
        buffer_printf(sql, "pg_catalog.concat(pg_catalog.concat(v::%s)::", type);
        type_append_sql(sql, &source->base_type, true);
        buffer_string(sql, ")" EQUALS "v END");
    } else {
        buffer_string(sql, "false END");
    }
}

static void judge_columns(target *on, bound_table *t, buffer *sql)
{
    enum { FIRST_SERVER_WITH_INFINITE_INTERVALS = 170000 };
    const cf_table *source = t->target.source;
    bool reads_infinity_wrongly = on->source->server_version >= FIRST_SERVER_WITH_INFINITE_INTERVALS &&
                                  PQserverVersion(on->session.connection) < FIRST_SERVER_WITH_INFINITE_INTERVALS;

    t->copies_binary = true;
    t->fit_checks = arena_zeroed(&t->memory, (size_t)source->column_count, sizeof *t->fit_checks);
    for (int i = 0; t->fit_checks && i < source->column_count; i++) {
        const cf_column *actual = &t->actual->columns[cf_table_find_column(t->actual, source->columns[i].name)];
        target_column *column = &t->target.columns[i];

        column->binary &= !(actual->storage == CF_INTERVAL && reads_infinity_wrongly);
        if (column->generated)
            continue;
        if (!always_fits(&source->columns[i], actual)) {
            append_fit_check(sql, &source->columns[i], actual, column->exact_type);
            t->fit_checks[i] = arena_take_text(&t->memory, sql);
            t->checks_fit = true;
        }
        t->writes_columns = true;
        t->copies_binary &=
            column->binary || actual->storage == CF_TEXT || (actual->base_type.kind == 'e' && !actual->base_type.array);
    }
}

static bool fail_needs_replica_role(const target *on, const bound_table *t, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "cannot apply to table %s without firing its triggers, rules or foreign keys",
         t->actual->label);
    target_hint_at_replica_role(on, error);
    return with_reason(error, CF_REASON_WOULD_FIRE);
}

typedef struct table_answers {
    PGresult *facts;
    PGresult *sequences;
    PGresult *unique_columns; /* only for several jobs */
} table_answers;

static void name_question(request *question, const named_query *query, PGresult **answer)
{
    question->query = query;
    question->answer = answer;
}

/* In one round trip, since a run may meet thousands of tables. */
static bool ask_about(target *on, const bound_table *t, buffer *sql, table_answers *answers, cf_error *error)
{
    const cf_table *source = t->target.source;
    cf_label oid = number_label(t->actual->oid);
    pipeline p = {0};
    outcome out;

    buffer_char(sql, '{');
    for (int i = 0; i < source->key_count; i++)
        buffer_printf(sql, "%s%d", i ? "," : "",
                      t->actual->columns[cf_table_find_column(t->actual, source->columns[source->key[i]].name)].number);
    buffer_char(sql, '}');
    name_question(
        pipeline_add_query(&p, NULL, oid.text, arena_take_text(&p.memory, sql), on->as_replica ? "R" : "O", NULL),
        &facts_query, &answers->facts);
    name_question(pipeline_add_query(&p, NULL, oid.text, NULL), &sequences_query, &answers->sequences);
    if (on->options->jobs > 1)
        name_question(pipeline_add_query(&p, NULL, oid.text, NULL), &unique_columns_query, &answers->unique_columns);

    bool done = pipeline_run(&p, on, &out);

    if (!done)
        *error = out.error;
    pipeline_free(&p);
    return done;
}

static bool read_facts(target *on, bound_table *t, const PGresult *result, cf_error *error)
{
    const cf_table *source = t->target.source;

    t->key_is_unique = field_flag(result, 0, 0);
    t->has_other_unique = field_flag(result, 0, 1);
    t->fires = field_flag(result, 0, 2);
    t->may_truncate = field_flag(result, 0, 3);
    t->may_sweep = source->key_count == 0 && !field_flag(result, 0, 4) && !t->target.partitioned &&
                   t->target.own_column_count == 0 && !on->options->fire_triggers;
    return !t->fires || on->as_replica || on->options->fire_triggers || fail_needs_replica_role(on, t, error);
}

static void read_unique_columns(bound_table *t, const PGresult *result)
{
    const cf_table *source = t->target.source;
    bool *columns = arena_zeroed(&t->memory, (size_t)source->column_count, sizeof *columns);

    for (int i = 0; columns && i < PQntuples(result); i++) {
        int index = table_column_numbered(t->actual, (int)field_number(result, i, 0));
        int column = index < 0 || t->actual->columns[index].generated
                         ? -1
                         : cf_table_find_column(source, t->actual->columns[index].name);

        if (column < 0)
            columns = NULL;
        else
            columns[column] = true;
    }
    t->in_other_unique = columns;
}

/* With the whole schema they are the source's, where they have done their work already. */
static bool read_muting(target *on, bound_table *t, cf_error *error)
{
    static const named_query query = {
        "table_muting",
        "SELECT string_agg(format('ALTER TABLE ONLY %s DISABLE %s %I;', relation::regclass, kind, name), ''),"
        " string_agg(format('ALTER TABLE ONLY %s ENABLE %s %s %I;', relation::regclass,"
        "  CASE state WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END, kind, name), '')"
        " FROM (SELECT tgrelid, 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE tgrelid = ANY (ARRAY" WITH_PARTITIONS
        ")"
        "  UNION ALL SELECT ev_class, 'RULE', rulename, ev_enabled FROM pg_rewrite WHERE ev_class = $1) code(relation, "
        "kind, name, state) WHERE state IN ('A', 'R')"};

    if (!t->fires || !on->options->whole_schema || on->options->fire_triggers)
        return true;

    PGresult *result = session_prepared(&on->session, &query, error, number_label(t->actual->oid).text, NULL);

    if (result) {
        t->mute = arena_string(&t->memory, PQgetvalue(result, 0, 0));
        t->unmute = arena_string(&t->memory, PQgetvalue(result, 0, 1));
    }
    PQclear(result);
    return result != NULL;
}

bool binding_mute(target *on, const bound_table *t, bool mutes, cf_error *error)
{
    return !t->mute || session_run(&on->session, mutes ? t->mute : t->unmute, error);
}

bool binding_run_muted(target *on, const cf_table *written, const cf_table *actual, bool as_replica, cf_error *error)
{
    bound_table t = {.actual = actual, .fires = true};
    bool done = read_muting(on, &t, error) && (!t.memory.failed || fail_memory(error));

    t.mute = t.mute && *t.mute ? t.mute : NULL;
    done = done && binding_mute(on, &t, true, error) && guarded_run(on, written, actual, as_replica, error) &&
           binding_mute(on, &t, false, error);
    buffer_reset(&on->session.sql);
    arena_free(&t.memory);
    return done;
}

static bool link_sequence(target *on, bound_table *t, buffer *sql, const PGresult *result, int row, cf_error *error)
{
    int column = cf_table_find_column(t->target.source, PQgetvalue(result, row, 0));
    const char *sequence = PQgetvalue(result, row, 1);
    bool descends = field_flag(result, row, 2);

    if (column < 0 || !storage_is_number(t->target.source->columns[column].storage))
        return true;
    if (!field_flag(result, row, 5) || !field_flag(result, row, 8)) {
        fail(error, CF_ERROR_REFUSED, "cannot keep sequence %s ahead of the values in table %s", sequence,
             t->actual->label);
        if (!field_flag(result, row, 8))
            return target_hint_at_schema(on, PQgetvalue(result, row, 6), error);
        escape_identifier(sql, PQuser(on->session.connection));
        return with_hint(error, "As its owner: GRANT SELECT, UPDATE ON SEQUENCE %s TO %s;", sequence, buffer_text(sql));
    }
    buffer_printf(sql,
                  "SELECT setval(s.tableoid, v) FROM %s s, (SELECT %s($1::int8, '%s'::int8)) n(v)"
                  " WHERE v %c last_value OR (v = last_value AND NOT is_called)",
                  sequence, descends ? "greatest" : "least", PQgetvalue(result, row, descends ? 3 : 4),
                  descends ? '<' : '>');
    t->sequences[t->sequence_count++] = (sequence_link){.column = column,
                                                        .descends = descends,
                                                        .place = {arena_string(&t->memory, PQgetvalue(result, row, 6)),
                                                                  arena_string(&t->memory, PQgetvalue(result, row, 7))},
                                                        .advance = arena_take_text(&t->memory, sql)};
    return true;
}

static bool read_sequences(target *on, bound_table *t, buffer *sql, const PGresult *result, cf_error *error)
{
    bool done = (t->sequences = arena_zeroed(&t->memory, (size_t)PQntuples(result), sizeof *t->sequences)) ||
                fail_memory(error);

    for (int i = 0; done && i < PQntuples(result); i++)
        done = link_sequence(on, t, sql, result, i, error);
    return done;
}

bound_table *binding_create(target *on, const cf_table *source, const cf_table *actual, cf_error *error)
{
    bound_table *t = allocate(sizeof *t, error);
    table_answers answers = {0};
    buffer sql = {0};

    if (!t)
        return NULL;
    t->actual = cf_table_retain(actual);

    bool done = target_table_init(&t->target, cf_table_retain(source), actual, &t->memory, error);

    if (done)
        judge_columns(on, t, &sql);
    done = done && ask_about(on, t, &sql, &answers, error);
    if (done && answers.unique_columns)
        read_unique_columns(t, answers.unique_columns);
    done = done && read_facts(on, t, answers.facts, error) && read_muting(on, t, error) &&
           read_sequences(on, t, &sql, answers.sequences, error) && (!t->memory.failed || fail_memory(error));
    PQclear(answers.facts);
    PQclear(answers.sequences);
    PQclear(answers.unique_columns);
    buffer_free(&sql);
    if (!done)
        binding_free(t);
    return done ? t : NULL;
}

void binding_free(void *table)
{
    bound_table *t = table;

    if (!t)
        return;
    cf_table_release(t->target.source);
    cf_table_release(t->actual);
    map_free(&t->statements, NULL);
    arena_free(&t->memory);
    free(t);
}

void binding_hint_at_types(const bound_table *t, int only_column, cf_error *error)
{
    const cf_table *source = t->target.source;
    buffer sql = {0};

    for (int i = 0; i < source->column_count; i++) {
        const cf_column *actual = &t->actual->columns[cf_table_find_column(t->actual, source->columns[i].name)];

        if (type_same(&actual->type, &source->columns[i].type) || (only_column >= 0 && i != only_column) ||
            (actual->storage == CF_TEXT && actual->base_type.modifier < 0))
            continue;
        buffer_reset(&sql);
        buffer_printf(&sql, "ALTER TABLE %s ALTER COLUMN %s TYPE ", t->target.name, t->target.columns[i].name);
        type_append_sql(&sql, &source->columns[i].type, true);
        if (!(actual->storage == source->columns[i].storage && actual->storage != CF_OTHER) &&
            !(storage_is_number(actual->storage) && storage_is_number(source->columns[i].storage))) {
            buffer_printf(&sql, " USING %s::text::", t->target.columns[i].name);
            type_append_sql(&sql, &source->columns[i].type, true);
        }
        with_hint(error, "%s;", buffer_text(&sql));
    }
    buffer_free(&sql);
}

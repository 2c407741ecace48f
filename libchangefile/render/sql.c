/* A script for psql. It holds no comments, since a name in one could end it. */
#include "render/printer.h"

#include "base/escape.h"
#include "codec/change.h"
#include "codec/table.h"
#include "sqlgen/assumed.h"
#include "sqlgen/statement.h"

#include <stdlib.h>

typedef struct script_table {
    target_table target;
    arena memory;
    bool lifted;
} script_table;

struct script {
    char encoding[32];
    bool begun;    /* BEGIN has been printed */
    map tables;    /* OID to script_table */
    buffer lifted; /* of script_table *: those with rows in a holding table */
    buffer events; /* of schema_event */
    assumed_target assumed;
    schema_follower follower;
    shape shape;
};

static void free_table(void *entry)
{
    script_table *table = entry;

    if (!table)
        return;
    cf_table_release(table->target.source);
    arena_free(&table->memory);
    free(table);
}

void script_free(struct script *s)
{
    if (!s)
        return;
    schema_events_clear(&s->events);
    buffer_free(&s->events);
    buffer_free(&s->lifted);
    map_free(&s->tables, free_table);
    follower_free(&s->follower);
    assumed_free(&s->assumed);
    free(s);
}

static buffer *start_statement(cf_printer *p)
{
    buffer_string(&p->out, p->script->begun ? "" : "BEGIN;\n");
    p->script->begun = true;
    return &p->out;
}

static void commit(cf_printer *p)
{
    buffer_string(&p->out, p->script->begun ? "COMMIT;\n" : "");
    p->script->begun = false;
}

static void emit_ddl(void *printer, const char *sql, bool apart)
{
    cf_printer *p = printer;

    /* A new label must be committed before a row can use it. */
    if (apart && strncmp(sql, "ALTER", strlen("ALTER")) == 0)
        commit(p);
    else
        start_statement(p);
    buffer_printf(&p->out, "%s;\n", sql);
}

static bool open_script(cf_printer *p, cf_error *error)
{
    struct script *s = p->script = allocate(sizeof *s, error);

    if (!s)
        return false;
    s->assumed = (assumed_target){.emit = emit_ddl, .context = p};
    s->follower = (schema_follower){.target = assumed_interface(&s->assumed), .drop = p->options.drop};
    buffer_string(&p->out, "\\set ON_ERROR_STOP on\n");
    append_pinned_settings(&p->out);
    buffer_string(&p->out, "SET row_security = off;\nSET session_replication_role = replica;\n");
    return true;
}

static void settle(cf_printer *p)
{
    struct script *s = p->script;

    for (size_t i = 0; i < BUFFER_COUNT(&s->lifted, script_table *); i++) {
        script_table *table = BUFFER_ITEMS(&s->lifted, script_table *)[i];

        statement_settle(&p->out, &table->target);
        buffer_string(&p->out, ";\n");
        table->lifted = false;
    }
    s->lifted.size = 0;
}

/* A column that the script itself has made is a plain one. */
static bool note_made_columns(struct script *s, target_table *target, cf_error *error)
{
    const known_table *known = map_get(&s->follower.known, target->source->oid);
    const cf_table *made = NULL;

    if (known && !s->follower.target.find_table(&s->assumed, NULL, known->target_oid, &made, error))
        return false;
    for (int i = 0; made && i < target->source->column_count; i++) {
        int index = cf_table_find_column(made, target->source->columns[i].name);

        target->columns[i].generated &= index < 0 || made->columns[index].generated;
    }
    cf_table_release(made);
    return true;
}

static script_table *table_of(struct script *s, const cf_table *source, cf_error *error)
{
    script_table *table = map_ensure(&s->tables, source->oid, sizeof *table, error);

    if (!table || table->target.source == source)
        return table;
    cf_table_release(table->target.source);
    arena_reset(&table->memory);
    return target_table_init(&table->target, cf_table_retain(source), NULL, &table->memory, error) &&
                   check_target_schema(source->schema, source, error) && note_made_columns(s, &table->target, error)

               ? table
               : NULL;
}

static bool has_assignment(const shape *s, const cf_table *table)
{
    for (int i = 0; i < table->column_count; i++)
        if (s->columns[i].assignment != ASSIGN_NOT)
            return true;
    return false;
}

static bool print_row(cf_printer *p, script_table *table, const cf_change *change, cf_error *error)
{
    struct script *s = p->script;

    if (!shape_of_change(&s->shape, &table->target, change, error))
        return false;
    start_statement(p);

    /* A script cannot see the target's unique indexes, nor try again. */
    if (change->op == CF_UPDATE && (change->transaction->flags & CF_UNORDERED)) {
        shape_relocate(&s->shape, &table->target, STATEMENT_LIFT);
        if (!table->lifted) {
            statement_create_holding(&p->out, &table->target);
            buffer_string(&p->out, ";\n");
            buffer_append(&s->lifted, &table, sizeof(script_table *));
        }
        table->lifted = true;
    } else if (shape_trusts_identity(&s->shape, &table->target)) {
        shape_relocate(&s->shape, &table->target, STATEMENT_MOVE);
    } else if (s->shape.kind == STATEMENT_UPDATE && !has_assignment(&s->shape, change->table)) {
        return true;
    }
    statement_with_literals(&p->out, &table->target, &s->shape, change);
    buffer_string(&p->out, ";\n");
    return buffer_check(&s->lifted, error);
}

/* A table that was there before the input began is taken to be on the target as it was then. */
static bool assume_former_tables(struct script *s, cf_error *error)
{
    const schema_target *target = &s->follower.target;

    for (size_t i = 0; i < BUFFER_COUNT(&s->events, schema_event); i++) {
        const schema_event *event = &BUFFER_ITEMS(&s->events, schema_event)[i];
        const cf_table *before = event->op == CF_DROP ? event->table : event->previous;

        if (!before || map_get(&s->follower.known, before->oid))
            continue;
        if (!target->assume_table(target->context, before, error))
            return false;
        for (int c = 0; c < before->column_count; c++)
            if (before->columns[c].label_count > 0 && !target->assume_type(target->context, &before->columns[c], error))
                return false;
    }
    return true;
}

/* Empties the tables whose rows a rewrite is about to replace, since the old values may not fit the new types. */
static void empty_before_rewrite(cf_printer *p, const cf_table *rewritten)
{
    struct script *s = p->script;

    for (size_t i = 0; i < BUFFER_COUNT(&s->events, schema_event); i++) {
        const schema_event *event = &BUFFER_ITEMS(&s->events, schema_event)[i];
        const cf_table *actual = map_get(&s->assumed.tables, event->table->oid);

        if (actual && schema_event_is_rewritten(event, rewritten)) {
            buffer_string(start_statement(p), actual->partition_strategy ? "DELETE FROM " : "DELETE FROM ONLY ");
            escape_qualified(&p->out, actual->schema, actual->name);
            buffer_string(&p->out, ";\n");
        }
    }
}

static bool follow_schemas(cf_printer *p, const cf_change *next, cf_error *error)
{
    struct script *s = p->script;
    const known_table *known = next->table ? map_get(&s->follower.known, next->table->oid) : NULL;
    bool announced = !next->table || (known && known->table && table_identical(known->table, next->table));

    for (size_t i = 0; !announced && i < BUFFER_COUNT(&s->events, schema_event); i++)
        announced = BUFFER_ITEMS(&s->events, schema_event)[i].table == next->table;
    if ((!announced && !schema_events_add(&s->events, &(cf_change){.op = CF_SCHEMA, .table = next->table}, error)) ||
        !assume_former_tables(s, error))
        return false;
    if (next->op == CF_REPLACE)
        empty_before_rewrite(p, next->table);

    bool done = follow_events(&s->follower, &s->events, error);
    schema_events_clear(&s->events);
    return done;
}

static bool print_table_change(cf_printer *p, const cf_change *change, cf_error *error)
{
    script_table *table = table_of(p->script, change->table, error);

    if (!table)
        return false;
    if (change->op != CF_TRUNCATE && change->op != CF_REPLACE)
        return print_row(p, table, change, error);

    /* TRUNCATE would fail on a table that another refers to. Each partition has a change of its own. */
    if (!change->table->partition_strategy) {
        statement_delete_all(start_statement(p), &table->target);
        buffer_string(&p->out, ";\n");
    }
    return true;
}

bool print_sql(cf_printer *p, const cf_change *change, cf_error *error)
{
    if (!p->script && !open_script(p, error))
        return false;

    struct script *s = p->script;
    const char *encoding = change->source->encoding;
    if (change->op == CF_BEGIN && strcmp(s->encoding, encoding) != 0) {
        buffer_string(&p->out, "SET client_encoding = ");
        escape_literal(&p->out, span_of(memcpy(s->encoding, encoding, sizeof s->encoding)));
        buffer_string(&p->out, ";\n");
    }
    if (change->op != CF_UPDATE)
        settle(p);
    if (change->op == CF_SCHEMA || change->op == CF_DROP)
        return !p->options.sync_schema || schema_events_add(&s->events, change, error);
    if (p->options.sync_schema && !follow_schemas(p, change, error))
        return false;
    if (change->op == CF_COMMIT)
        commit(p);
    if (change->op == CF_GAP)
        return fail_gap(change->transaction, error);
    return !change->table || print_table_change(p, change, error);
}

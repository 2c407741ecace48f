/* A script for psql. It holds no comments, since a name in one could end it. */
#include "render/printer.h"

#include "base/escape.h"
#include "codec/change.h"
#include "codec/table.h"
#include "codec/value.h"
#include "render/enums.h"
#include "render/withheld.h"
#include "replay/statement.h"
#include "schema/assumed.h"

#include <stdlib.h>

typedef struct script_table {
    target_table target;
    arena memory;
    bool lifted;
} script_table;

struct script {
    char encoding[32];
    buffer *out; /* the printer's, or the withheld text */
    withheld withheld;
    enum_steps enums;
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
    enums_free(&s->enums);
    withheld_free(&s->withheld);
    free(s);
}

static buffer *start_statement(cf_printer *p)
{
    struct script *s = p->script;

    buffer_string(s->out, s->begun ? "" : "BEGIN;\n");
    s->begun = true;
    return s->out;
}

static void begin(cf_printer *p, const cf_change *change)
{
    struct script *s = p->script;
    const char *encoding = change->source->encoding;

    if (strcmp(s->encoding, encoding) != 0) {
        buffer_string(&p->out, "SET client_encoding = ");
        escape_literal(&p->out, span_of(memcpy(s->encoding, encoding, sizeof s->encoding)));
        buffer_string(&p->out, ";\n");
    }

    /* Labels may have to go ahead of it. A snapshot that is the first to name its enums creates them whole. */
    bool withholds =
        p->options.sync_schema && (!(change->transaction->flags & CF_SNAPSHOT) || s->assumed.enums.count > 0);
    s->out = withholds ? &s->withheld.text : &p->out;
    enums_begin(&s->enums, change->transaction, withholds);
}

static bool commit(cf_printer *p, cf_error *error)
{
    struct script *s = p->script;

    buffer_string(s->out, s->begun ? "COMMIT;\n" : "");
    s->begun = false;
    if (s->out == &p->out)
        return true;
    enums_print_ahead(&s->enums, &p->out);
    return withheld_release(&s->withheld, &p->out, error);
}

static void emit_ddl(void *printer, const char *sql, bool apart)
{
    cf_printer *p = printer;

    if (apart) {
        enums_print(&p->script->enums, sql, start_statement(p));
    } else {
        enums_watch(&p->script->enums, span_of(sql));
        buffer_printf(start_statement(p), "%s;\n", sql);
    }
}

static bool open_script(cf_printer *p, cf_error *error)
{
    struct script *s = p->script = allocate(sizeof *s, error);

    if (!s)
        return false;
    s->out = &p->out;
    s->assumed = (assumed_target){.emit = emit_ddl, .context = p};
    s->follower = (schema_follower){.target = assumed_interface(&s->assumed), .drop = p->options.drop};
    buffer_string(&p->out, "\\set ON_ERROR_STOP on\n");

    /* The target's own functions, as in a CHECK or an index, need its usual search_path. */
    for (const pinned_setting *pin = pinned_settings; pin < pinned_settings + PINNED_SETTING_COUNT; pin++)
        if (strcmp(pin->name, "search_path") != 0)
            buffer_printf(&p->out, "SET %s = '%s';\n", pin->name, pin->value);
    buffer_string(&p->out, "SET row_security = off;\nSET session_replication_role = replica;\n");
    return !p->options.sync_schema || withheld_init(&s->withheld, error);
}

static void settle(cf_printer *p)
{
    struct script *s = p->script;

    for (size_t i = 0; i < BUFFER_COUNT(&s->lifted, script_table *); i++) {
        script_table *table = BUFFER_ITEMS(&s->lifted, script_table *)[i];

        statement_settle(s->out, &table->target);
        buffer_string(s->out, ";\n");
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

static void watch_row(cf_printer *p, const cf_table *table, const cf_value *row)
{
    for (int i = 0; row && i < table->column_count; i++)
        if (!type_is_builtin(&table->columns[i].base_type) && value_present(&row[i]))
            enums_watch(&p->script->enums, value_text(&p->text.scratch, &row[i]));
}

static bool print_row(cf_printer *p, script_table *table, const cf_change *change, cf_error *error)
{
    struct script *s = p->script;

    if (!shape_of_change(&s->shape, &table->target, change, error))
        return false;
    start_statement(p);
    if (enums_are_watching(&s->enums)) {
        watch_row(p, change->table, change->old_row);
        watch_row(p, change->table, change->new_row);
    }

    /* A script cannot see the target's unique indexes, nor try again. */
    if (change->op == CF_UPDATE && (change->transaction->flags & CF_UNORDERED)) {
        shape_relocate(&s->shape, &table->target, STATEMENT_LIFT);
        if (!table->lifted) {
            statement_create_holding(s->out, &table->target);
            buffer_string(s->out, ";\n");
            buffer_append(&s->lifted, &table, sizeof(script_table *));
        }
        table->lifted = true;
    } else if (shape_trusts_identity(&s->shape, &table->target)) {
        shape_relocate(&s->shape, &table->target, STATEMENT_MOVE);
    } else if (s->shape.kind == STATEMENT_UPDATE && !has_assignment(&s->shape, change->table)) {
        return true;
    }
    statement_with_literals(s->out, &table->target, &s->shape, change);
    buffer_string(s->out, ";\n");
    return buffer_check(&s->lifted, error);
}

/* What the script has made of an enum counts for more than one table's view of it. */
static bool assume_former_enum(const schema_target *target, const cf_column *column, cf_error *error)
{
    buffer labels = {0};
    bool is_known = true;
    bool asked =
        column->label_count == 0 || target->find_type(target->context, &column->base_type, &is_known, &labels, error);

    buffer_free(&labels);
    return asked && (is_known || target->assume_type(target->context, column, error));
}

/* A table that was there before the input began is taken to be on the target as it was then. */
static bool assume_former_tables(struct script *s, cf_error *error)
{
    const schema_target *target = &s->follower.target;
    map seen = {0};
    bool done = true;

    for (size_t i = 0; done && i < BUFFER_COUNT(&s->events, schema_event); i++) {
        const schema_event *event = &BUFFER_ITEMS(&s->events, schema_event)[i];
        const cf_table *before = event->op == CF_DROP ? event->table : event->previous;
        uint32_t oid = event->table->oid;

        /* Only a table's first event says that. In a compacted file, later ones follow it at once. */
        if (map_get(&s->follower.known, oid) || map_get(&seen, oid))
            continue;
        done = map_put(&seen, oid, s, error) && (!before || target->assume_table(target->context, before, error));
        for (int c = 0; done && before && c < before->column_count; c++)
            done = assume_former_enum(target, &before->columns[c], error);
    }
    map_free(&seen, NULL);
    return done;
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
            escape_qualified(s->out, actual->schema, actual->name);
            buffer_string(s->out, ";\n");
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
        buffer_string(p->script->out, ";\n");
    }
    return true;
}

static bool print_change(cf_printer *p, const cf_change *change, cf_error *error)
{
    struct script *s = p->script;

    if (change->op == CF_BEGIN)
        begin(p, change);
    if (change->op != CF_UPDATE)
        settle(p);
    if (change->op == CF_SCHEMA || change->op == CF_DROP)
        return !p->options.sync_schema || schema_events_add(&s->events, change, error);
    if (p->options.sync_schema && !(follow_schemas(p, change, error) && enums_check(&s->enums, error)))
        return false;
    if (change->op == CF_COMMIT)
        return commit(p, error);
    if (change->op == CF_GAP)
        return fail_gap(change->transaction, error);
    return !change->table || print_table_change(p, change, error);
}

bool print_sql(cf_printer *p, const cf_change *change, cf_error *error)
{
    return (p->script || open_script(p, error)) && print_change(p, change, error) &&
           withheld_check(&p->script->withheld, error);
}

/* A script for psql. It holds no comments, since a name in one could end it. */
#include "render/formats.h"

#include "base/escape.h"
#include "codec/change.h"
#include "codec/table.h"
#include "codec/value.h"
#include "render/enums.h"
#include "render/spill.h"
#include "replay/order.h"
#include "replay/statement.h"
#include "schema/model.h"
#include "schema/sync.h"

#include <stdlib.h>

typedef struct script_table {
    target_table target;
    arena memory;
} script_table;

struct script {
    char encoding[32];
    buffer *out; /* the printer's, or the withheld text */
    spill_buffer spill;
    enum_changes enums;
    bool begun; /* BEGIN has been printed */
    map tables; /* OID to script_table */
    replay_order order;
    target_model model;
    schema_sync sync;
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
    order_free(&s->order);
    map_free(&s->tables, free_table);
    sync_free(&s->sync);
    model_free(&s->model);
    enums_free(&s->enums);
    spill_free(&s->spill);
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
        p->options.sync_schema && (!(change->transaction->flags & CF_SNAPSHOT) || s->model.enums.count > 0);
    s->out = withholds ? &s->spill.text : &p->out;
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
    return spill_release(&s->spill, &p->out, error);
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

/* A column that the script itself has made is a plain one. */
static bool note_made_columns(struct script *s, target_table *target, cf_error *error)
{
    const tracked_table *tracked = map_get(&s->sync.tracked, target->source->oid);
    const cf_table *made = NULL;

    if (tracked && !s->sync.target.find_table(&s->model, NULL, tracked->target_oid, &made, error))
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
        shape_relocate(&s->shape, &table->target, STATEMENT_STAGE);
        if (!order_stage(&s->order, &table->target, error))
            return false;
    } else if (shape_trusts_identity(&s->shape, &table->target)) {
        shape_relocate(&s->shape, &table->target, STATEMENT_MOVE);
    } else if (s->shape.kind == STATEMENT_UPDATE && !has_assignment(&s->shape, change->table)) {
        return true;
    }
    statement_with_literals(s->out, &table->target, &s->shape, change);
    buffer_string(s->out, ";\n");
    return true;
}

/* What the script has made of an enum counts for more than one table's view of it. */
static bool record_former_enum(const schema_target *target, const cf_column *column, cf_error *error)
{
    buffer labels = {0};
    bool is_known = true;
    bool asked =
        column->label_count == 0 || target->find_type(target->context, &column->base_type, &is_known, &labels, error);

    buffer_free(&labels);
    return asked && (is_known || target->record_type(target->context, column, error));
}

/* A table that was there before the input began is taken to be on the target as it was then. */
static bool record_former_tables(void *printer, const cf_change *next, bool *follows, cf_error *error)
{
    struct script *s = ((cf_printer *)printer)->script;
    const schema_target *target = &s->sync.target;
    map seen = {0};
    bool done = true;

    (void)next;
    *follows = true;
    for (size_t i = 0; done && i < BUFFER_COUNT(&s->order.events, schema_event); i++) {
        const schema_event *event = &BUFFER_ITEMS(&s->order.events, schema_event)[i];
        const cf_table *before = event->op == CF_DROP ? event->table : event->previous;
        uint32_t oid = event->table->oid;

        /* Only a table's first event says that. In a compacted file, later ones follow it at once. */
        if (map_get(&s->sync.tracked, oid) || map_get(&seen, oid))
            continue;
        done = map_put(&seen, oid, s, error) && (!before || target->record_table(target->context, before, error));
        for (int c = 0; done && before && c < before->column_count; c++)
            done = record_former_enum(target, &before->columns[c], error);
    }
    map_free(&seen, NULL);
    return done;
}

static bool is_news(void *printer, const cf_change *change)
{
    (void)change;
    return ((cf_printer *)printer)->options.sync_schema;
}

static bool empty_table(void *printer, const schema_event *event, cf_error *error)
{
    struct script *s = ((cf_printer *)printer)->script;
    const cf_table *actual = map_get(&s->model.tables, event->table->oid);

    (void)error;
    if (actual) {
        buffer_string(start_statement(printer), actual->partition_strategy ? "DELETE FROM " : "DELETE FROM ONLY ");
        escape_qualified(s->out, actual->schema, actual->name);
        buffer_string(s->out, ";\n");
    }
    return true;
}

static bool follow_events(void *printer, cf_error *error)
{
    struct script *s = ((cf_printer *)printer)->script;

    return sync_follow(&s->sync, &s->order.events, error) && enums_check(&s->enums, error);
}

static bool print_statement(void *printer, const target_table *table, const char *sql, cf_error *error)
{
    (void)table;
    (void)error;
    buffer_printf(start_statement(printer), "%s;\n", sql);
    return true;
}

static bool is_announced(const struct script *s, const cf_table *table)
{
    const tracked_table *tracked = map_get(&s->sync.tracked, table->oid);
    bool announced = tracked && tracked->table && table_identical(tracked->table, table);

    for (size_t i = 0; !announced && i < BUFFER_COUNT(&s->order.events, schema_event); i++)
        announced = BUFFER_ITEMS(&s->order.events, schema_event)[i].table == table;
    return announced;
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

static bool print_change(void *printer, const cf_change *change, cf_error *error)
{
    if (change->op == CF_BEGIN)
        begin(printer, change);
    if (change->op == CF_COMMIT)
        return commit(printer, error);
    if (change->op == CF_GAP)
        return fail_gap(change->transaction, error);
    return !change->table || print_table_change(printer, change, error);
}

static bool open_script(cf_printer *p, cf_error *error)
{
    struct script *s = p->script = allocate(sizeof *s, error);

    if (!s)
        return false;
    s->out = &p->out;
    s->order = (replay_order){.context = p,
                              .is_news = is_news,
                              .check = record_former_tables,
                              .empty = empty_table,
                              .follow = follow_events,
                              .run = print_statement,
                              .take = print_change};
    s->model = (target_model){.emit = emit_ddl, .context = p};
    s->sync = (schema_sync){.target = model_interface(&s->model), .drop = p->options.drop};
    buffer_string(&p->out, "\\set ON_ERROR_STOP on\n");

    /* The target's own functions, as in a CHECK or an index, need its usual search_path. */
    for (const pinned_setting *pin = pinned_settings; pin < pinned_settings + PINNED_SETTING_COUNT; pin++)
        if (strcmp(pin->name, "search_path") != 0)
            buffer_printf(&p->out, "SET %s = '%s';\n", pin->name, pin->value);
    buffer_string(&p->out, "SET row_security = off;\nSET session_replication_role = replica;\n");
    return !p->options.sync_schema || spill_init(&s->spill, error);
}

bool print_sql(cf_printer *p, const cf_change *change, cf_error *error)
{
    if (!p->script && !open_script(p, error))
        return false;

    struct script *s = p->script;
    bool needs_table = p->options.sync_schema && change->table && change->op != CF_SCHEMA && change->op != CF_DROP;

    return (!needs_table || is_announced(s, change->table) || order_announce(&s->order, change->table, error)) &&
           order_take(&s->order, change, error) && spill_check(&s->spill, error);
}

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

#include "stream/selector.h"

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
    bool path_is_empty;
    bool begun; /* BEGIN has been printed */
    map tables; /* OID to script_table */
    replay_order order;
    bool has_objects; /* from earlier transactions */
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

static bool follows_schema(const cf_printer *p)
{
    return p->options.sync_schema || p->options.whole_schema;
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
    bool withholds = follows_schema(p) && (!(change->transaction->flags & CF_SNAPSHOT) || s->has_objects);

    s->has_objects = true;
    s->sync.options.level = p->options.whole_schema && change->source->format >= 2 ? FOLLOW_ALL : FOLLOW_TABLES;
    s->sync.options.target_version = (int)(change->source->server_version / 10000);
    s->sync.options.selective = p->options.selective || selection_chooses_tables(change->source->selection);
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

/* A block is the only way that a script has to go on after a failure. */
static void print_attempt(buffer *out, const ddl_statement *statement)
{
    const char *handler =
        statement->otherwise ? "OTHERS THEN "
        : statement->flags & DDL_OPTIONAL
            ? "OTHERS THEN RAISE WARNING '%', SQLERRM"
            : "duplicate_object OR duplicate_table OR duplicate_schema OR invalid_table_definition THEN NULL";
    buffer body = {0};

    buffer_printf(&body, "BEGIN %s; EXCEPTION WHEN %s%s; END", statement->sql, handler,
                  statement->otherwise ? statement->otherwise : "");
    buffer_string(out, "DO ");
    escape_literal(out, buffer_span(&body));
    out->failed |= body.failed;
    buffer_free(&body);
}

static void use_path(cf_printer *p, bool is_empty)
{
    struct script *s = p->script;

    if (s->path_is_empty != is_empty)
        buffer_string(start_statement(p),
                      is_empty ? "SET LOCAL search_path = '';\n" : "SET LOCAL search_path TO DEFAULT;\n");
    s->path_is_empty = is_empty;
}

static bool print_ddl(void *printer, const ddl_statement *statement, cf_error *error)
{
    cf_printer *p = printer;

    (void)error;
    if (statement->flags & DDL_APART) {
        enums_print(&p->script->enums, statement->sql, start_statement(p));
        return true;
    }
    enums_watch(&p->script->enums, span_of(statement->sql));
    if (statement->flags & (DDL_HAS_CODE | DDL_SCANS))
        use_path(p, statement->flags & DDL_HAS_CODE);
    if (statement->otherwise || (statement->flags & (DDL_OPTIONAL | DDL_IF_MISSING)))
        print_attempt(start_statement(p), statement);
    else
        buffer_string(start_statement(p), statement->sql);
    buffer_string(p->script->out, ";\n");
    return true;
}

/* A column that the script itself has made may be a plain one. */
static void note_made_columns(struct script *s, target_table *target)
{
    const cf_object *made = model_table(&s->sync.model, target->source->oid);

    for (int i = 0; made && i < target->source->column_count; i++)
        target->columns[i].generated &=
            part_trait(object_part_named(made, target->source->columns[i].name), "generated") != NULL;
}

static script_table *table_of(struct script *s, const cf_table *source, cf_error *error)
{
    script_table *table = map_ensure(&s->tables, source->oid, sizeof *table, error);

    if (!table || table->target.source == source)
        return table;
    cf_table_release(table->target.source);
    arena_reset(&table->memory);
    if (!target_table_init(&table->target, cf_table_retain(source), NULL, &table->memory, error) ||
        !check_target_schema(source->schema, source, error))
        return NULL;
    note_made_columns(s, &table->target);
    return table;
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

static bool is_news(void *printer, const cf_change *change)
{
    (void)change;
    return follows_schema(printer);
}

static bool empty_table(void *printer, const schema_event *event, cf_error *error)
{
    struct script *s = ((cf_printer *)printer)->script;
    const tracked_table *tracked = sync_track(&s->sync, event, error);
    const cf_table *table = tracked ? tracked->table : NULL;

    if (table && !tracked->gone && !table->partition_strategy) {
        buffer_string(start_statement(printer), "DELETE FROM ONLY ");
        escape_qualified(s->out, table->schema, table->name);
        buffer_string(s->out, ";\n");
    }
    return tracked != NULL;
}

static bool follow_events(void *printer, const cf_change *next, cf_error *error)
{
    struct script *s = ((cf_printer *)printer)->script;
    bool done = sync_follow(&s->sync, &s->order.events, next, error);

    map_free(&s->tables, free_table);
    use_path(printer, false);
    return done;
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

/* As apply has it: only forwards, and only if the target has the sequence. */
static void print_sample(cf_printer *p, const cf_object *sequence)
{
    const char *value = object_trait(sequence, "value");
    buffer name = {0};

    if (!follows_schema(p) || !value)
        return;
    escape_quoted(&name, sequence->schema, '"');
    buffer_char(&name, '.');
    escape_quoted(&name, sequence->name, '"');

    buffer *out = start_statement(p);

    buffer_string(out, "SELECT pg_catalog.setval(seqrelid, v, ");
    buffer_printf(out, "%s) FROM pg_catalog.pg_sequence, CAST(",
                  same_text(object_trait(sequence, "called"), "t") ? "true" : "false");
    escape_literal(out, span_of(value));
    buffer_string(out, " AS bigint) v WHERE seqrelid = pg_catalog.to_regclass(");
    escape_literal(out, buffer_span(&name));
    buffer_string(out, ") AND v BETWEEN seqmin AND seqmax AND (seqincrement > 0) <> (v < "
                       "coalesce(pg_catalog.pg_sequence_last_value(seqrelid), v));\n");
    out->failed |= name.failed;
    buffer_free(&name);
}

static bool print_change(void *printer, const cf_change *change, cf_error *error)
{
    if (change->op == CF_BEGIN)
        begin(printer, change);
    if (change->op == CF_COMMIT)
        return commit(printer, error);
    if (change->op == CF_GAP)
        return fail_gap(change, error);
    if (change->op == CF_SEQUENCE)
        print_sample(printer, change->object);
    return !change->table || change->op == CF_SEQUENCE || print_table_change(printer, change, error);
}

static bool open_script(cf_printer *p, cf_error *error)
{
    struct script *s = p->script = allocate(sizeof *s, error);

    if (!s)
        return false;
    s->out = &p->out;
    s->order = (replay_order){.context = p,
                              .is_news = is_news,
                              .sync = &s->sync,
                              .empty = empty_table,
                              .follow = follow_events,
                              .run = print_statement,
                              .take = print_change};
    s->sync = (schema_sync){.target = {.context = p, .execute = print_ddl},
                            .options = {.drops = p->options.drop || p->options.whole_schema,
                                        .omits_owners = p->options.omit_owners,
                                        .unseen = true}};
    buffer_string(&p->out, "\\set ON_ERROR_STOP on\n");

    /* The target's own functions, as in a CHECK or an index, need its usual search_path. */
    for (const pinned_setting *pin = pinned_settings; pin < pinned_settings + PINNED_SETTING_COUNT; pin++)
        if (strcmp(pin->name, "search_path") != 0)
            buffer_printf(&p->out, "SET %s = '%s';\n", pin->name, pin->value);
    buffer_string(&p->out, "SET row_security = off;\nSET session_replication_role = replica;\n");
    buffer_string(&p->out, p->options.whole_schema ? "SET check_function_bodies = off;\n" : "");
    return !follows_schema(p) || spill_init(&s->spill, error);
}

bool print_sql(cf_printer *p, const cf_change *change, cf_error *error)
{
    if (!p->script && !open_script(p, error))
        return false;

    struct script *s = p->script;
    bool needs_table = follows_schema(p) && change->op >= CF_INSERT && change->op <= CF_REPLACE;

    return (!needs_table || is_announced(s, change->table) || order_announce(&s->order, change->table, error)) &&
           order_take(&s->order, change, error) && enums_check(&s->enums, error) && spill_check(&s->spill, error);
}

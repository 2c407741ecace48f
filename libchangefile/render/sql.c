/* A script for psql. It holds no comments, since a name in one could end it. */
#include "render/formats.h"

#include "base/escape.h"
#include "codec/change.h"
#include "codec/table.h"
#include "codec/value.h"
#include "render/enums.h"
#include "render/spill.h"
#include "replay/excluded.h"
#include "replay/order.h"
#include "replay/stale.h"
#include "replay/statement.h"
#include "stream/reader.h"
#include "stream/reader_inputs.h"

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
    stale_tables stale;
    bool joins;              /* the source's next transaction goes into the script's open one */
    bool has_later_snapshot; /* in that one; the target may have what it describes, or not */
    uint32_t epoch;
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
    stale_free(&s->stale);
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

static bool begin(cf_printer *p, const cf_change *change, cf_error *error)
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

    bool is_new_epoch = change->source->epoch != s->epoch;

    s->sync.model.has_made_tables |=
        !s->has_objects && (change->transaction->flags & (CF_SNAPSHOT | CF_RESNAPSHOT)) == CF_SNAPSHOT;
    s->has_objects = true;
    s->epoch = change->source->epoch;
    s->sync.options.level = p->options.whole_schema && change->source->format >= 2 ? FOLLOW_ALL : FOLLOW_TABLES;
    s->sync.options.target_version = (int)(change->source->server_version / 10000);
    s->sync.options.selective = p->options.selective || selection_chooses_tables(change->source->selection);
    s->has_later_snapshot = change->transaction->flags & CF_RESNAPSHOT;
    s->sync.joins_transactions = s->joins;
    if (!s->joins) {
        s->out = withholds ? &s->spill.text : &p->out;
        enums_begin(&s->enums, change->transaction, withholds);
    }
    if (is_new_epoch)
        map_free(&s->tables, free_table);
    return !is_new_epoch || sync_forget_source(&s->sync, NULL, NULL, error);
}

bool script_is_in_stretch(const struct script *s)
{
    return stale_has_any(&s->stale);
}

bool script_fail_in_stretch(const cf_printer *p, cf_error *error)
{
    const stale_tables *stale = &p->script->stale;
    cf_change cause = stale_cause(stale_oldest(stale));

    if (!p->options.reader || !input_can_heal(p->options.reader))
        return fail_incomplete(&cause, error);
    fail_until_healed(stale, p->options.reader, error);
    error->facts[1][0] = '\0'; /* a script skips no transaction */
    return false;
}

/* A stream that is followed, or comes by a pipe, may have no end. */
static bool may_join(const cf_reader *reader)
{
    return reader && (reader_is_in_sealed_file(reader) || (reader_can_rewind(reader) && !reader_follows(reader)));
}

static bool commit(cf_printer *p, cf_error *error)
{
    struct script *s = p->script;

    if ((s->joins = stale_has_any(&s->stale)))
        return may_join(p->options.reader) || script_fail_in_stretch(p, error);
    buffer_string(s->out, s->begun ? "COMMIT;\n" : "");
    s->begun = false;
    if (s->out == &p->out)
        return true;
    enums_print_ahead(&s->enums, &p->out);
    return spill_release(&s->spill, &p->out, error);
}

#define DUPLICATES "duplicate_object OR duplicate_table OR duplicate_schema OR invalid_table_definition"

/* A block is the only way that a script has to go on after a failure. */
static void print_attempt(buffer *out, const ddl_statement *statement, bool may_be_done)
{
    const char *handler =
        statement->otherwise              ? "OTHERS THEN "
        : statement->flags & DDL_OPTIONAL ? "OTHERS THEN RAISE WARNING '%', SQLERRM"
        : may_be_done                     ? DUPLICATES
            " OR duplicate_function OR wrong_object_type OR object_not_in_prerequisite_state THEN NULL"
                      : DUPLICATES " THEN NULL";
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

    bool may_be_done = p->script->has_later_snapshot && statement->about->described;

    if (may_be_done || statement->otherwise || (statement->flags & (DDL_OPTIONAL | DDL_IF_MISSING)))
        print_attempt(start_statement(p), statement, may_be_done);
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

    if (table && !tracked->gone && !table->partition_strategy && !model_lacks(&s->sync.model, table->oid)) {
        buffer_string(start_statement(printer), "DELETE FROM ONLY ");
        escape_qualified(s->out, table->schema, table->name);
        buffer_string(s->out, ";\n");
    }
    return tracked != NULL;
}

static bool release_excluded_columns(cf_printer *p, const schema_event *event, cf_error *error)
{
    struct script *s = p->script;
    tracked_table *tracked = sync_track(&s->sync, event, error);
    const cf_table *before = tracked && !tracked->gone ? tracked->table : NULL;

    for (int i = 0; before && i < before->column_count; i++) {
        if (column_is_newly_excluded(before, i, event->table)) {
            use_path(p, true);
            excluded_append_query(start_statement(p), (table_place){before->schema, before->name},
                                  before->columns[i].name, s->sync.options.level);
            buffer_string(s->out, " \\gexec\n");
        }
    }
    return tracked && (!before || excluded_forget(&s->sync, tracked, event->table, error));
}

static bool check_events(void *printer, const cf_change *next, bool *alters, cf_error *error)
{
    struct script *s = ((cf_printer *)printer)->script;
    const buffer *events = &s->order.events;

    (void)next;
    *alters = true;
    for (size_t i = 0; i < BUFFER_COUNT(events, schema_event); i++) {
        const schema_event *event = &BUFFER_ITEMS(events, schema_event)[i];

        if ((event->flags & CF_ENTERED) && !map_get(&s->sync.tracked, event->table->oid) &&
            !model_note_lacking(&s->sync.model, event->table->oid, error))
            return false;
        if (event->op == CF_SCHEMA && event->table->excluded_count > 0 && !(event->flags & CF_LEFT) &&
            !release_excluded_columns(printer, event, error))
            return false;
        if (event->op == CF_SCHEMA && stale_rows_may_not_fit(&s->stale, event->previous, event->table) &&
            !empty_table(printer, event, error))
            return false;
    }
    return true;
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
        return begin(printer, change, error);
    if (change->op == CF_COMMIT)
        return commit(printer, error);
    if (change->op == CF_GAP && !transaction_is_reseed(change->transaction))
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
                              .check = check_events,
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

/* A patch, such as the history of DDL, does not claim to give a state that the source had. */
static bool is_patch(const cf_printer *p, const cf_change *change)
{
    return change->source->patch || (p->options.reader && selector_makes_patch(reader_selector(p->options.reader)));
}

static bool takes_rows(const cf_reader *reader)
{
    for (cf_op op = CF_INSERT; reader && op <= CF_ROW; op++)
        if (selector_takes_op(reader_selector(reader), op))
            return true;
    return !reader;
}

bool print_sql(cf_printer *p, const cf_change *change, cf_error *error)
{
    if (!p->script && !open_script(p, error))
        return false;

    struct script *s = p->script;
    bool needs_table = follows_schema(p) && change->op >= CF_INSERT && change->op <= CF_REPLACE;

    if (is_patch(p, change) ? change->op == CF_STALE && takes_rows(p->options.reader) && !fail_incomplete(change, error)
                            : !stale_take(&s->stale, change, error))
        return false;
    if (stale_hides(&s->stale, change))
        return true;
    s->sync.goes_on = stale_has_any(&s->stale);
    return (!needs_table || is_announced(s, change->table) || order_announce(&s->order, change->table, error)) &&
           order_take(&s->order, change, error) && enums_check(&s->enums, error) && spill_check(&s->spill, error);
}

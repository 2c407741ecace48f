/* A null in a table's column is NULL, unless "_unchanged" or "_unfit" names that column. */
#include "feed/sheet.h"

#include "codec/change.h"
#include "codec/table.h"

#include <strings.h>

static const struct {
    const char *name;
    arrow_type type;
} own_columns[] = {
    [OWN_OP] = {"_op", {.kind = ARROW_TEXT}},
    [OWN_TABLE] = {"_table", {.kind = ARROW_TEXT}},
    [OWN_EPOCH] = {"_epoch", {.kind = ARROW_INT32}},
    [OWN_LSN] = {"_lsn", {.kind = ARROW_INT64}},
    [OWN_ORDINAL] = {"_ordinal", {.kind = ARROW_INT64}},
    [OWN_XID] = {"_xid", {.kind = ARROW_INT64}},
    [OWN_TIME] = {"_time", {.kind = ARROW_TIMESTAMPTZ}},
    [OWN_ROLE] = {"_role", {.kind = ARROW_TEXT}},
    [OWN_APPLICATION] = {"_application", {.kind = ARROW_TEXT}},
    [OWN_CLIENT] = {"_client", {.kind = ARROW_TEXT}},
    [OWN_ORIGIN] = {"_origin", {.kind = ARROW_TEXT}},
    [OWN_UNCHANGED] = {"_unchanged", {.kind = ARROW_TEXT, .is_list = true}},
    [OWN_UNFIT] = {"_unfit", {.kind = ARROW_MAP}},
};

static span name_in_utf8(converter *c, const char *name, const char *encoding)
{
    cf_value value = value_of_bytes(CF_TEXT, name, strlen(name));

    return convert_to_text(c, &value, encoding);
}

static cell cell_of_name(scribe *s, const char *name, const char *encoding)
{
    if (!name)
        return (cell){.is_null = true};

    span text = name_in_utf8(&s->converter, name, encoding);

    return (cell){.bytes = span_of(arena_text(&s->texts, text.data, text.size))};
}

void scribe_begin(scribe *s, const cf_change *begin)
{
    const cf_transaction *t = begin->transaction;
    const cf_actor *actor = t->actor ? t->actor : &(cf_actor){0};
    const char *encoding = begin->source->encoding;

    if (s->texts.size > 0 && !s->texts.failed)
        arena_reset(&s->texts);
    s->stamp[OWN_EPOCH] = (cell){.number = begin->source->epoch};
    s->stamp[OWN_LSN] = (cell){.number = t->end_lsn};
    s->stamp[OWN_ORDINAL] = (cell){.number = 0};
    s->stamp[OWN_XID] = (cell){.is_null = t->xid == 0, .number = t->xid};
    s->stamp[OWN_TIME] =
        (cell){.is_null = t->time == 0, .number = (int128)t->time + SECONDS_FROM_1970_TO_2000 * MICROSECONDS};
    s->stamp[OWN_ROLE] = cell_of_name(s, actor->role, encoding);
    s->stamp[OWN_APPLICATION] = cell_of_name(s, actor->application, encoding);
    s->stamp[OWN_CLIENT] = cell_of_name(s, actor->client, encoding);
    s->stamp[OWN_ORIGIN] = cell_of_name(s, t->origin, encoding);
}

void scribe_free(scribe *s)
{
    converter_free(&s->converter);
    arena_free(&s->texts);
    map_free(&s->warned, NULL);
}

static int first_own_column(const scribe *s)
{
    return s->has_changes ? 0 : s->keeps_unfit ? OWN_UNFIT : OWN_COLUMN_COUNT;
}

static int own_column_count(const scribe *s)
{
    return OWN_COLUMN_COUNT - first_own_column(s) - (s->has_changes && !s->keeps_unfit);
}

/* Among the first `count` columns of the batch. Engines ignore the case, and read a folder's day as a column. */
static bool is_taken(const sheet *s, const char *name, int count)
{
    for (int i = 0; i < count; i++)
        if (s->root.children[i].name && strcasecmp(name, s->root.children[i].name) == 0)
            return true;
    return s->scribe->has_changes && strcasecmp(name, "commit_day") == 0;
}

/* First those that keep their names, and then the others, which get underscores. */
static bool open_fields(sheet *s, const sheet_field *fields, cf_error *error)
{
    buffer name = {0};
    bool done = true;

    for (int i = 0; done && i < 2 * s->field_count; i++) {
        const sheet_field *f = &fields[i % s->field_count];
        node *n = &s->fields[i % s->field_count];
        span own = name_in_utf8(&s->scribe->converter, f->table->columns[f->column].name, f->table->encoding);
        bool is_second = i >= s->field_count;

        name.size = 0;
        buffer_append(&name, own.data, own.size);
        if (n->name || (!is_second && (f->is_gone || is_taken(s, buffer_text(&name), own_column_count(s->scribe)))))
            continue;
        while (is_second && !name.failed && is_taken(s, buffer_text(&name), s->root.child_count))
            buffer_char(&name, '_');
        done = node_init(n, arena_take_text(&s->names, &name), f->type, 0, error);
    }
    buffer_free(&name);
    return done && (!s->names.failed || fail_memory(error));
}

bool sheet_open(sheet *s, scribe *writer, const sheet_field *fields, int count, cf_error *error)
{
    enum { FIELD_BYTES = 1024 };
    int own_count = own_column_count(writer);
    bool done = node_init(&s->root, "", (arrow_type){.kind = ARROW_STRUCT}, own_count + count, error);

    s->scribe = writer;
    s->root.is_required = true;
    s->field_count = count;
    s->bytes = (size_t)(own_count + count) * FIELD_BYTES;
    for (int i = 0, own = first_own_column(writer); done && i < own_count; i++, own++)
        done = node_init(&s->root.children[i], own_columns[own].name, own_columns[own].type, 0, error);
    if (!done || count == 0)
        return done;
    s->fields = s->root.children + own_count;
    return open_fields(s, fields, error);
}

void sheet_close(sheet *s)
{
    node_free(&s->root);
    arena_free(&s->names);
    *s = (sheet){0};
}

static bool fail_unfit(const cf_table *table, int column, span text, cf_error *error)
{
    enum { SHOWN_BYTES = 60 };

    fail(error, CF_ERROR_REFUSED, "column %s of table %s has the value %.*s%s, which its Arrow type cannot hold",
         table_column_label(table, column), table->label, (int)(text.size < SHOWN_BYTES ? text.size : SHOWN_BYTES),
         text.data, text.size > SHOWN_BYTES ? "..." : "");
    return with_hint(error, "Name it in text_columns, or set keep_unfit to get such values in the column _unfit.");
}

static bool add_unfit(sheet *s, node *field, const cf_table *table, int column, const cf_value *value, cf_error *error)
{
    scribe *w = s->scribe;
    span text = convert_to_text(&w->converter, value, table->encoding);
    uint64_t key = (uint64_t)table->oid << 32 | (uint32_t)table->columns[column].number;

    if (!w->keeps_unfit)
        return converter_check(&w->converter, error) && fail_unfit(table, column, text, error);

    node *entries = s->fields[-1].children;

    node_add_null(field);
    node_add(&entries->children[0], &(cell){.bytes = span_of(field->name)});
    node_add(&entries->children[1], &(cell){.bytes = text});
    node_end_value(entries);
    if (!w->observer || map_get(&w->warned, key))
        return true;
    observer_log(w->observer, "warning: column %s of table %s has values that its type cannot hold; they are in _unfit",
                 table_column_label(table, column), table->label);
    return map_put(&w->warned, key, w, error);
}

static void end_list(node *n, bool has_any)
{
    (has_any ? node_end_value : node_add_null)(n);
}

/* An element may take eight times as much as its text. */
static int64_t count_elements(const node *field)
{
    return field->type.kind == ARROW_LIST ? field->children->length : 0;
}

bool sheet_add_row(sheet *s, const field_source *sources, const char *op, const cf_table *table, const cf_value *row,
                   cf_error *error)
{
    enum { CELL_BYTES = 8, ELEMENT_BYTES = 16 };
    scribe *w = s->scribe;
    node *own = s->root.children;
    bool has_unchanged = false;
    bool has_unfit = false;

    for (int i = 0; i < s->field_count; i++) {
        const cf_value *value = row && sources[i].column >= 0 ? &row[sources[i].column] : &(cf_value){0};
        node *field = &s->fields[i];
        int64_t elements = count_elements(field);

        if (!value_present(value)) {
            node_add_null(field);
        } else if (!convert_into(&w->converter, field, &sources[i].form, value, table->encoding)) {
            if (!(has_unfit = add_unfit(s, field, table, sources[i].column, value, error)))
                return false;
        }
        if (value->cell == CF_UNCHANGED && w->has_changes) {
            node_add(own[OWN_UNCHANGED].children, &(cell){.bytes = span_of(field->name)});
            s->bytes += strlen(field->name);
            has_unchanged = true;
        }
        s->bytes += value->cell == CF_BYTES ? value->size : 0;
        s->bytes += (size_t)(count_elements(field) - elements) * ELEMENT_BYTES;
    }
    if (w->has_changes) {
        w->stamp[OWN_OP].bytes = span_of(op);
        w->stamp[OWN_TABLE].bytes = span_of(table->label);
        w->stamp[OWN_ORDINAL].number++;
        for (int i = 0; i < OWN_UNCHANGED; i++) {
            node_add(&own[i], &w->stamp[i]);
            s->bytes += w->stamp[i].bytes.size;
        }
        end_list(&own[OWN_UNCHANGED], has_unchanged);
    }
    if (w->keeps_unfit)
        end_list(&own[own_column_count(w) - 1], has_unfit);
    node_end_value(&s->root);
    s->bytes += (size_t)(s->root.child_count + 1) * CELL_BYTES;
    return true;
}

const char *sheet_op(const cf_change *change)
{
    if (!change->table || change->table->partition_strategy || change->op == CF_OBJECT)
        return NULL;
    if (change->op == CF_SCHEMA)
        return change->flags & (CF_ENTERED | CF_LEFT) ? "stale" : NULL;
    return cf_op_name(change->op);
}

bool sheet_add(sheet *s, const field_source *sources, const cf_change *change, cf_error *error)
{
    const cf_table *table = change->table;
    bool is_edit = change->op == CF_UPDATE || change->op == CF_DELETE;

    return (!is_edit || !cf_change_staleness(change) || sheet_add_row(s, sources, "stale", table, NULL, error)) &&
           (!change->old_row || !change->new_row ||
            sheet_add_row(s, sources, "before", table, change->old_row, error)) &&
           sheet_add_row(s, sources, sheet_op(change), table, change->new_row ? change->new_row : change->old_row,
                         error);
}

bool sheet_take(sheet *s, struct ArrowArray *array, cf_error *error)
{
    s->bytes = 0;
    return converter_check(&s->scribe->converter, error) && (!s->scribe->texts.failed || fail_memory(error)) &&
           node_export_array(&s->root, array, error);
}

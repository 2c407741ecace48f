/* A file's name tells where it begins, of which table and version it is, and whether it begins or ends that table. */
#include "feed/shelf.h"

#include "base/character.h"
#include "base/escape.h"
#include "codec/object.h"
#include "codec/table.h"
#include "feed/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

enum { SHELF_BYTES = 64 * 1024 * 1024, LONGEST_FOLDER = 200 };

typedef struct shelved_table {
    const cf_table *table;
    uint64_t version;
    int64_t day;
    bool continues;
    sheet sheet;           /* open only while it has rows */
    field_source *sources; /* likewise */
    char *path;            /* likewise */
} shelved_table;

/* Engines pass over a name that begins with "_" or ".", and read "=" and the characters of patterns in their own ways.
 */
static void append_path_part(buffer *path, cf_text *converter, const char *name, const char *encoding)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
    span text = text_of_bytes(converter, span_of(name), encoding);

    for (size_t at = 0, length; at < text.size; at += length ? length : 1) {
        span rest = {text.data + at, text.size - at};
        char shown[LONGEST_ESCAPE];

        length = utf8_length(rest);
        terminal_character(shown, rest);
        if (length > 1 ? *shown != '\\' : strchr(plain, *rest.data) && (path->size > 0 || *rest.data != '_'))
            buffer_append(path, rest.data, length);
        else
            for (size_t i = 0; i == 0 || i < length; i++)
                buffer_printf(path, "%%%02X", (uint8_t)rest.data[i]);
    }
}

static void print_place(const shelf *s, shelf_place *place)
{
    const cell *stamp = s->scribe.stamp;

    snprintf(place->text, sizeof place->text, "%04X-%016" PRIX64 "-%010" PRIX64, (uint32_t)stamp[OWN_EPOCH].number,
             (uint64_t)stamp[OWN_LSN].number, (uint64_t)stamp[OWN_ORDINAL].number + 1);
}

static char *make_path(shelf *s, const shelved_table *t, const char *milestone, cf_error *error)
{
    shelf_place place;
    cf_text *text = &s->scribe.converter.text;
    cf_value day = value_of_integer(CF_DATE, t->day);
    buffer path = {0};

    append_path_part(&path, text, t->table->schema, t->table->encoding);
    buffer_char(&path, '.');
    append_path_part(&path, text, t->table->name, t->table->encoding);
    if (path.size > LONGEST_FOLDER) {
        uint64_t hash = XXH3_64bits(path.data, path.size);

        for (path.size = LONGEST_FOLDER; (path.data[path.size] & 0xC0) == 0x80;)
            path.size--;
        buffer_printf(&path, "~%016" PRIx64, hash);
    }
    buffer_string(&path, "/commit_day=");
    value_append_text(&path, &day);
    print_place(s, &place);
    buffer_printf(&path, "/%s-%u-%016" PRIx64 "%s%s", place.text, t->table->oid, t->version, milestone ? "-" : "",
                  milestone ? milestone : "");
    buffer_text(&path);
    if (buffer_check(&path, error))
        return path.data;
    buffer_free(&path);
    return NULL;
}

/* Spark reads no file that has a uuid or a time of day. */
static arrow_type portable_type(const value_form *form)
{
    arrow_type type = arrow_type_of(form);

    type.kind = type.kind == ARROW_UUID || type.kind == ARROW_TIME ? ARROW_TEXT : type.kind;
    return type;
}

static bool open_sheet(shelf *s, shelved_table *t, const char *milestone, cf_error *error)
{
    int count = t->table->column_count;
    sheet_field *fields = allocate((size_t)(count + 1) * sizeof *fields, error);
    bool done = fields && (t->sources = allocate((size_t)(count + 1) * sizeof *t->sources, error));

    for (int i = 0; done && i < count; i++) {
        t->sources[i] = (field_source){i, form_of(&t->table->columns[i])};
        fields[i] = (sheet_field){t->table, i, portable_type(&t->sources[i].form), false};
    }
    done = done && (t->path = make_path(s, t, milestone, error)) &&
           sheet_open(&t->sheet, &s->scribe, fields, count, error);
    s->bytes += t->sheet.bytes;
    free(fields);
    return done;
}

static void close_sheet(shelved_table *t)
{
    sheet_close(&t->sheet);
    free(t->sources);
    free(t->path);
    t->sources = NULL;
    t->path = NULL;
}

static void release_batch(cf_export_batch *b)
{
    if (b->schema.release)
        b->schema.release(&b->schema);
    if (b->array.release)
        b->array.release(&b->array);
}

/* For each column whose text depends on a user's type: an enum's labels by their OIDs, or null for any other. */
static void append_labels(cf_text *text, buffer *out, const cf_table *table)
{
    const char *separator = "";

    for (const cf_column *c = table->columns; c < table->columns + table->column_count; c++) {
        if (c->base_type.kind == 'b' || type_is_builtin(&c->base_type))
            continue;
        buffer_printf(out, "%s\"%d\":", separator, c->number);
        for (int i = 0; i < c->label_count; i++) {
            buffer_printf(out, "%c\"%u\":", i ? ',' : '{', c->labels[i].oid);
            text_json_name(text, out, "", c->labels[i].name, table->encoding);
        }
        buffer_string(out, c->label_count ? "}" : "null");
        separator = ",";
    }
}

static bool make_batch(shelf *s, shelved_table *t, cf_error *error)
{
    if (!t->path)
        return true;

    cf_export_batch b = {.table_oid = t->table->oid, .continues = t->continues};
    cf_text *text = &s->scribe.converter.text;
    buffer about = {0};

    snprintf(b.path, sizeof b.path, "%s", t->path);
    text_json_name(text, &about, "{\"schema\":", t->table->schema, t->table->encoding);
    text_json_name(text, &about, ",\"table\":", t->table->name, t->table->encoding);
    buffer_string(&about, ",\"definition\":");
    text_json_table(text, &about, t->table);
    buffer_string(&about, ",\"base_types\":[");
    for (int i = 0; i < t->table->column_count; i++) {
        buffer_string(&about, i ? "," : "");
        escape_json_text(&about, text_of_type(text, &t->table->columns[i].base_type, t->table->encoding));
    }
    buffer_string(&about, "],\"labels\":{");
    append_labels(text, &about, t->table);
    buffer_string(&about, "}}");
    s->bytes -= t->sheet.bytes;
    s->round_bytes += t->sheet.bytes;

    bool done =
        buffer_check(&about, error) && node_export_schema(&t->sheet.root, buffer_span(&about), &b.schema, error) &&
        sheet_take(&t->sheet, &b.array, error) && (BUFFER_PUSH(&s->batches, b), buffer_check(&s->batches, error));

    if (!done)
        release_batch(&b);
    t->continues = true;
    close_sheet(t);
    buffer_free(&about);
    return done;
}

static bool make_all_batches(shelf *s, cf_error *error)
{
    shelved_table *t;

    for (size_t at = 0; (t = map_next(&s->tables, &at));)
        if (!make_batch(s, t, error))
            return false;
    return true;
}

/* The row of a change to the columns has what older rows got from ADD COLUMN. */
static bool add_description(shelved_table *t, const char *op, cf_error *error)
{
    cf_value row[CF_MAX_COLUMNS];

    for (int i = 0; i < t->table->column_count; i++)
        row[i] = t->table->columns[i].added_value;
    return sheet_add_row(&t->sheet, t->sources, op, t->table, row, error);
}

static const char *description_op(const cf_change *change)
{
    if (change->op != CF_SCHEMA || change->table->partition_strategy || sheet_op(change))
        return NULL;
    if (change->flags & CF_CREATED)
        return "create";
    return (change->flags & CF_ALTERED) && (!change->previous || !table_identical(change->previous, change->table))
               ? "alter"
               : NULL;
}

static const char *milestone_of(const cf_change *change)
{
    if (change->op != CF_SCHEMA)
        return change->op == CF_REPLACE || change->op == CF_DROP ? cf_op_name(change->op) : NULL;
    if (change->flags & (CF_LEFT | CF_ENTERED))
        return change->flags & CF_LEFT ? "left" : "entered";
    return change->flags & CF_CREATED ? "create" : NULL;
}

static bool choose_sheet(shelf *s, shelved_table *t, const cf_change *change, cf_error *error)
{
    const char *milestone = milestone_of(change);
    uint64_t version = change->table == t->table ? t->version : table_version(change->source->epoch, change->table);
    cf_time time = change->transaction->time;
    int64_t day = time / MICROSECONDS_IN_DAY - (time % MICROSECONDS_IN_DAY < 0);

    if (milestone || version != t->version || day != t->day) {
        if (!make_batch(s, t, error))
            return false;
        t->continues = false;
    }
    if (change->table != t->table)
        table_assign(&t->table, change->table);
    t->version = version;
    t->day = day;
    return t->path || open_sheet(s, t, milestone, error);
}

static bool changes_stored_text(const cf_change *change)
{
    const cf_object *before = change->previous_object;
    const cf_object *after = change->object;

    if (!before || !after)
        return false;
    for (int i = 0; object_is(after, "enum") && i < after->part_count; i++) {
        const cf_part *label = object_part_numbered(before, after->parts[i].number);

        if (label && strcmp(label->name, after->parts[i].name) != 0)
            return true;
    }
    return object_is(after, "composite type") && !object_same_parts(before, after);
}

bool shelf_add(shelf *s, const cf_change *change, cf_error *error)
{
    const char *describes = description_op(change);
    const char *op = describes ? describes : sheet_op(change);

    if (change->op == CF_BEGIN)
        scribe_begin(&s->scribe, change);
    if (change->op == CF_OBJECT && changes_stored_text(change))
        print_place(s, &s->retyping);
    if (!op)
        return true;

    shelved_table *t = map_ensure(&s->tables, change->table->oid, sizeof *t, error);

    if (!t || !choose_sheet(s, t, change, error))
        return false;

    size_t before = t->sheet.bytes;

    if (!(describes ? add_description(t, op, error) : sheet_add(&t->sheet, t->sources, change, error)))
        return false;
    s->bytes += t->sheet.bytes - before;
    return s->bytes >= SHELF_BYTES ? make_all_batches(s, error)
                                   : t->sheet.bytes < SHEET_BYTES || make_batch(s, t, error);
}

static void free_table(void *entry)
{
    close_sheet(entry);
    cf_table_release(((shelved_table *)entry)->table);
    free(entry);
}

bool shelf_end_round(shelf *s, cf_error *error)
{
    bool done = make_all_batches(s, error);

    map_free(&s->tables, free_table);
    s->round_bytes = 0;
    return done;
}

bool shelf_take(shelf *s, cf_export_batch *b)
{
    if (s->taken == BUFFER_COUNT(&s->batches, cf_export_batch)) {
        s->taken = s->batches.size = 0;
        return false;
    }
    *b = BUFFER_ITEMS(&s->batches, cf_export_batch)[s->taken++];
    return true;
}

void shelf_free(shelf *s)
{
    for (cf_export_batch b; shelf_take(s, &b);)
        release_batch(&b);
    buffer_free(&s->batches);
    map_free(&s->tables, free_table);
    scribe_free(&s->scribe);
}

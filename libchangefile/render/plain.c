/* Aligned text for people. */
#include "render/formats.h"

#include "base/escape.h"
#include "codec/change.h"
#include "codec/object.h"
#include "codec/table.h"
#include "render/difference.h"
#include "render/object_words.h"

#define BOLD "\x1b[1m"
#define DIM "\x1b[2m"
#define RESET "\x1b[0m"

enum { WIDEST_LABEL = 40 };

static const struct {
    const char *word;
    const char *color;
} headings[] = {
    [CF_BEGIN] = {"BEGIN   ", DIM},           [CF_COMMIT] = {"COMMIT  ", DIM},
    [CF_INSERT] = {"INSERT  ", "\x1b[32m"},   [CF_UPDATE] = {"UPDATE  ", "\x1b[33m"},
    [CF_DELETE] = {"DELETE  ", "\x1b[31m"},   [CF_ROW] = {"ROW     ", "\x1b[32m"},
    [CF_TRUNCATE] = {"TRUNCATE", "\x1b[31m"}, [CF_REPLACE] = {"REPLACE ", "\x1b[35m"},
    [CF_SCHEMA] = {"SCHEMA  ", "\x1b[35m"},   [CF_DROP] = {"DROP    ", "\x1b[31m"},
    [CF_MESSAGE] = {"MESSAGE ", "\x1b[36m"},  [CF_GAP] = {"GAP     ", "\x1b[1;31m"},
    [CF_OBJECT] = {"OBJECT  ", "\x1b[35m"},   [CF_SEQUENCE] = {"SAMPLE  ", DIM},
    [CF_STALE] = {"STALE   ", "\x1b[1;31m"},
};

static void append_colored(const cf_printer *p, buffer *out, const char *color, const char *text)
{
    buffer_string(out, p->options.color ? color : "");
    buffer_string(out, text);
    buffer_string(out, p->options.color ? RESET : "");
}

static void append_flags(cf_printer *p, uint32_t flags, bool of_transaction)
{
    for (const char *name; (name = next_flag_name(&flags, of_transaction));)
        buffer_printf(&p->out, "  %s", name);
}

static void start_line(cf_printer *p, const cf_change *change, bool more_follows)
{
    append_colored(p, &p->out, headings[change->op].color, headings[change->op].word);
    buffer_char(&p->out, ' ');
    if (!change->table)
        return;

    size_t width = 0;
    for (const char *c = change->table->label; *c; c++)
        width += (*c & 0xC0) != 0x80;
    if (width > p->label_width && width <= WIDEST_LABEL)
        p->label_width = width;
    append_colored(p, &p->out, BOLD, change->table->label);
    for (; more_follows && width < p->label_width; width++)
        buffer_char(&p->out, ' ');
    buffer_string(&p->out, more_follows ? " " : "");
}

static void make_names(cf_printer *p, phrases *names)
{
    for (int i = 0; i < names->table->column_count; i++) {
        buffer_printf(&names->text, " %s%s=%s", p->options.color ? DIM : "", table_column_label(names->table, i),
                      p->options.color ? RESET : "");
        phrase_end(names);
    }
}

static bool print_row(cf_printer *p, const cf_change *change, cf_error *error)
{
    const cf_table *table = change->table;
    const phrases *names = phrases_of(&p->phrases, table, make_names, p, error);

    if (!names)
        return false;
    start_line(p, change, table->column_count > 0);
    for (int i = 0; i < table->column_count; i++) {
        const cf_value *before =
            change->old_row && change->old_row[i].cell != CF_UNCHANGED ? &change->old_row[i] : NULL;
        const cf_value *after = change->new_row ? &change->new_row[i] : NULL;

        if (!before && !after)
            continue;
        append_phrase(&p->out, names, i);
        text_plain_value(&p->text, &p->out, before ? before : after, table->encoding);
        if (before && after && after->cell != CF_UNCHANGED && !value_identical(before, after)) {
            append_colored(p, &p->out, headings[CF_UPDATE].color, "->");
            text_plain_value(&p->text, &p->out, after, table->encoding);
        }
    }
    if (!change->old_row && !change->new_row)
        buffer_string(&p->out, " (no replica identity)");
    else if (p->options.diff && !change->new_row && !row_is_whole(change->old_row, table->column_count))
        buffer_string(&p->out, "  (the rest is unknown)");
    return true;
}

static void append_old_value(cf_printer *p, const cf_value *before, const char *encoding)
{
    if (before && before->cell != CF_UNCHANGED)
        text_plain_value(&p->text, &p->out, before, encoding);
    else
        buffer_string(&p->out, "(unknown)");
}

/* Where the key has changed, the server has logged the old one. */
static bool has_changed(const cf_change *update, int column)
{
    const cf_value *after = &update->new_row[column];

    if (update->old_row && update->old_row[column].cell != CF_UNCHANGED)
        return after->cell != CF_UNCHANGED && !value_identical(&update->old_row[column], after);
    return after->cell != CF_UNCHANGED && !table_key_has(update->table, column);
}

/* What tells the row, and then what has changed. */
static bool print_update(cf_printer *p, const cf_change *change, cf_error *error)
{
    const cf_table *table = change->table;
    const phrases *names = phrases_of(&p->phrases, table, make_names, p, error);
    const char *separator = "  ";

    if (!names)
        return false;
    start_line(p, change, true);
    for (int i = 0; i < table->column_count; i++) {
        if (has_changed(change, i) || (table->key_count > 0 && !table_key_has(table, i)))
            continue;
        append_phrase(&p->out, names, i);
        text_plain_value(&p->text, &p->out,
                         change->old_row && value_present(&change->old_row[i]) ? &change->old_row[i]
                                                                               : &change->new_row[i],
                         table->encoding);
    }
    for (int i = 0; i < table->column_count; i++) {
        if (!has_changed(change, i))
            continue;
        buffer_printf(&p->out, "%s%s: ", separator, table_column_label(table, i));
        append_old_value(p, change->old_row ? &change->old_row[i] : NULL, table->encoding);
        append_colored(p, &p->out, headings[CF_UPDATE].color, " -> ");
        text_plain_value(&p->text, &p->out, &change->new_row[i], table->encoding);
        separator = ", ";
    }
    buffer_string(&p->out, *separator == ' ' ? "  (no change)" : "");
    return true;
}

/* False if there is nothing to say. */
static bool print_schema(cf_printer *p, const cf_change *change)
{
    buffer *words = &p->stamp;
    bool marked = change->flags & (CF_ENTERED | CF_LEFT);

    words->size = 0;
    if ((change->flags & CF_CREATED) || (!change->previous && change->flags)) {
        buffer_string(words, change->flags & CF_CREATED ? "created " : "now ");
        append_column_list(&p->text, words, change->table);
    } else if (!(change->previous && append_difference(&p->text, words, change->previous, change->table)) && !marked) {
        return false;
    }
    if (marked)
        buffer_printf(words, "%s%s the selection, so its history is incomplete", words->size ? "; " : "",
                      change->flags & CF_LEFT ? "left" : "entered");
    start_line(p, change, true);
    buffer_printf(&p->out, " %s", buffer_text(words));
    return true;
}

static void print_object_line(cf_printer *p, const cf_change *change, const char *words)
{
    start_line(p, &(cf_change){.op = change->op}, false);
    buffer_string(&p->out, p->options.color ? BOLD : "");
    append_object_name(&p->text, &p->out, change_object(change), change->source->encoding);
    buffer_printf(&p->out, "%s%s%s\n", p->options.color ? RESET : "", *words ? "  " : "", words);
}

static void print_sample(cf_printer *p, const cf_change *change)
{
    const char *value = object_trait(change->object, "value");
    const char *called = object_trait(change->object, "called");

    p->stamp.size = 0;
    buffer_string(&p->stamp, called && *called == 't' ? "at " : "next is ");
    escape_terminal(&p->stamp, span_of(value ? value : "unknown"), 0);
    print_object_line(p, change, buffer_text(&p->stamp));
}

static void print_object(cf_printer *p, const cf_change *change)
{
    const cf_object *object = change_object(change);
    bool is_told = object_is(object, "table") && map_get(&p->told, object->oid);

    p->stamp.size = 0;
    if (append_object_change(&p->text, &p->stamp, change, is_told) || !change->flags)
        print_object_line(p, change, buffer_text(&p->stamp));
}

static bool take_object(cf_printer *p, const cf_change *change, cf_error *error)
{
    const cf_object *former = change->previous_object;

    /* A dropped table waits, since its CF_DROP may follow. */
    if (!change->object && object_is(former, "table")) {
        cf_object_release(map_remove(&p->dropped, former->oid));
        return map_put(&p->dropped, former->oid, (void *)former, error) && cf_object_retain(former);
    }
    if (change->flags || (change->transaction->flags & CF_SNAPSHOT))
        print_object(p, change);
    return true;
}

void plain_forget_run(cf_printer *p)
{
    map_free(&p->dropped, object_release);
    map_free(&p->told, NULL);
}

static void end_run(cf_printer *p, const cf_source *source)
{
    cf_change drop = {.op = CF_OBJECT, .flags = CF_ALTERED, .source = source};

    for (size_t at = 0; (drop.previous_object = map_next(&p->dropped, &at));)
        print_object(p, &drop);
    plain_forget_run(p);
}

static void print_labelled(cf_printer *p, const char *label, const char *text, const cf_source *source)
{
    if (!text)
        return;
    buffer_string(&p->out, label);
    escape_terminal(&p->out, text_of_bytes(&p->text, span_of(text), source->encoding), '\'');
}

static void print_actor(cf_printer *p, const cf_actor *actor, const cf_source *source)
{
    print_labelled(p, "  role ", actor->role, source);
    for (int i = 0; i < actor->acting_as_count; i++)
        print_labelled(p, i ? ", " : " as ", actor->acting_as[i], source);
    print_labelled(p, "  application ", actor->application, source);
    print_labelled(p, "  client ", actor->client, source);
    for (int i = 0; i < actor->statement_count; i++)
        print_labelled(p, "\n         statement ", actor->statements[i], source);
}

static void print_begin(cf_printer *p, const cf_change *change)
{
    const cf_transaction *t = change->transaction;
    uint32_t epoch = change->source->epoch;
    cf_lsn begins = t->flags & CF_SNAPSHOT ? t->end_lsn : t->commit_lsn; /* a reseed's is of the epoch before */

    buffer_printf(&p->out, "xid %u  lsn %s..%s  %s", t->xid, cf_position_label(epoch, begins).text,
                  cf_position_label(epoch, t->end_lsn).text, cf_time_label(t->time).text);
    print_labelled(p, "  origin ", t->origin, change->source);
    append_flags(p, t->flags, true);
    if (t->actor)
        print_actor(p, t->actor, change->source);
}

static void print_message(cf_printer *p, const cf_change *change)
{
    const char *encoding = change->source->encoding;

    escape_terminal(&p->out, text_of_bytes(&p->text, span_of(change->prefix), encoding), '\'');
    buffer_char(&p->out, ' ');
    escape_terminal(&p->out, text_of_bytes(&p->text, (span){change->content, change->content_size}, encoding), '\'');
}

static void print_gap(cf_printer *p, const cf_change *change)
{
    const cf_transaction *t = change->transaction;
    uint32_t epoch = change->source->epoch;

    if (t->flags & CF_SNAPSHOT)
        buffer_printf(&p->out, "transactions were lost before this reseed, which begins epoch %u with whole tables",
                      epoch);
    else
        buffer_printf(&p->out, "transactions were lost between %s and %s", cf_position_label(epoch, t->commit_lsn).text,
                      cf_position_label(epoch, t->end_lsn).text);
}

bool print_plain(cf_printer *p, const cf_change *change, cf_error *error)
{
    const cf_transaction *t = change->transaction;

    if (p->told.count + p->dropped.count > 0 && (change->starts_run || !op_is_schema(change->op)))
        end_run(p, change->source);
    if (change->op == CF_OBJECT)
        return take_object(p, change, error);
    if (change->op == CF_SEQUENCE) {
        print_sample(p, change);
        return true;
    }
    if (change->op == CF_DROP)
        cf_object_release(map_remove(&p->dropped, change->table->oid));
    if (op_is_row(change->op)) {
        if (!(p->options.diff && change->op == CF_UPDATE ? print_update : print_row)(p, change, error))
            return false;
    } else if (change->op == CF_SCHEMA) {
        if (!print_schema(p, change))
            return true;
        if (!map_put(&p->told, change->table->oid, p, error))
            return false;
    } else {
        start_line(p, change, false);
        if (change->op == CF_BEGIN) {
            print_begin(p, change);
        } else if (change->op == CF_COMMIT) {
            buffer_string(&p->out, "xid ");
            append_integer(&p->out, t->xid);
        } else if (change->op == CF_MESSAGE) {
            print_message(p, change);
        } else if (change->op == CF_STALE) {
            buffer_string(&p->out, "  ");
            escape_terminal(&p->out, text_of_bytes(&p->text, span_of(change->content), "UTF8"), 0);
        } else if (change->op == CF_GAP) {
            print_gap(p, change);
        }
        append_flags(p, change->flags, false);
    }
    buffer_char(&p->out, '\n');
    return true;
}

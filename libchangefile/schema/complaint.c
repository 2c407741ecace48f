/* Names and statements are in the source's encoding, and messages in UTF-8. */
#include "schema/complaint.h"

#include "base/charset.h"
#include "base/escape.h"

typedef struct wording {
    const char *encoding;
    charset converter;
    buffer text;
} wording;

static void add_name(wording *w, const char *before, const char *name)
{
    buffer_string(&w->text, before);
    escape_label(&w->text, charset_to_utf8(&w->converter, w->encoding, span_of(name)));
}

static void add_text(wording *w, const char *text)
{
    span converted = charset_to_utf8(&w->converter, w->encoding, span_of(text));

    buffer_append(&w->text, converted.data, converted.size);
}

static void add_object(wording *w, const cf_object *object)
{
    buffer_printf(&w->text, "%s ", object->kind);
    if (!kind_of(object) && object->catalog != CATALOG_TYPE && object->catalog != CATALOG_RELATION &&
        object->catalog != CATALOG_FUNCTION) {
        add_text(w, object->name);
        return;
    }
    if (*object->schema)
        add_name(w, "", object->schema);
    add_name(w, *object->schema ? "." : "", object->name);
    if (*object->table)
        add_name(w, " on ", object->table);
}

static const char *subject_of(wording *w, const ddl_statement *statement)
{
    if (statement->new_part) {
        add_name(w, diff_is(statement->about, KIND_TABLE) ? "column " : "attribute ", statement->new_part);
        buffer_string(&w->text, " of ");
    }
    add_object(w, diff_state(statement->about));
    return buffer_text(&w->text);
}

static bool finish(wording *w)
{
    charset_free(&w->converter);
    buffer_free(&w->text);
    return false;
}

/* With `last`, only those that it builds on. A hint has room for so many, and the next run gives more. */
static void hint_at_statements(const ddl_plan *p, const ddl_statement *last, const char *encoding, cf_error *error)
{
    const ddl_statement *all = BUFFER_ITEMS(&p->statements, ddl_statement);
    const ddl_statement *end = last ? last + 1 : all + BUFFER_COUNT(&p->statements, ddl_statement);
    wording w = {.encoding = encoding};
    size_t room = sizeof error->hint - strlen(error->hint) - 128;

    for (const ddl_statement *s = all; s < end; s++) {
        size_t size = w.text.size;

        if ((s->flags & (DDL_IMPLIED | DDL_ALWAYS)) ||
            (last && s->about != last->about && s->about->kind->level == FOLLOW_TABLES &&
             diff_is(s->about, KIND_TABLE) && s->about->found))
            continue;
        buffer_string(&w.text,
                      (s->flags & DDL_OPTIONAL) && !strpbrk(s->sql, "\n\r") ? "\n-- If it still suits: " : "\n");
        add_text(&w, s->sql);
        buffer_char(&w.text, ';');
        if (w.text.size > room) {
            w.text.size = size;
            break;
        }
    }
    if (w.text.size > 0)
        with_hint(error, "Run this on the target and then apply again:%s", buffer_text(&w.text));
    finish(&w);
}

void hint_at_plan(const ddl_plan *p, const char *encoding, cf_error *error)
{
    hint_at_statements(p, NULL, encoding, error);
    if (p->statements.size > 0)
        with_reason(error, CF_REASON_SCHEMA_DIFFERS);
}

bool complain_of_difference(const ddl_plan *p, const ddl_statement *first, const char *encoding, cf_error *error)
{
    wording w = {.encoding = encoding};
    bool is_missing = first->new_part || !first->about->found;

    fail(error, CF_ERROR_REFUSED, "%s %s", subject_of(&w, first),
         is_missing ? "does not exist on the target"
                    : "differs on the target, so its rows would not mean what the source's do");
    hint_at_plan(p, encoding, error);
    return finish(&w);
}

bool complain_of_refusal(const ddl_plan *p, const ddl_statement *first, const char *encoding, cf_error *error)
{
    wording w = {.encoding = encoding};

    subject_of(&w, first);
    buffer_string(&w.text, ": ");
    add_text(&w, first->refusal);
    fail(error, CF_ERROR_REFUSED, "cannot %s %s", first->about->found ? "follow" : "create", buffer_text(&w.text));
    if (first->about->shared)
        with_hint(error, "Make that change on the target yourself, as suits all those rows, and apply again.");
    else if (first->about->stand_in)
        with_hint(error, "The input does not have the expression. Create the table on the target yourself.");
    else
        hint_at_statements(p, first, encoding, error);
    if (!first->about->shared && first->about->level == FOLLOW_TABLES && !diff_is(first->about, KIND_COMPOSITE))
        with_reason(error, first->about->stand_in ? CF_REASON_CANNOT_CREATE : CF_REASON_NEEDS_WHOLE_SCHEMA);
    return finish(&w);
}

bool complain_of_remainder(const ddl_statement *first, const char *encoding, cf_error *error)
{
    wording w = {.encoding = encoding};

    fail(error, CF_ERROR_REFUSED, "%s still differs on the target after its change was followed",
         subject_of(&w, first));
    w.text.size = 0;
    add_text(&w, first->sql);
    with_detail(error, "Nothing of this transaction was kept. What it would still take is: %s", buffer_text(&w.text));
    with_hint(error, "Give it the source's definition on the target yourself, and apply again.");
    return finish(&w);
}

bool complain_of_failure(const ddl_plan *p, const ddl_statement *failed, const char *encoding, cf_error *error)
{
    const object_diff *d = failed->about;
    wording w = {.encoding = encoding};

    with_prefix(error, "could not follow %s: ", subject_of(&w, failed));
    w.text.size = 0;
    add_text(&w, failed->sql);
    with_detail(error, "The statement was: %s", buffer_text(&w.text));
    if (diff_is(d, KIND_EXTENSION) && !d->found)
        with_hint(error, "Install that extension on the target's server, and apply again.");
    for (int i = 0; d->after && i < d->after->need_count; i++) {
        const object_diff *needed = diff_needed(p->diff, d, &d->after->needs[i]);

        if (needed && !needed->kind && needed->after) {
            w.text.size = 0;
            add_object(&w, needed->after);
            with_hint(error, "It needs %s, which is not followed. Create that on the target.", buffer_text(&w.text));
        }
    }
    if (!error->hint[0] && (error_is(error, "42704") || error_is(error, "42883")))
        with_hint(
            error,
            "What it needs is of a kind that is not followed, or is older than the input. Create that on the target.");
    return finish(&w);
}

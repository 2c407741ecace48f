/* Takes the text of arrays, records and ranges apart, and puts it together with the server's quoting. */
#include "merge/reprint.h"

#include <strings.h>

#define SPACES " \t\n\r\v\f"

typedef struct syntax {
    const char *enders;   /* of an item without quotes */
    const char *specials; /* for which an item gets quotes */
    bool is_array;        /* NULL is a word, and a quote gets a backslash where the others double it */
} syntax;

static const syntax of_array = {",}", "\"\\{}," SPACES, true};
static const syntax of_record = {",)", "\"\\()," SPACES, false};
static const syntax of_range = {",)]", "\"\\()[]," SPACES, false};

typedef struct reprinter {
    type_history *history;
    run_number from;
    run_number to;
    const cf_column *from_column; /* if set, these two have the labels, and there is no history */
    const cf_column *to_column;
    int depth;
} reprinter;

static bool reprint(reprinter *r, buffer *out, uint32_t type, span text);

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

/* Moves the next character from the text to `out`, which may be NULL, if it is in the set. */
static bool pass(span *text, const char *set, buffer *out)
{
    if (text->size == 0 || !is_among(*text->data, set))
        return false;
    if (out)
        buffer_char(out, *text->data);
    *text = (span){text->data + 1, text->size - 1};
    return true;
}

/* Returns false for NULL. */
static bool take_item(span *text, const syntax *s, buffer *item)
{
    bool quoted = pass(text, "\"", NULL);
    const char *at = text->data;
    const char *end = at + text->size;

    for (; at < end; at++) {
        bool is_escape = quoted && at + 1 < end && (*at == '\\' || (!s->is_array && *at == '"' && at[1] == '"'));

        if (!is_escape && (quoted ? *at == '"' : is_among(*at, s->enders)))
            break;
        at += is_escape;
        buffer_char(item, *at);
    }
    at += quoted && at < end;
    *text = (span){at, (size_t)(end - at)};
    return quoted || !span_equal(buffer_span(item), span_of(s->is_array ? "NULL" : ""));
}

static void append_item(buffer *out, const syntax *s, span item)
{
    bool quoted = item.size == 0 || (s->is_array && item.size == 4 && strncasecmp(item.data, "null", 4) == 0);

    for (size_t i = 0; !quoted && i < item.size; i++)
        quoted = is_among(item.data[i], s->specials);
    buffer_string(out, quoted ? "\"" : "");
    for (const char *c = item.data; c < item.data + item.size; c++) {
        if (*c == '"' || *c == '\\')
            buffer_append(out, s->is_array ? "\\" : c, 1);
        buffer_char(out, *c);
    }
    buffer_string(out, quoted ? "\"" : "");
}

/* Without `out`, the item is only passed over. */
static bool reprint_item(reprinter *r, buffer *out, const syntax *s, uint32_t type, span *text)
{
    buffer item = {0};
    buffer printed = {0};
    bool is_present = take_item(text, s, &item);
    bool done = !out || !is_present || reprint(r, &printed, type, buffer_span(&item));

    if (out && is_present)
        append_item(out, s, buffer_span(&printed));
    else if (out && s->is_array)
        buffer_string(out, "NULL");
    if (out)
        out->failed |= item.failed || printed.failed;
    buffer_free(&item);
    buffer_free(&printed);
    return done;
}

static bool reprint_array(reprinter *r, buffer *out, uint32_t element, span text)
{
    while (pass(&text, "[]:=-0123456789", out))
        continue;
    if (!pass(&text, "{", out))
        return false;
    while (text.size > 0)
        if (!pass(&text, "{},", out) && !reprint_item(r, out, &of_array, element, &text))
            return false;
    return true;
}

static bool reprint_bounds(reprinter *r, buffer *out, uint32_t subtype, span *text)
{
    return pass(text, "[(", out) && reprint_item(r, out, &of_range, subtype, text) && pass(text, ",", out) &&
           reprint_item(r, out, &of_range, subtype, text) && pass(text, "])", out);
}

static bool reprint_multirange(reprinter *r, buffer *out, const known_type *range, span text)
{
    while (range && text.size > 0)
        if (!pass(&text, "{},", out) && !reprint_bounds(r, out, range->inner, &text))
            return false;
    return range != NULL;
}

/* With no attribute, a record prints as it does with one that is NULL. */
static bool fits(const known_type *type, run_number run, size_t fields, span text)
{
    size_t count = 0;

    for (size_t i = 0; i < BUFFER_COUNT(&type->members, type_member); i++)
        count += member_is_there(&BUFFER_ITEMS(&type->members, type_member)[i], run);
    return count == fields || (count == 0 && text.size == 2);
}

/* The run whose attributes the record has. If that is not `from`, it must be the only earlier one that fits. */
static bool find_layout(const reprinter *r, const known_type *type, span text, run_number *layout)
{
    size_t fields = 0;
    bool found = false;

    for (span rest = text; pass(&rest, fields ? "," : "(", NULL); fields++)
        reprint_item(NULL, NULL, &of_record, 0, &rest);
    if (fits(type, *layout = r->from, fields, text))
        return true;
    for (size_t i = 0; i < 2 * BUFFER_COUNT(&type->members, type_member); i++) {
        const type_member *member = &BUFFER_ITEMS(&type->members, type_member)[i / 2];
        run_number before = (i % 2 ? member->since : member->until) - 1;

        if (before >= r->from || !fits(type, before, fields, text))
            continue;
        if (found && before != *layout)
            return false;
        found = true;
        *layout = before;
    }
    return found;
}

static bool reprint_record(reprinter *r, buffer *out, const known_type *type, span text)
{
    run_number layout;
    bool is_first = true;

    if (!find_layout(r, type, text, &layout) || !pass(&text, "(", out))
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&type->members, type_member); i++) {
        const type_member *member = &BUFFER_ITEMS(&type->members, type_member)[i];
        bool stays = member_is_there(member, r->to);

        buffer_string(out, stays && !is_first ? "," : "");
        is_first &= !stays;
        if (!member_is_there(member, layout))
            continue;
        if (!reprint_item(r, stays ? out : NULL, &of_record, member->type, &text))
            return false;
        pass(&text, ",", NULL);
    }
    return pass(&text, ")", out) && text.size == 0;
}

/* A name that no label has at `from` must be one that only one label had before. */
static bool reprint_label(const reprinter *r, buffer *out, const known_type *type, span text)
{
    const type_member *members = BUFFER_ITEMS(&type->members, type_member);
    const type_member *end = members + BUFFER_COUNT(&type->members, type_member);
    const type_member *found = NULL;
    bool is_certain = false;

    for (const type_member *m = members; m < end && !(found && member_is_there(found, r->from)); m++) {
        if (m->since > r->from || !span_equal(text, span_of(m->label)))
            continue;
        is_certain = !found || member_is_there(m, r->from) || (is_certain && found->number == m->number);
        found = m;
    }
    for (const type_member *m = found; is_certain && m < end; m++) {
        if (m->number == found->number && member_is_there(m, r->to)) {
            buffer_string(out, m->label);
            return true;
        }
    }
    return false;
}

/* A label that the other version lacks keeps its name, unless that means another label there. */
static bool reprint_column_label(const reprinter *r, buffer *out, span text)
{
    const cf_enum_label *label = NULL;
    bool is_taken = false;

    for (int i = 0; !label && i < r->from_column->label_count; i++)
        if (span_equal(text, span_of(r->from_column->labels[i].name)))
            label = &r->from_column->labels[i];
    for (int i = 0; label && i < r->to_column->label_count; i++) {
        if (r->to_column->labels[i].oid == label->oid) {
            buffer_string(out, r->to_column->labels[i].name);
            return true;
        }
        is_taken |= strcmp(r->to_column->labels[i].name, label->name) == 0;
    }
    buffer_append(out, text.data, text.size);
    return !is_taken;
}

static bool reprint_known(reprinter *r, buffer *out, const known_type *type, span text)
{
    switch (type->form) {
    case FORM_ENUM:
        return reprint_label(r, out, type, text);
    case FORM_COMPOSITE:
        return reprint_record(r, out, type, text);
    case FORM_DOMAIN:
        return reprint(r, out, type->inner, text);
    case FORM_ARRAY:
        return reprint_array(r, out, type->inner, text);
    case FORM_MULTIRANGE:
        return reprint_multirange(r, out, map_get(&r->history->types, type->inner), text);
    case FORM_RANGE:
        break;
    }
    if (!span_equal(text, span_of("empty")))
        return reprint_bounds(r, out, type->inner, &text) && text.size == 0;
    buffer_string(out, "empty");
    return true;
}

static bool reprint(reprinter *r, buffer *out, uint32_t oid, span text)
{
    if (r->from_column)
        return reprint_column_label(r, out, text);

    const known_type *type = map_get(&r->history->types, oid);
    run_number changed_in = types_changed_in(r->history, oid);
    if (changed_in == 0 || !type) {
        buffer_append(out, text.data, text.size);
        return changed_in <= r->from || r->from == r->to;
    }

    bool done = ++r->depth <= DEEPEST_TYPE && reprint_known(r, out, type, text);
    r->depth--;
    return done;
}

bool reprint_value(buffer *out, type_history *h, uint32_t type, run_number from, run_number to, span text)
{
    return reprint(&(reprinter){.history = h, .from = from, .to = to}, out, type, text);
}

bool reprint_labels(buffer *out, const cf_column *from, const cf_column *to, span text)
{
    reprinter r = {.from_column = from, .to_column = to};

    return from->base_type.array ? reprint_array(&r, out, 0, text) : reprint(&r, out, 0, text);
}

/* Takes the text of arrays, records and ranges apart, and puts it together with the server's quoting. */
#include "merge/reprint.h"

#include "codec/value.h"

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

static bool reprint_record(reprinter *r, buffer *out, const known_type *type, span text)
{
    size_t taken = 0;
    size_t given = 0;

    if (!pass(&text, "(", out))
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&type->members, type_member); i++) {
        const type_member *member = &BUFFER_ITEMS(&type->members, type_member)[i];
        bool stays = member_is_there(member, r->to);

        buffer_string(out, stays && given++ > 0 ? "," : "");
        if (member_is_there(member, r->from) && !((taken++ == 0 || pass(&text, ",", NULL)) &&
                                                  reprint_item(r, stays ? out : NULL, &of_record, member->type, &text)))
            return false;
    }
    return pass(&text, ")", out) && text.size == 0;
}

/* A label's later names come after its earlier ones. */
static bool reprint_label(const reprinter *r, buffer *out, const known_type *type, span text)
{
    const type_member *found = NULL;

    for (size_t i = 0; i < BUFFER_COUNT(&type->members, type_member); i++) {
        const type_member *member = &BUFFER_ITEMS(&type->members, type_member)[i];

        if (!found && member_is_there(member, r->from) && span_equal(text, span_of(member->label)))
            found = member;
        if (found && member->number == found->number && member_is_there(member, r->to)) {
            buffer_string(out, member->label);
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
    if (types_changed_in(r->history, oid) <= r->from) {
        buffer_append(out, text.data, text.size);
        return true;
    }
    if (!type)
        return false;

    bool done = ++r->depth <= DEEPEST_TYPE && reprint_known(r, out, type, text);
    r->depth--;
    return done;
}

bool reprint_cell(arena *memory, type_history *h, uint32_t type, run_number from, run_number to, cf_value *value)
{
    buffer text = {0};

    if (value->cell != CF_BYTES || from >= to || types_changed_in(h, type) <= from)
        return true;

    bool is_known = reprint(&(reprinter){.history = h, .from = from, .to = to}, &text, type, value_span(value));
    size_t size = text.size;

    *value = value_of_bytes(CF_OTHER, arena_take_text(memory, &text), size);
    buffer_free(&text);
    return is_known;
}

bool reprint_labels(buffer *out, const cf_column *from, const cf_column *to, span text)
{
    reprinter r = {.from_column = from, .to_column = to};

    return from->base_type.array ? reprint_array(&r, out, 0, text) : reprint(&r, out, 0, text);
}

/* Takes the text of arrays, records and ranges apart, and puts it together with the server's quoting. */
#include "merge/reprint.h"

#include "codec/nested_text.h"
#include "codec/value.h"

typedef struct reprinter {
    type_history *history;
    run_number from;
    run_number to;
    const cf_column *from_column; /* if set, these two have the labels, and there is no history */
    const cf_column *to_column;
    int depth;
} reprinter;

static bool reprint(reprinter *r, buffer *out, uint32_t type, span text);

/* Without `out`, the item is only passed over. */
static bool reprint_item(reprinter *r, buffer *out, const item_syntax *s, uint32_t type, span *text)
{
    buffer item = {0};
    buffer printed = {0};
    bool is_present = nested_take(text, s, &item);
    bool done = !out || !is_present || reprint(r, &printed, type, buffer_span(&item));

    if (out && is_present)
        nested_append(out, s, buffer_span(&printed));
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
    while (nested_pass(&text, "[]:=-0123456789", out))
        continue;
    if (!nested_pass(&text, "{", out))
        return false;
    while (text.size > 0)
        if (!nested_pass(&text, "{},", out) && !reprint_item(r, out, &of_array, element, &text))
            return false;
    return true;
}

static bool reprint_bounds(reprinter *r, buffer *out, uint32_t subtype, span *text)
{
    return nested_pass(text, "[(", out) && reprint_item(r, out, &of_range, subtype, text) &&
           nested_pass(text, ",", out) && reprint_item(r, out, &of_range, subtype, text) &&
           nested_pass(text, "])", out);
}

static bool reprint_multirange(reprinter *r, buffer *out, const known_type *range, span text)
{
    while (range && text.size > 0)
        if (!nested_pass(&text, "{},", out) && !reprint_bounds(r, out, range->inner, &text))
            return false;
    return range != NULL;
}

static bool reprint_record(reprinter *r, buffer *out, const known_type *type, span text)
{
    size_t taken = 0;
    size_t given = 0;

    if (!nested_pass(&text, "(", out))
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&type->members, type_member); i++) {
        const type_member *member = &BUFFER_ITEMS(&type->members, type_member)[i];
        bool stays = member_is_there(member, r->to);

        buffer_string(out, stays && given++ > 0 ? "," : "");
        if (member_is_there(member, r->from) && !((taken++ == 0 || nested_pass(&text, ",", NULL)) &&
                                                  reprint_item(r, stays ? out : NULL, &of_record, member->type, &text)))
            return false;
    }
    return nested_pass(&text, ")", out) && text.size == 0;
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

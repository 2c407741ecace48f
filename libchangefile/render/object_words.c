/* Words any kind of object by its traits, so that a new kind or trait needs nothing here. */
#include "render/object_words.h"

#include "base/escape.h"
#include "codec/object.h"

/* In bytes of UTF-8. Two texts that differ late are shown from a little before that. */
enum { LONGEST_TEXT = 120, CONTEXT = 30, MOST_PARTS = 12 };

typedef struct wording {
    cf_text *text;
    const char *encoding;
    buffer *out;
    size_t start;
    bool is_told;
    buffer lines[2];
} wording;

static bool is_listed(const char *word, const char *list)
{
    size_t size = strlen(word);

    for (const char *at = list; size > 0 && (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ' ') && (!at[size] || at[size] == ' '))
            return true;
    return false;
}

static bool is_for_programs(const char *trait)
{
    size_t size = strlen(trait);

    return (size > 3 && strcmp(trait + size - 3, "_id") == 0) ||
           is_listed(trait, "authors option_names type_storage key_expression roles");
}

static buffer *next_clause(const wording *w)
{
    buffer_string(w->out, w->out->size > w->start ? "; " : "");
    return w->out;
}

static void append_name(wording *w, const char *name)
{
    escape_label(w->out, text_of_bytes(w->text, span_of(name), w->encoding));
}

/* The name of a kind or a trait. */
static void append_term(wording *w, const char *term)
{
    size_t start = w->out->size;

    escape_terminal(w->out, text_of_bytes(w->text, span_of(term), w->encoding), 0);
    for (size_t i = start; i < w->out->size; i++)
        if (w->out->data[i] == '_')
            w->out->data[i] = ' ';
}

/* In UTF-8, with one blank for each stretch of white space. */
static span as_line(wording *w, int which, const char *value)
{
    span text = text_of_bytes(w->text, span_of(value), w->encoding);
    buffer *line = &w->lines[which];

    buffer_reset(line);
    for (const char *c = text.data; c < text.data + text.size; c++) {
        if (!strchr(" \t\r\n", *c))
            buffer_char(line, *c);
        else if (line->size > 0 && line->data[line->size - 1] != ' ')
            buffer_char(line, ' ');
    }
    w->out->failed |= line->failed;
    return buffer_span(line);
}

static size_t start_of_character(span line, size_t at)
{
    while (at > 0 && at < line.size && (line.data[at] & 0xC0) == 0x80)
        at--;
    return at;
}

static void append_excerpt(wording *w, span line, size_t from)
{
    size_t end = line.size - from > LONGEST_TEXT ? start_of_character(line, from + LONGEST_TEXT) : line.size;

    buffer_string(w->out, from > 0 ? "..." : line.size == 0 ? "none" : "");
    escape_terminal(w->out, (span){line.data + from, end > from ? end - from : 0}, 0);
    buffer_string(w->out, end < line.size ? "..." : "");
}

static bool is_flag(const char *trait, const char *value)
{
    return strcmp(value, "t") == 0 && !is_listed(trait, "comment type default generated definition");
}

/* The line has named the object already. */
static const char *gist_of_definition(const cf_object *object, const char *definition)
{
    const char *rest = object_is(object, "index")            ? strstr(definition, " USING ")
                       : object_is(object, "trigger")        ? strstr(definition, object->name)
                       : object->catalog == CATALOG_FUNCTION ? strchr(definition, '\n')
                                                             : NULL;

    if (rest && object_is(object, "trigger"))
        rest = strchr(rest + strlen(object->name), ' ');
    return rest ? rest : definition;
}

static void append_trait(wording *w, const char *trait, const char *value)
{
    append_term(w, trait);
    if (is_flag(trait, value))
        return;
    buffer_char(w->out, ' ');
    append_excerpt(w, as_line(w, 0, value), 0);
}

static void append_part(wording *w, const cf_object *object, const cf_part *part)
{
    const char *type = part_trait(part, "type");

    if (object_is(object, "enum"))
        escape_terminal(w->out, text_of_bytes(w->text, span_of(part->name), w->encoding), '\'');
    else
        append_name(w, part->name);
    if (type) {
        buffer_char(w->out, ' ');
        append_excerpt(w, as_line(w, 0, type), 0);
    }
}

static void start_part_clause(wording *w, const char *verb, const cf_object *object, const char *name)
{
    buffer_printf(next_clause(w), "%s%s ", verb,
                  object_is(object, "enum")             ? "label"
                  : object_is(object, "composite type") ? "attribute"
                                                        : "column");
    if (name)
        append_part(w, object, &(cf_part){.name = name});
}

/* Of the object, or of one of its parts. */
static bool is_worth_telling(const wording *w, const cf_part *part, const char *trait)
{
    return !is_for_programs(trait) &&
           !(w->is_told && is_listed(trait, part ? "type not_null not_null_name" : "replica_identity"));
}

static void start_trait_clause(wording *w, const cf_object *object, const cf_part *part)
{
    if (!part) {
        next_clause(w);
        return;
    }
    start_part_clause(w, "", object, part->name);
    buffer_char(w->out, ' ');
}

static void append_values(wording *w, const char *before, const char *after)
{
    span a = as_line(w, 0, before);
    span b = as_line(w, 1, after);
    size_t common = 0;

    while (common < a.size && common < b.size && a.data[common] == b.data[common])
        common++;

    size_t from = common > (size_t)2 * CONTEXT ? start_of_character(a, common - CONTEXT) : 0;
    buffer_char(w->out, ' ');
    append_excerpt(w, a, from);
    buffer_string(w->out, " -> ");
    append_excerpt(w, b, from);
}

static void compare_traits(wording *w, const cf_object *object, const cf_part *part, cf_traits before)
{
    cf_traits after = part ? part->traits : object->traits;

    /* The table's own line tells of partitions, but not of inheritance. */
    bool is_place_told = w->is_told && (cf_trait_value(before, "bound") || cf_trait_value(after, "bound"));

    for (int i = 0; i < after.count + before.count; i++) {
        const cf_trait *trait = i < after.count ? &after.items[i] : &before.items[i - after.count];
        const char *other = cf_trait_value(i < after.count ? before : after, trait->name);

        if (!is_worth_telling(w, part, trait->name) || (is_place_told && is_listed(trait->name, "parents bound")) ||
            (other && (i >= after.count || strcmp(other, trait->value) == 0)))
            continue;
        start_trait_clause(w, object, part);
        if (other) {
            append_term(w, trait->name);
            append_values(w, other, trait->value);
        } else {
            buffer_string(w->out, i < after.count ? "now " : "no longer ");
            append_trait(w, trait->name, trait->value);
        }
    }
}

/* What a new column has beyond its name and type. */
static void append_part_traits(wording *w, const cf_object *object, const cf_part *part)
{
    for (const cf_trait *trait = part->traits.items; trait < part->traits.items + part->traits.count; trait++) {
        if (is_listed(trait->name, "default generated identity collation")) {
            start_trait_clause(w, object, part);
            append_trait(w, trait->name, trait->value);
        }
    }
}

static void compare_parts(wording *w, const cf_object *before, const cf_object *after)
{
    for (const cf_part *part = before->parts; !w->is_told && part < before->parts + before->part_count; part++)
        if (!object_part_numbered(after, part->number))
            start_part_clause(w, "dropped ", before, part->name);
    for (const cf_part *part = after->parts; part < after->parts + after->part_count; part++) {
        const cf_part *old = object_part_numbered(before, part->number);

        if (!old && !w->is_told) {
            start_part_clause(w, "added ", after, NULL);
            append_part(w, after, part);
        } else if (old && !w->is_told && strcmp(old->name, part->name) != 0) {
            start_part_clause(w, "renamed ", after, old->name);
            buffer_string(w->out, " to ");
            append_part(w, after, &(cf_part){.name = part->name});
        }
        if (old)
            compare_traits(w, after, part, old->traits);
        else
            append_part_traits(w, after, part);
    }
}

static void append_qualified(wording *w, const cf_object *object)
{
    /* Kinds that are only named have the server's own words for a name. */
    if (!object->traits.count && !object->part_count && !object->table_oid && object->catalog != CATALOG_RELATION) {
        append_excerpt(w, as_line(w, 0, object->name), 0);
        return;
    }
    if (*object->schema) {
        append_name(w, object->schema);
        buffer_char(w->out, '.');
    }
    append_name(w, object->name);
}

static void compare(wording *w, const cf_object *before, const cf_object *after)
{
    if (!w->is_told && (strcmp(before->name, after->name) != 0 || strcmp(before->schema, after->schema) != 0)) {
        buffer_string(next_clause(w), "renamed from ");
        append_qualified(w, before);
    }
    compare_traits(w, after, NULL, before->traits);
    compare_parts(w, before, after);
}

static void append_gist(wording *w, const cf_object *object, bool is_dropped)
{
    const char *definition = object_trait(object, "definition");

    if (definition) {
        buffer_string(next_clause(w),
                      object_is(object, "index") && strncmp(definition, "CREATE UNIQUE", 13) == 0 ? "UNIQUE " : "");
        append_excerpt(w, as_line(w, 0, gist_of_definition(object, definition)), 0);
    } else if (object->part_count > 0 && !w->is_told) {
        for (int i = 0; i < object->part_count && i < MOST_PARTS; i++) {
            buffer_string(i ? w->out : next_clause(w), i ? ", " : "(");
            append_part(w, object, &object->parts[i]);
        }
        buffer_string(w->out, object->part_count > MOST_PARTS ? ", ...)" : ")");
    }
    for (const cf_trait *trait = object->traits.items; trait < object->traits.items + object->traits.count; trait++) {
        if (is_listed(trait->name,
                      "type not_null default version unlogged partition_key parents bound of_type extension "
                      "owned_by identity_column")) {
            next_clause(w);
            append_trait(w, trait->name, trait->value);
        }
    }
    for (int i = 0; !is_dropped && !definition && i < object->part_count; i++)
        append_part_traits(w, object, &object->parts[i]);
}

static void free_wording(wording *w)
{
    buffer_free(&w->lines[0]);
    buffer_free(&w->lines[1]);
}

void append_object_name(cf_text *text, buffer *out, const cf_object *object, const char *encoding)
{
    wording w = {.text = text, .encoding = encoding, .out = out};
    const char *arguments = object_trait(object, "arguments");

    append_term(&w, object->kind);
    buffer_char(out, ' ');
    append_qualified(&w, object);
    if (arguments) {
        buffer_char(out, '(');
        if (*arguments)
            append_excerpt(&w, as_line(&w, 0, arguments), 0);
        buffer_char(out, ')');
    }
    if (*object->table) {
        buffer_string(out, " on ");
        append_name(&w, object->table);
    }
    free_wording(&w);
}

bool append_object_change(cf_text *text, buffer *out, const cf_change *change, bool is_told)
{
    const char *verb = !change->object ? "dropped" : change->flags & CF_CREATED && !is_told ? "created" : "";
    size_t start = out->size;

    buffer_printf(out, "%s%s", verb, *verb ? ": " : "");

    wording w = {
        .text = text, .encoding = change->source->encoding, .out = out, .start = out->size, .is_told = is_told};
    if (change->object && change->previous_object)
        compare(&w, change->previous_object, change->object);
    else
        append_gist(&w, change_object(change), !change->object);
    if (change->flags & CF_REWRITTEN)
        buffer_string(next_clause(&w), "rewritten");
    if (*verb && out->size == w.start && !out->failed)
        out->size -= strlen(": ");
    free_wording(&w);
    return out->size > start;
}

/* Parses and matches patterns of names. */
#include "stream/pattern.h"

/* Bytes that UTF-8 never uses stand for the two operators. */
#define ANY_RUN '\xFF'
#define ALTERNATIVE '\xFE'
#define BLANKS " \t\r\n"

static bool fail_pattern(const char *text, const char *problem, cf_error *error)
{
    fail(error, CF_ERROR_USAGE, "cannot read the name \"%s\": %s", text, problem);
    return with_hint(error, "Write names as in SQL, such as public.orders or \"My Table\", with commas between them.");
}

static bool ends_part(const char *p, const char *stops, bool dotted)
{
    const char *next = p + strspn(p, BLANKS);

    return !*next || strchr(stops, *next) || (dotted && (next > p || *p == '.'));
}

static const char *parse_part(const char **at, const char *stops, bool dotted, buffer *typed, buffer *folded)
{
    const char *p = *at + strspn(*at, BLANKS);
    bool may_be_empty = !dotted && *p == '"';
    bool quoted = false;

    for (; *p && (quoted || !ends_part(p, stops, dotted)); p++) {
        char c = *p;

        if (c == '"' && !(quoted && p[1] == '"')) {
            quoted = !quoted;
            continue;
        }
        p += c == '"';
        if (!quoted && (c == '*' || c == '|'))
            c = c == '*' ? ANY_RUN : ALTERNATIVE;
        buffer_char(typed, c);
        buffer_char(folded, (char)(!quoted && c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c));
    }
    p += strspn(p, BLANKS);
    *at = p;
    if (quoted)
        return "a double quote is not closed";
    if (*p && *p != '.' && !strchr(stops, *p))
        return "it has a space outside double quotes";
    return typed->size == 0 && !typed->failed && !may_be_empty ? "a part of it is empty" : NULL;
}

static bool parse_pattern(const char **at, const char *stops, bool dotted, arena *memory, pattern *result,
                          cf_error *error)
{
    const char *start = *at + strspn(*at, BLANKS);
    const char *problem = NULL;
    buffer typed = {0};
    buffer folded = {0};

    *result = (pattern){0};
    for (bool more = true; more && !problem; *at += more) {
        typed.size = folded.size = 0;
        problem = result->part_count == MOST_NAME_PARTS ? "it has too many dots"
                                                        : parse_part(at, stops, dotted, &typed, &folded);
        if (!problem)
            result->parts[result->part_count++] = (name_pattern){arena_text(memory, typed.data, typed.size),
                                                                 arena_text(memory, folded.data, folded.size)};
        more = **at == '.';
    }
    memory->failed |= typed.failed || folded.failed;
    buffer_free(&typed);
    buffer_free(&folded);
    if (problem)
        return fail_pattern(start, problem, error);

    size_t length = (size_t)(*at - start);
    while (length > 0 && strchr(BLANKS, start[length - 1]))
        length--;
    result->text = arena_text(memory, start, length);
    return !memory->failed || fail_memory(error);
}

bool pattern_parse(const char **at, const char *stops, arena *memory, pattern *result, cf_error *error)
{
    return parse_pattern(at, stops, true, memory, result, error);
}

bool pattern_parse_plain(const char **at, arena *memory, pattern *result, cf_error *error)
{
    return parse_pattern(at, ",", false, memory, result, error);
}

static bool glob_matches(span glob, span name)
{
    size_t g = 0;
    size_t n = 0;
    size_t after_star = 0;
    size_t star_took = 0;

    while (n < name.size) {
        if (g < glob.size && glob.data[g] == ANY_RUN) {
            after_star = ++g;
            star_took = n;
        } else if (g < glob.size && glob.data[g] == name.data[n]) {
            g++;
            n++;
        } else if (after_star > 0) {
            g = after_star;
            n = ++star_took;
        } else {
            return false;
        }
    }
    while (g < glob.size && glob.data[g] == ANY_RUN)
        g++;
    return g == glob.size;
}

static bool any_matches(const char *globs, span name)
{
    for (const char *end;; globs = end + 1) {
        end = strchrnul(globs, ALTERNATIVE);
        if (glob_matches((span){globs, (size_t)(end - globs)}, name))
            return true;
        if (!*end)
            return false;
    }
}

bool name_matches(const name_pattern *p, span name)
{
    return any_matches(p->folded, name) || any_matches(p->typed, name);
}

bool name_has_wildcards(const name_pattern *p)
{
    return strchr(p->typed, ANY_RUN) || strchr(p->typed, ALTERNATIVE);
}

bool name_is_any(const name_pattern *p)
{
    return p->typed[0] == ANY_RUN && !p->typed[1];
}

void describe_sorted(buffer *out, const char *name, const buffer *list, size_t item_size)
{
    for (const char *last = NULL, *next;; last = next) {
        next = NULL;
        for (size_t at = 0; at < list->size; at += item_size) {
            const char *text = *(const char *const *)(const void *)(list->data + at);

            if (text && (!last || strcmp(text, last) > 0) && (!next || strcmp(text, next) < 0))
                next = text;
        }
        if (!next)
            return;
        if (!last)
            buffer_printf(out, "%s%s=", out->size ? " " : "", name);
        buffer_printf(out, "%s%s", last ? "," : "", next);
    }
}

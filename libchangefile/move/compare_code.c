/*
 * Compares tokens, without those that parsing moves: the cast of an array goes to its elements, and an AND within an
 * AND, as BETWEEN leaves one, is flattened.
 */
#include "move/compare_code.h"

#include "base/buffer.h"

#define OPERATOR_CHARACTERS "+-*/<>=~!@#%^&|`?"

typedef struct token {
    const char *text;
    size_t size;
    int opener; /* of the brackets that it is in, or that it closes; or -1 */
    bool is_dropped;

    /* Of an opening bracket. */
    bool has_structure;
    char connective; /* 'A' or 'O' */
    span cast;       /* of an array: the type that it or its elements are cast to */
} token;

static bool is_word_character(char c)
{
    return (c & 0x80) || c == '_' || c == '$' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static size_t token_size(const char *text)
{
    const char *end = text;

    if (*text == '\'' || *text == '"')
        while (*end == *text)
            end = strchr(end + 1, *text) ? strchr(end + 1, *text) + 1 : end + strlen(end);
    else if (is_word_character(*text))
        while (is_word_character(*end))
            end++;
    else
        end += strspn(text, *text == ':' ? ":" : OPERATOR_CHARACTERS);
    return end > text ? (size_t)(end - text) : 1;
}

static bool is(const token *t, const char *text)
{
    return t->size == strlen(text) && memcmp(t->text, text, t->size) == 0;
}

static bool is_name(const token *t)
{
    return *t->text == '"' || (is_word_character(*t->text) && !(*t->text >= '0' && *t->text <= '9'));
}

static bool is_keyword(const token *t)
{
    return *t->text >= 'A' && *t->text <= 'Z';
}

/* The list ends with two empty tokens, which are not counted. */
static int split(const char *text, buffer *list)
{
    int count = 0;

    for (int opener = -1; *(text += strspn(text, " \n\t")) && !list->failed; count++) {
        token t = {text, token_size(text), .opener = opener};
        token *around = opener < 0 ? &(token){.opener = -1} : &BUFFER_ITEMS(list, token)[opener];

        text += t.size;
        if (is(&t, "AND") || is(&t, "OR"))
            around->connective = *t.text;
        around->has_structure |= strchr(OPERATOR_CHARACTERS ",", *t.text) || (is_keyword(&t) && !is(&t, "ARRAY"));
        opener = strchr("([", *t.text) ? count : strchr(")]", *t.text) ? around->opener : opener;
        BUFFER_PUSH(list, t);
    }
    for (int i = 0; i < 2; i++)
        buffer_append(list, &(token){.text = "", .opener = -1}, sizeof(token));
    return count;
}

static bool opens_array(const token *t, int at)
{
    return at > 0 && is(&t[at - 1], "ARRAY");
}

/* Of a whole array's casts, only that to another array can move. */
static void drop_cast(token *cast, token *array, bool is_of_whole)
{
    token *end = cast + 1;

    while ((is_name(end) && !is_keyword(end)) || is(end, "."))
        end++;

    bool is_to_array = is(end, "[") && is(end + 1, "]");

    if (is_of_whole && !is_to_array)
        return;
    array->cast = (span){end[-1].text, end[-1].size};
    for (token *t = cast; t < end + (is_to_array ? 2 : 0); t++)
        t->is_dropped = true;
}

static void drop_moved(token *t, int count)
{
    for (int i = 2; i < count; i++) {
        int array = is(&t[i - 2], "]") && opens_array(t, t[i - 2].opener) ? t[i - 2].opener : t[i].opener;

        if (is(&t[i], "::") && is(&t[i - 1], ")") && opens_array(t, array))
            drop_cast(&t[i], &t[array], array != t[i].opener);
        if (!is(&t[i], ")") || t[i].opener < 0)
            continue;

        token *open = &t[t[i].opener];
        bool is_call = open > t && is_name(open - 1) && open[-1].text + open[-1].size == open->text;
        bool is_flattened = open->connective && open->opener >= 0 && t[open->opener].connective == open->connective;

        open->is_dropped = t[i].is_dropped = !is_call && (!open->has_structure || is_flattened);
    }
}

static const token *significant_tokens(const char *text, buffer *list)
{
    int count = split(text, list);
    token *t = BUFFER_ITEMS(list, token);

    if (list->failed)
        return NULL;
    drop_moved(t, count);
    for (int from = 0, to = 0; from < count + 2; from++)
        if (!t[from].is_dropped)
            t[to++] = t[from];
    return t;
}

static bool is_qualifier(const token *t)
{
    return is_name(t) && is(t + 1, ".");
}

/* Whether the two tokens at `t` are a qualifier or an output's name that the other text lacks. */
static bool is_optional(const token *t, const token *other)
{
    return (is_qualifier(t) && !is_qualifier(other)) || (is(t, "AS") && is_name(t + 1) && !is(other, "AS"));
}

bool same_code(const char *a, const char *b, bool across_versions)
{
    buffer lists[2] = {{0}};
    const token *x = significant_tokens(a, &lists[0]);
    const token *y = significant_tokens(b, &lists[1]);
    bool same = x && y;

    while (same && (x->size || y->size)) {
        if (across_versions && is_optional(x, y)) {
            x += 2;
        } else if (across_versions && is_optional(y, x)) {
            y += 2;
        } else {
            same = x->size == y->size && memcmp(x->text, y->text, x->size) == 0 &&
                   (!x->cast.size || !y->cast.size || span_equal(x->cast, y->cast));
            x++;
            y++;
        }
    }
    buffer_free(&lists[0]);
    buffer_free(&lists[1]);
    return same;
}

/* Reads back the enum statements of a script, and says again those that must go ahead. */
#include "render/enums.h"

#include "base/escape.h"

#include <stdio.h>

typedef enum action { ACTION_OTHER, ACTION_SCHEMA, ACTION_CREATE, ACTION_ADD, ACTION_RENAME } action;

/* Names and labels stay as SQL spells them, which is one way only. */
typedef struct enum_statement {
    action kind;
    const char *sql;
    span schema;
    span type;  /* with its schema */
    span label; /* the new one, or the old name */
    span other; /* the one to go before, if any, or the new name */
} enum_statement;

static bool take_words(const char **at, const char *words)
{
    bool found = strncmp(*at, words, strlen(words)) == 0;

    *at += found ? strlen(words) : 0;
    return found;
}

/* An identifier or a literal, with its prefix. Within it, a quote is always doubled. */
static span take_quoted(const char **at, char quote)
{
    const char *start = *at;

    do {
        for (int quotes = 0; **at && quotes < 2; ++*at)
            quotes += **at == quote;
    } while (**at == quote);
    return (span){start, (size_t)(*at - start)};
}

static enum_statement parse(const char *sql)
{
    enum_statement s = {.sql = sql};
    const char *at = sql;

    if (take_words(&at, "CREATE SCHEMA IF NOT EXISTS "))
        return (enum_statement){.kind = ACTION_SCHEMA, .sql = sql, .schema = span_of(at)};
    if (!take_words(&at, "CREATE TYPE ") && !take_words(&at, "ALTER TYPE "))
        return s;
    s.schema = take_quoted(&at, '"');
    take_quoted(&at, '"');
    s.type = (span){s.schema.data, (size_t)(at - s.schema.data)};
    s.kind = take_words(&at, " AS ENUM ")                   ? ACTION_CREATE
             : take_words(&at, " ADD VALUE IF NOT EXISTS ") ? ACTION_ADD
             : take_words(&at, " RENAME VALUE ")            ? ACTION_RENAME
                                                            : ACTION_OTHER;
    s.label = take_quoted(&at, '\'');
    if (take_words(&at, " BEFORE ") || take_words(&at, " TO "))
        s.other = take_quoted(&at, '\'');
    return s;
}

static void print_alteration(const enum_statement *s, buffer *out)
{
    buffer_string(out, "ALTER TYPE ");
    buffer_append(out, s->type.data, s->type.size);
    buffer_string(out, s->kind == ACTION_ADD ? " ADD VALUE IF NOT EXISTS " : " RENAME VALUE ");
    buffer_append(out, s->label.data, s->label.size);
    buffer_string(out, s->kind == ACTION_RENAME ? " TO " : s->other.size ? " BEFORE " : "");
    buffer_append(out, s->other.data, s->other.size);
    buffer_string(out, ";\n");
}

/* CREATE TYPE has no IF NOT EXISTS. The type is there if it was made ahead, or for a domain over it. */
static void print_creation(const enum_statement *s, buffer *out)
{
    buffer body = {0};

    buffer_printf(&body, "BEGIN %s; EXCEPTION WHEN duplicate_object THEN NULL; END", s->sql);
    buffer_string(out, "DO ");
    escape_literal(out, buffer_span(&body));
    buffer_string(out, ";\n");
    out->failed |= body.failed;
    buffer_free(&body);
}

static void print_statement(const enum_statement *s, buffer *out)
{
    if (s->kind == ACTION_CREATE)
        print_creation(s, out);
    else if (s->kind == ACTION_ADD || s->kind == ACTION_RENAME)
        print_alteration(s, out);
    else
        buffer_printf(out, "%s;\n", s->sql);
}

static const enum_statement *first_statement(const enum_changes *e)
{
    return BUFFER_ITEMS(&e->statements, enum_statement);
}

static size_t statement_count(const enum_changes *e)
{
    return BUFFER_COUNT(&e->statements, enum_statement);
}

void enums_begin(enum_changes *e, const cf_transaction *transaction, bool can_go_ahead)
{
    e->statements.size = 0;
    arena_reset(&e->memory);
    e->transaction = transaction->end_lsn;
    e->can_go_ahead = can_go_ahead;
    e->adds_labels = false;

    /* In a net effect, using a new label is the rule. */
    e->goes_ahead = (transaction->flags & CF_UNORDERED) != 0;
}

static bool renames_in(const enum_statement *s, span type)
{
    return s->kind == ACTION_RENAME && span_equal(s->type, type);
}

static bool name_was_in_use(const enum_changes *e, const enum_statement *addition)
{
    for (size_t i = 0; i < statement_count(e); i++) {
        const enum_statement *s = &first_statement(e)[i];

        if (renames_in(s, addition->type) &&
            (span_equal(s->label, addition->label) || span_equal(s->other, addition->label)))
            return true;
    }
    return false;
}

/* Ahead of the transaction its name is still another label's, so it is added under a passing one. */
static enum_statement add_by_detour(enum_changes *e, enum_statement addition)
{
    enum_statement renaming = {.kind = ACTION_RENAME, .type = addition.type, .other = addition.label};
    char name[64];

    snprintf(name, sizeof name, "'new_%llx_%zu'", (unsigned long long)e->transaction, statement_count(e));
    renaming.label = addition.label = span_of(arena_string(&e->memory, name));
    BUFFER_PUSH(&e->statements, addition);
    e->goes_ahead = true;
    return renaming;
}

void enums_print(enum_changes *e, const char *sql, buffer *out)
{
    enum_statement s = parse(arena_string(&e->memory, sql));

    /* Under its next name, a new label would not be recognized. */
    if (s.kind == ACTION_RENAME)
        enums_watch(e, s.label);
    e->adds_labels |= s.kind == ACTION_ADD;
    if (s.kind == ACTION_ADD && e->can_go_ahead && name_was_in_use(e, &s))
        s = add_by_detour(e, s);
    BUFFER_PUSH(&e->statements, s);
    print_statement(&s, out);
}

/* A label with a character that a literal or an array escapes has several spellings, so it is not looked for. */
static bool may_hold(span text, span literal)
{
    if (literal.size < 2 || literal.data[0] != '\'')
        return true;

    span label = {literal.data + 1, literal.size - 2};
    return memchr(label.data, '\'', label.size) || memchr(label.data, '"', label.size) ||
           memmem(text.data, text.size, label.data, label.size);
}

void enums_watch(enum_changes *e, span text)
{
    for (size_t i = 0; enums_are_watching(e) && i < statement_count(e); i++)
        e->goes_ahead = first_statement(e)[i].kind == ACTION_ADD && may_hold(text, first_statement(e)[i].label);
}

static span name_before_transaction(const enum_changes *e, size_t index)
{
    const enum_statement *addition = &first_statement(e)[index];
    span name = addition->other;

    for (const enum_statement *s = addition; s-- > first_statement(e);)
        if (renames_in(s, addition->type) && span_equal(s->other, name))
            name = s->label;
    return name;
}

static bool is_needed_by_addition(const enum_changes *e, size_t index)
{
    const enum_statement *made = &first_statement(e)[index];

    for (const enum_statement *s = made + 1; s < first_statement(e) + statement_count(e); s++)
        if (s->kind == ACTION_ADD &&
            (made->kind == ACTION_SCHEMA ? span_equal(s->schema, made->schema) : span_equal(s->type, made->type)))
            return true;
    return false;
}

/* All new labels go together, since one may be another's neighbour. */
void enums_print_ahead(const enum_changes *e, buffer *out)
{
    for (size_t i = 0; e->adds_labels && e->goes_ahead && i < statement_count(e); i++) {
        enum_statement s = first_statement(e)[i];

        if (s.kind == ACTION_ADD && s.other.size > 0)
            s.other = name_before_transaction(e, i);
        if (s.kind == ACTION_ADD ||
            ((s.kind == ACTION_SCHEMA || s.kind == ACTION_CREATE) && is_needed_by_addition(e, i)))
            print_statement(&s, out);
    }
}

bool enums_check(const enum_changes *e, cf_error *error)
{
    return buffer_check(&e->statements, error) && (!e->memory.failed || fail_memory(error));
}

void enums_free(enum_changes *e)
{
    buffer_free(&e->statements);
    arena_free(&e->memory);
}

/* Describes a selection for the store, and holds a run's against the stored one. */
#include "apply/selection.h"

#include "apply/keys.h"

static const pattern *exclusions_of(const cf_selector *s, size_t *count)
{
    *count = BUFFER_COUNT(&s->excluded_tables, pattern);
    return BUFFER_ITEMS(&s->excluded_tables, pattern);
}

static const char *ascii(target_selection *s, const char *text)
{
    buffer escaped = {0};

    append_ascii(&escaped, text);

    const char *kept = arena_take_text(&s->memory, &escaped);

    buffer_free(&escaped);
    return s->memory.failed ? "" : kept;
}

/* With the mapping, and with only those exclusions. */
static const char *describe(target_selection *s, const char *input, buffer exclusions)
{
    cf_selector own = *s->selector;

    own.excluded_tables = exclusions;
    own.description = (buffer){0};
    selector_describe(&own, input);
    buffer_printf(&own.description, "%s%s", own.description.size && *s->mapping ? " " : "", s->mapping);
    s->memory.failed |= own.description.failed;

    const char *text = ascii(s, buffer_text(&own.description));

    buffer_free(&own.description);
    return text;
}

static bool describe_all(target_selection *s, const char *input, cf_error *error)
{
    size_t count;
    const pattern *exclusions = exclusions_of(s->selector, &count);
    buffer list = {0};

    for (size_t i = 0; i < count; i++)
        buffer_printf(&list, "%s%s", i ? "," : "", exclusions[i].text);
    s->now.whole = describe(s, input, s->selector->excluded_tables);
    s->now.own = describe(s, "", (buffer){0});
    s->now.left_out = ascii(s, buffer_text(&list));
    s->memory.failed |= list.failed;
    buffer_free(&list);
    return !s->memory.failed || fail_memory(error);
}

bool target_selection_begin(target_selection *s, const cf_source *source, uint64_t spool_id, cf_error *error)
{
    s->now.input = ascii(s, source->selection);
    s->now.version = source->selection_version;
    s->now.spool_id = spool_id;
    return describe_all(s, source->selection, error);
}

static bool lists(const char *whole, const char *entry)
{
    const char *list = strstr(whole, "exclude-tables=");

    for (const char *at = list; at && (at = strstr(at + 1, entry));)
        if (strchr("=,", at[-1]) && strchr(", ", at[strlen(entry)]))
            return true;
    return false;
}

/* But for new exclusions. So a filtered file and the same options on its input stand for each other. */
static bool reads_alike(target_selection *s, const char *whole, const cf_source *source)
{
    size_t count;
    const pattern *exclusions = exclusions_of(s->selector, &count);
    buffer known = {0};

    for (size_t i = 0; i < count; i++)
        if (lists(whole, ascii(s, exclusions[i].text)))
            BUFFER_PUSH(&known, exclusions[i]);

    bool alike = strcmp(describe(s, source->selection, known), whole) == 0;

    s->memory.failed |= known.failed;
    buffer_free(&known);
    return alike;
}

bool selection_is_of_other_spool(const stored_selection *stored, uint64_t spool_id)
{
    return stored->spool_id && spool_id && stored->spool_id != spool_id;
}

static bool excludes(const cf_selector *s, const char *entry)
{
    size_t count;
    const pattern *exclusions = exclusions_of(s, &count);

    for (size_t i = 0; i < count; i++)
        if (strcmp(exclusions[i].text, entry) == 0)
            return true;
    return false;
}

static bool same_part(const name_pattern *a, const name_pattern *b)
{
    return strcmp(a->folded, b->folded) == 0;
}

/* However it is quoted. A name without a schema stands for it in any. */
static bool takes_back(const pattern *included, const pattern *entry)
{
    for (int i = 1; i <= included->part_count; i++)
        if (i > entry->part_count ||
            !same_part(&included->parts[included->part_count - i], &entry->parts[entry->part_count - i]))
            return false;
    return true;
}

static bool is_taken_back(const cf_selector *included, const pattern *entry)
{
    size_t count;
    pattern *names = (pattern *)exclusions_of(included, &count);
    bool is_taken = false;

    for (size_t i = 0; i < count; i++) {
        bool takes = takes_back(&names[i], entry);

        names[i].matched |= takes;
        is_taken |= takes;
    }
    return is_taken;
}

static bool keep_out(target_selection *s, const char *entry, cf_error *error)
{
    if (excludes(s->selector, entry))
        return true;
    if (!cf_selector_add(s->selector, CF_EXCLUDE_TABLES, entry, error))
        return false;
    observer_log(&s->options->observer, "\"%s\" stays left out of the target", entry);

    /* It is no typo of this run's. */
    buffer *list = &s->selector->excluded_tables;
    pattern *added = BUFFER_ITEMS(list, pattern) + BUFFER_COUNT(list, pattern) - 1;

    added->matched = true;
    return true;
}

static bool sort_exclusions(target_selection *s, const cf_selector *earlier, const cf_selector *included,
                            cf_error *error)
{
    size_t count;
    const pattern *entries = exclusions_of(earlier, &count);

    for (size_t i = 0; i < count; i++) {
        if (is_taken_back(included, &entries[i]))
            buffer_printf(&s->returning, "%s%s", s->returning.size ? "," : "", entries[i].text);
        else if (!keep_out(s, entries[i].text, error))
            return false;
    }
    entries = exclusions_of(included, &count);
    for (size_t i = 0; i < count; i++) {
        if (excludes(s->selector, entries[i].text))
            return fail(error, CF_ERROR_USAGE, "cannot both leave out \"%s\" and take it back in", entries[i].text);
        if (!entries[i].matched && s->selector->excluded_tables.size > 0)
            observer_log(&s->options->observer, "warning: nothing is left out as \"%s\", so nothing is taken back in",
                         entries[i].text);
    }
    return buffer_check(&s->returning, error);
}

static bool recall_exclusions(target_selection *s, const char *left_out, cf_error *error)
{
    cf_selector *earlier = cf_selector_create(error);
    cf_selector *included = earlier ? cf_selector_create(error) : NULL;
    buffer list = {0};

    append_unescaped(&list, left_out);

    bool done = included && buffer_check(&list, error) &&
                (list.size == 0 || cf_selector_add(earlier, CF_EXCLUDE_TABLES, buffer_text(&list), error)) &&
                (!s->options->include_tables ||
                 cf_selector_add(included, CF_EXCLUDE_TABLES, s->options->include_tables, error)) &&
                sort_exclusions(s, earlier, included, error);

    buffer_free(&list);
    cf_selector_free(earlier);
    cf_selector_free(included);
    return done;
}

static const char *or_everything(const char *text)
{
    return *text ? text : "everything";
}

static bool fail_other_selection(const target_selection *s, const stored_selection *stored, const char *name,
                                 cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "the position \"%s\" on the target was reached with another selection or mapping",
         name);
    with_detail(error, "It has %s, and this run has %s.", or_everything(stored->whole), or_everything(s->now.whole));
    with_hint(error, "Give the same input and options as before.");
    return with_reason(error, CF_REASON_OTHER_POSITION);
}

bool target_selection_resume(target_selection *s, const stored_selection *stored, const cf_source *source,
                             const char *name, cf_error *error)
{
    bool is_same_spool = stored->spool_id && stored->spool_id == s->now.spool_id;
    bool is_other_spool = selection_is_of_other_spool(stored, s->now.spool_id);
    /* An input of another version is judged at its first new transaction. */
    bool goes_on = stored->own && strcmp(stored->own, s->now.own) == 0 &&
                   (is_same_spool || strcmp(stored->input, s->now.input) == 0 ||
                    (!is_other_spool && stored->version != s->now.version));

    if (!goes_on && !reads_alike(s, stored->whole, source))
        return s->memory.failed ? fail_memory(error) : fail_other_selection(s, stored, name, error);
    if (goes_on && !is_other_spool) {
        s->now.input = arena_string(&s->memory, stored->input);
        s->now.version = stored->version;
    }
    s->now.spool_id = s->now.spool_id ? s->now.spool_id : stored->spool_id;

    buffer input = {0};

    append_unescaped(&input, s->memory.failed ? "" : s->now.input);

    bool done = recall_exclusions(s, stored->left_out, error) && buffer_check(&input, error) &&
                describe_all(s, buffer_text(&input), error);

    buffer_free(&input);
    return done;
}

bool target_selection_is_current(const target_selection *s, const cf_source *source)
{
    return source->selection_version == s->now.version && reads_as_ascii(source->selection, s->now.input);
}

bool target_selection_follow(target_selection *s, const cf_source *source, uint64_t spool_id, cf_error *error)
{
    if (!reads_as_ascii(source->selection, s->now.input)) {
        if (source->selection_version <= s->now.version || selection_is_of_other_spool(&s->now, spool_id)) {
            fail(error, CF_ERROR_REFUSED, "the input goes on with another selection");
            with_hint(error, "Apply each in a run of its own.");
            return with_reason(error, CF_REASON_OTHER_POSITION);
        }
        observer_log(&s->options->observer, "the input now selects %s", or_everything(source->selection));
    }
    return target_selection_begin(s, source, spool_id ? spool_id : s->now.spool_id, error);
}

void target_selection_free(target_selection *s)
{
    buffer_free(&s->returning);
    arena_free(&s->memory);
}

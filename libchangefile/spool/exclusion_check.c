/* An old entry may have lost its column by a rename. That is safe only where the spool has seen it, or holds the
 * column. */
#include "spool/exclusion_check.h"

static void omit_old_entries(cf_selector *s, const cf_selector *old)
{
    pattern *entries = BUFFER_ITEMS(&s->excluded_columns, pattern);
    size_t count = 0;

    for (size_t i = 0; i < BUFFER_COUNT(&s->excluded_columns, pattern); i++)
        if (!selector_has_exclusion(old, entries[i].text))
            entries[count++] = entries[i];
    s->excluded_columns.size = count * sizeof *entries;
}

bool exclusion_check_begin(exclusion_check *x, option_list options, cf_error *error)
{
    option_list old = x->spool ? (option_list){x->spool->options, x->spool->option_count} : (option_list){0};

    if (!(x->old = selector_of_options(old, error)) || !(x->wanted = selector_of_options(options, error)) ||
        !(x->added = selector_of_options(options, error)))
        return false;
    if (!selector_has_more_exclusions(x->old, x->wanted))
        omit_old_entries(x->added, x->old);
    return true;
}

static bool has_holds(const ledger *l, const cf_table *table)
{
    for (int i = 0; i < table->ancestor_count; i++)
        if (map_get(&l->held, table->ancestors[i].oid))
            return true;
    return map_get(&l->held, table->oid);
}

bool exclusion_check_table(exclusion_check *x, const cf_table *table, bool is_logged, cf_error *error)
{
    bool named[CF_MAX_COLUMNS];

    selector_note_table(x->added, table);
    if (!is_logged || !selector_takes_name(x->wanted, table))
        return true;

    bool is_unseen =
        x->spool && (x->is_reseed || !selector_takes_name(x->old, table)) && !has_holds(&x->spool->ledger, table);

    return selector_mark_columns(is_unseen ? x->wanted : x->added, table, named, error) ||
           with_reason(error, x->is_reseed ? CF_REASON_OTHER_SELECTION : CF_REASON_NONE);
}

bool exclusion_check_finish(const exclusion_check *x, cf_error *error)
{
    const char *idle = x->needs_tables ? selector_idle_exclusion(x->added) : NULL;

    if (!idle)
        return true;
    fail(error, CF_ERROR_REFUSED, "exclude-columns entry \"%s\" matches no table", idle);
    with_hint(error, "Correct the entry, so that the column cannot leak.");
    return with_reason(error, x->is_reseed ? CF_REASON_OTHER_SELECTION : CF_REASON_NONE);
}

void exclusion_check_free(exclusion_check *x)
{
    cf_selector_free(x->wanted);
    cf_selector_free(x->added);
    cf_selector_free(x->old);
}

/* Which columns exclude-columns means, where the names that they have now do not tell. */
#ifndef PLUGIN_EXCLUSIONS_H
#define PLUGIN_EXCLUSIONS_H

#include "catalog.h"

#include "spool/exclusion_check.h"

typedef struct exclusions exclusions;

/* It lives as long as the current memory context, and is made in a transaction of the present. `view` may be NULL. */
exclusions *exclusions_create(cf_selector *selector, const serial_view *view);

static inline bool selector_holds_columns(const cf_selector *s)
{
    return s->held_numbers && selector_excludes_columns(s);
}

typedef struct hold_news {
    bool loses_name;     /* an entry named a column before the transaction, and now only its number holds it */
    const char *lacking; /* that an entry names the table and none of its columns, in UTF-8; or NULL */
} hold_news;

/* Before the selector sees a table's columns: has it hold those that were excluded before, or are in an ancestor. */
hold_news exclusions_hold(exclusions *x, const description *d);

/* Runs a check that has not begun over the database's tables, and throws what it refuses. */
void exclusions_check(exclusion_check settings, option_list options);

/* Shows the selector every table, and gives its first entry that names none, or NULL. */
const char *exclusions_find_idle(cf_selector *selector);

#endif

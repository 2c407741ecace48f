/* Which changes to take. A selector with no rules takes everything. */
#ifndef CHANGEFILE_SELECTOR_H
#define CHANGEFILE_SELECTOR_H

#include <changefile/change.h>

typedef struct cf_selector cf_selector;

/*
 * Lists are comma-separated. Names are UTF-8 and written as in SQL, with * for any run of characters and | between
 * alternatives; without a schema they match in every schema. An unquoted name matches both as typed and in lower case.
 * A partitioned table stands for its partitions too.
 *
 * CF_WHERE reads its value as each column's type does. A reader fails as soon as it meets a date, time or interval
 * column for which it cannot read the value. It fails at the end of its input if no column could hold the value, or if
 * the value matched nothing and was compared with a type that is known only by its text, such as jsonb.
 *
 * In CF_ROLES and CF_APPLICATIONS, dots and spaces need no quotes. They never take a snapshot. A reader fails if a net
 * effect, or a transaction with no actor, has a change that the other rules take; it hands out nothing after that one.
 *
 * A reader also fails if CF_START or CF_END lies in history that was pruned, compacted or lost.
 */
typedef enum cf_rule {
    CF_TABLES,          /* list of [schema.]table */
    CF_EXCLUDE_TABLES,  /* list of [schema.]table; wins over CF_TABLES */
    CF_EXCLUDE_COLUMNS, /* list of [schema.]table.column; for capture only */
    CF_OPS,             /* list of insert, update, delete, truncate, replace, message, schema, drop, object, sequence */
    CF_ORIGINS,         /* list of origin names, or "none" for local transactions, or "any" */
    CF_XIDS,            /* list of transaction ids */
    CF_WHERE,           /* COLUMN=VALUE, in the old or the new row; several must all hold */
    CF_START,           /* transactions that end after this LSN, or from the first at or after this time */
    CF_END,             /* transactions that end at or before this LSN, or up to the first after this time */
    CF_ROLES,           /* list of roles, which logged in or were acted as */
    CF_APPLICATIONS,    /* list of application names */
} cf_rule;

CF_API cf_selector *cf_selector_create(cf_error *error);
CF_API bool cf_selector_add(cf_selector *selector, cf_rule rule, const char *text, cf_error *error);
CF_API void cf_selector_free(cf_selector *selector);

/* Whether CF_OPS has this operation by its own name. "schema" takes objects too, without naming them. */
CF_API bool cf_selector_names_op(const cf_selector *selector, cf_op op);

/*
 * After reading: a sentence on the first name that matched nothing, which is likely a typo, or NULL.
 * It lives until the next call.
 */
CF_API const char *cf_selector_unmatched(cf_selector *selector);

#endif

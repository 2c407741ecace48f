/* The one selector, for the plugin's options and for readers. */
#ifndef STREAM_SELECTOR_H
#define STREAM_SELECTOR_H

#include "base/map.h"
#include "stream/condition.h"
#include "stream/position.h"

#include <changefile/selector.h>

typedef struct bound {
    bool given;
    bool is_time;
    cf_lsn lsn;
    cf_time time;
    bool has_epoch; /* if not, the input decides which one the LSN is in */
    uint32_t epoch;
} bound;

struct cf_selector {
    buffer tables;           /* of pattern */
    buffer excluded_tables;  /* of pattern */
    buffer excluded_columns; /* of pattern */
    uint32_t ops;            /* a bit for each cf_op; 0 for all */
    uint32_t named_ops;      /* the same without those that others imply */
    buffer origins;          /* of const char * */
    buffer xids;             /* of uint32_t */
    buffer roles;            /* of pattern */
    buffer applications;     /* of pattern */
    buffer conditions;       /* of condition */
    bound start;
    bound end;
    const condition *refused; /* one whose value a column that was met cannot read */

    /* For the writer of a spool. */
    cf_selector *former; /* while the selection changes: the one before, which must take a change too */
    map held;            /* the excluded columns, by held_column */
    int *held_numbers;   /* room for one table's; NULL unless columns are held */

    arena memory;
    charset names;
    buffer scratch;
    buffer description;
};

/* The rules that are the plugin's options, by their names. */
bool selector_rule_named(const char *name, cf_rule *rule);
#define SELECTOR_RULE_NAMES "tables, exclude-tables, exclude-columns, operations, origins"

/* Before such a name: the rule belongs to `former`. */
#define FORMER_PREFIX "former-"
/* A list of held_column numbers, which may be empty. With it, an entry of exclude-columns need not match a column. */
#define HELD_COLUMNS_OPTION "held-columns"

static inline bool option_is_former(const char *name)
{
    return strncmp(name, FORMER_PREFIX, strlen(FORMER_PREFIX)) == 0;
}

/* Takes any of those options. CF_DONE if the name is another's. */
cf_step selector_add_option(cf_selector *s, const char *name, const char *value, cf_error *error);

static inline uint64_t held_column(uint32_t table_oid, int number)
{
    return (uint64_t)table_oid << 16 | (uint16_t)number;
}

/* These need only the table's names, encoding and ancestors, so they serve a description too. */
bool selector_takes_name(cf_selector *s, const cf_table *table);
/* Whether exclude-columns names the table. It notes that for selector_idle_exclusion. */
bool selector_note_table(cf_selector *s, const cf_table *table);

/* By its name, and by whether it has the columns that the conditions ask about. */
bool selector_takes_table(cf_selector *s, const cf_table *table);

/* Whether the rules made sense for the tables so far, and then for all of the input. */
static inline bool selector_check(const cf_selector *s, cf_error *error)
{
    return s->refused ? condition_fail_unreadable(s->refused, error) : charset_check(&s->names, error);
}

bool selector_finish(const cf_selector *s, cf_error *error);

/*
 * Removes the excluded columns from a description whose columns are `columns`, and any key that they were part of.
 * Without `error`, an entry that matches no column passes.
 */
bool selector_exclude_columns(cf_selector *s, cf_table *description, cf_column *columns, cf_error *error);

/* A partition has its ancestors' columns, under their names but not their numbers. Both must have all columns. */
bool selector_inherit_holds(cf_selector *s, const cf_table *ancestor, const cf_table *partition, cf_error *error);

/* Only sets `excluded` for the columns that an entry names. `error` is as above. */
bool selector_mark_columns(cf_selector *s, const cf_table *table, bool *excluded, cf_error *error);

/* The first entry of exclude-columns that has matched no table, or NULL. */
const char *selector_idle_exclusion(const cf_selector *s);
const char *selector_unmatched_table(const cf_selector *s); /* the same of tables */

bool selector_takes_origin(const cf_selector *s, const char *origin);
bool selector_takes_xid(const cf_selector *s, uint32_t least, uint32_t greatest);

static inline bool selector_chooses_actors(const cf_selector *s)
{
    return s->roles.size > 0 || s->applications.size > 0;
}

bool selector_takes_actor(cf_selector *s, const cf_actor *actor, const char *encoding);

/*
 * Only the rules that choose whole transactions. They stay those of `s`, which must outlive the result and learns which
 * names have matched. Free it with selector_free_part.
 */
cf_selector selector_transaction_part(const cf_selector *s);
void selector_free_part(cf_selector *part);

static inline bool selector_takes_op(const cf_selector *s, cf_op op)
{
    for (; s; s = s->former)
        if (s->ops != 0 && !(s->ops >> op & 1))
            return false;
    return true;
}

static inline bool selector_takes_samples(const cf_selector *s)
{
    return s->conditions.size == 0 && s->xids.size == 0 && !selector_chooses_actors(s) &&
           selector_takes_op(s, CF_SEQUENCE);
}

/* Given that it takes the change's table and transaction. */
bool selector_takes_change(cf_selector *s, const cf_change *change);

bool selector_set_bound(cf_selector *s, cf_rule rule, bound b, cf_error *error);

static inline bool bound_is_passed(const bound *b, epoch_lsn end, cf_time time)
{
    return b->is_time ? time > b->time : comes_before((epoch_lsn){b->epoch, b->lsn}, end);
}

bool selector_excludes_columns(const cf_selector *s);
bool selector_chooses_tables(const cf_selector *s);

/* If not, every object is taken as it is. */
static inline bool selector_narrows_objects(const cf_selector *s)
{
    return selector_chooses_tables(s) || selector_excludes_columns(s);
}

/* Whether a selection, as selector_describe gives it, chooses tables or columns. */
static inline bool selection_chooses_tables(const char *selection)
{
    return strstr(selection, "tables=") || strstr(selection, "exclude-columns=");
}

/* Whether it leaves out tables, columns or rows, whose values the text of a statement may hold. */
bool selector_withholds_values(const cf_selector *s);

bool selector_chooses_transactions(const cf_selector *s);

/* Whether it leaves out some changes to the tables that it takes, which makes its output a patch. */
bool selector_makes_patch(const cf_selector *s);

/*
 * The lasting rules in a canonical form, added to those of an earlier selection. It lives until the next call.
 * NULL if out of memory.
 */
const char *selector_describe(cf_selector *s, const char *earlier);

#endif

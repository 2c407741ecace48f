/* Describes touched objects before the transaction and after its commands, and then what repeats or serves them. */
#include "object_tracker.h"

#include "dependents.h"
#include "object_lookup.h"
#include "report.h"
#include "ripple.h"
#include "touches.h"

typedef struct tracked_object {
    bool is_known; /* then these two are the state that a reader holds, in which it may not exist */
    const cf_object *object;
    const cf_object *selected;
    bool is_new;
    CommandId complete_from;
    CommandId rewritten_before; /* the command after its last rewrite began; or 0 */
    bool awaits_rewrite;        /* a column was defined before that, and no change has told of it */

    /* The last run in which each happened to it. */
    uint32 described_in;
    uint32 sent_in;
    uint32 rippled_in;
    uint32 needed_in;
} tracked_object;

/* Buffers are of object_key unless they say otherwise. */
struct object_tracker {
    serial_view *view;
    object_lookup *lookup;
    buffer touches; /* of touch */
    size_t touches_done;
    map objects;      /* to tracked_object */
    buffer postponed; /* touched, and not yet complete or printable */
    uint32 run;
    bool at_commit;
    buffer changes; /* of cf_change; each holds a reference to its previous object */
    ripples ripples;
    buffer needed;

    buffer pieces;
    buffer columns; /* of object_column */
    buffer keys;
    buffer found;
};

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable
#define EACH(type, item, items)                                                                                        \
    type *item = BUFFER_ITEMS(items, type);                                                                            \
    item &&item < BUFFER_ITEMS(items, type) + BUFFER_COUNT(items, type);                                               \
    item++
// NOLINTEND(bugprone-macro-parentheses)

static void free_tracked(void *tracked)
{
    cf_object_release(((tracked_object *)tracked)->object);
    cf_object_release(((tracked_object *)tracked)->selected);
    free(tracked);
}

static void forget_changes(object_tracker *t)
{
    for (EACH(cf_change, change, &t->changes))
        cf_object_release(change->previous_object);
    buffer_free(&t->changes);
}

void tracker_end(object_tracker *t)
{
    if (!t->touches.data)
        return;

    buffer *buffers[] = {&t->touches, &t->postponed, &t->needed, &t->pieces, &t->columns, &t->keys, &t->found};
    for (size_t i = 0; i < lengthof(buffers); i++)
        buffer_free(buffers[i]);
    forget_changes(t);
    ripples_free(&t->ripples);
    map_free(&t->objects, free_tracked);
    *t = (object_tracker){.view = t->view, .lookup = t->lookup};
}

static void release(void *t)
{
    tracker_end(t);
}

object_tracker *tracker_create(cf_selector *selector, exclusions *excluded, serial_view *view, heartbeat heart)
{
    object_tracker *t = palloc(sizeof *t);

    *t = (object_tracker){.view = view, .lookup = lookup_create(selector, excluded, heart)};
    release_with_context(CurrentMemoryContext, release, t);
    return t;
}

static tracked_object *track(object_tracker *t, object_key key)
{
    cf_error error;
    tracked_object *tracked = map_ensure(&t->objects, key, sizeof *tracked, &error);

    report_unless(tracked != NULL, &error);
    return tracked;
}

static void add_touch(object_tracker *t, const touch *touched)
{
    object_column column = {touched->piece, touched->column};

    if (touched->kind != TOUCH_DEPENDENTS)
        BUFFER_PUSH(&t->pieces, touched->piece);
    else if (touched->column || !track(t, touched->piece)->is_new) /* a new member has only new dependents */
        BUFFER_PUSH(&t->columns, column);
}

static void describe_touched(object_tracker *t, void (*take)(void *, const found_object *))
{
    lookup_owners(t->lookup, &t->pieces, &t->keys);
    lookup_dependents(t->lookup, &t->columns, &t->keys);
    lookup_objects(t->lookup, &t->keys, take, t);
}

static void remember(void *t, const found_object *found)
{
    tracked_object *tracked = track(t, found->key);

    tracked->is_known = true;
    object_assign(&tracked->object, found->object);
    object_assign(&tracked->selected, found->selected);
}

void tracker_begin(object_tracker *t)
{
    if (t->view->txn->ntuplecids == 0)
        return;
    list_touches(t->view, &t->touches);
    for (EACH(touch, touched, &t->touches)) {
        tracked_object *tracked = track(t, touched->piece);

        tracked->is_known = tracked->is_new |= touched->kind == TOUCH_CREATES;
        if (touched->kind == TOUCH_COMPLETES)
            tracked->complete_from = touched->command + 1;
        if (touched->kind == TOUCH_REWRITES)
            tracked->rewritten_before = touched->command + 1;
    }
    for (EACH(touch, touched, &t->touches))
        if (!track(t, touched->piece)->is_new)
            add_touch(t, touched);
    describe_touched(t, remember);
}

static const touch *next_touch(const object_tracker *t)
{
    return t->touches_done < BUFFER_COUNT(&t->touches, touch) ? BUFFER_ITEMS(&t->touches, touch) + t->touches_done
                                                              : NULL;
}

bool tracker_is_due(const object_tracker *t)
{
    return next_touch(t) && next_touch(t)->command < t->view->snapshot.curcid;
}

/* `previous` may be NULL. */
static void add_new_needs(object_tracker *t, const cf_object *object, const cf_object *previous)
{
    for (const cf_need *need = object->needs; need < object->needs + object->need_count; need++) {
        object_key key = KEY_OF(need);
        bool is_new = true;

        for (int i = 0; previous && is_new && i < previous->need_count; i++)
            is_new = KEY_OF(&previous->needs[i]) != key;
        if (is_new)
            BUFFER_PUSH(&t->needed, key);
    }
}

static cf_change *add_change(object_tracker *t, tracked_object *tracked, const cf_object *object, uint32 flags)
{
    cf_change *change = buffer_extend(&t->changes, sizeof *change);

    if (!change)
        report_out_of_memory();
    *change = (cf_change){.op = CF_OBJECT,
                          .flags = flags,
                          .object = object,
                          .previous_object = flags & CF_ALTERED ? cf_object_retain(tracked->selected) : NULL};
    tracked->sent_in = t->run;
    return change;
}

/* In the middle of a command the catalogs may contradict themselves. What never can be printed must not block a slot.
 */
static bool must_wait(object_tracker *t, const tracked_object *tracked, const found_object *found)
{
    if (found->failure && t->at_commit)
        ereport(WARNING,
                errmsg("cannot describe object %u of catalog %u in transaction %u", (Oid)found->key,
                       (Oid)(found->key >> 32), t->view->txn->xid),
                errdetail("The cause: %s.", found->failure), errhint("Change it on each target by hand."));
    if (t->at_commit || !(found->failure || (tracked->is_new && tracked->complete_from > t->view->snapshot.curcid)))
        return false;
    BUFFER_PUSH(&t->postponed, found->key);
    return true;
}

static void compare(object_tracker *t, const found_object *found, bool was_touched)
{
    tracked_object *tracked = track(t, found->key);
    found_object adopted;

    tracked->described_in = t->run;
    if (must_wait(t, tracked, found))
        return;
    if (tracked->object && !found->object) {
        adopted = lookup_adopted(t->lookup, found->key);
        found = &adopted;
    }
    if (tracked->object && found->object)
        ripples_add(&t->ripples, tracked->object, found->object);

    /* Its names do not show whether an unprintable one has changed, and nothing shows a USING clause. */
    bool is_rewritten = tracked->awaits_rewrite && found->selected && object_is(found->selected, "table");

    tracked->awaits_rewrite = false;
    if (object_identical(tracked->selected, found->selected) && !(found->failure && was_touched) && !is_rewritten) {
        object_assign(&tracked->object, found->object);
        tracked->is_known = true;
        return;
    }

    uint32 flags = tracked->is_known && !tracked->object                  ? CF_CREATED
                   : tracked->selected && is_rewritten                    ? CF_ALTERED | CF_REWRITTEN
                   : tracked->selected && (was_touched || !found->object) ? CF_ALTERED
                                                                          : 0;
    if (found->selected || (!found->object && tracked->selected))
        add_change(t, tracked, found->selected, flags)->content = found->is_too_large ? found->failure : NULL;

    /* A table may have come into the selection. */
    if (found->selected && (flags || was_touched))
        add_new_needs(t, found->selected, tracked->selected);
    remember(t, found);
}

static void take_touched(void *t, const found_object *found)
{
    compare(t, found, true);
}

static void take_untouched(void *t, const found_object *found)
{
    compare(t, found, false);
}

static void describe_once(object_tracker *t, object_key key)
{
    if (track(t, key)->described_in != t->run)
        BUFFER_PUSH(&t->keys, key);
}

static void follow_ripples(object_tracker *t)
{
    ripples *r = &t->ripples;

    while (r->near.size > 0 || r->far.size > 0 || r->to_queries.size > 0) {
        lookup_dependents(t->lookup, &r->far, &t->found);
        for (EACH(object_key, key, &t->found)) {
            object_column whole = {*key, 0};

            if (track(t, *key)->rippled_in != t->run)
                BUFFER_PUSH(&r->far, whole);
            track(t, *key)->rippled_in = t->run;
        }
        lookup_dependents(t->lookup, &r->near, &t->found);
        lookup_dependents(t->lookup, &r->to_queries, &t->pieces);
        if (t->found.failed || t->pieces.failed)
            report_out_of_memory();
        for (EACH(object_key, key, &t->found))
            describe_once(t, *key);
        for (EACH(object_key, key, &t->pieces))
            if (may_hold_query(*key))
                describe_once(t, *key);
        t->found.size = t->pieces.size = 0;
        lookup_objects(t->lookup, &t->keys, take_untouched, t);
    }
}

/* A domain is of no use without its checks, which it does not need. */
static void add_needed(object_tracker *t, tracked_object *tracked)
{
    ListCell *cell;

    if (!tracked->selected)
        return;
    if (tracked->sent_in != t->run)
        add_change(t, tracked, tracked->selected, 0);
    add_new_needs(t, tracked->selected, NULL);
    foreach (cell, object_is(tracked->selected, "domain") ? checks_of_domain(tracked->selected->oid) : NIL) {
        object_key check = key_of(CATALOG_CONSTRAINT, lfirst_oid(cell));

        BUFFER_PUSH(&t->needed, check);
    }
}

static void follow_needs(object_tracker *t)
{
    while (t->needed.size > 0) {
        for (EACH(object_key, key, &t->needed)) {
            if (track(t, *key)->needed_in == t->run || (*key >> 32 == CATALOG_RELATION && is_table((Oid)*key)))
                continue;
            track(t, *key)->needed_in = t->run;
            BUFFER_PUSH(&t->found, *key);
            describe_once(t, *key);
        }
        if (t->needed.failed || t->found.failed)
            report_out_of_memory();
        t->needed.size = 0;
        lookup_objects(t->lookup, &t->keys, take_untouched, t);
        for (EACH(object_key, key, &t->found))
            add_needed(t, track(t, *key));
        t->found.size = 0;
    }
}

/* CLUSTER and VACUUM FULL keep all values, and touch columns only after they have begun. */
static void take_touch(object_tracker *t, const touch *touched)
{
    tracked_object *tracked = track(t, touched->piece);

    tracked->awaits_rewrite |= touched->kind == TOUCH_COLUMN && touched->command < tracked->rewritten_before;
    add_touch(t, touched);
}

cf_change *tracker_next_run(object_tracker *t, bool at_commit, size_t *count)
{
    *count = 0;
    if (at_commit ? t->touches.size == 0 : !tracker_is_due(t))
        return NULL;
    forget_changes(t);
    t->run++;
    t->at_commit = at_commit;
    for (; at_commit ? next_touch(t) != NULL : tracker_is_due(t); t->touches_done++)
        take_touch(t, next_touch(t));
    lookup_owners(t->lookup, &t->postponed, &t->keys);
    describe_touched(t, take_touched);
    follow_ripples(t);
    follow_needs(t);
    *count = BUFFER_COUNT(&t->changes, cf_change);
    return BUFFER_ITEMS(&t->changes, cf_change);
}

/* Sharing out a window's changes, and running and committing the parts. */
#include "apply/spread.h"

#include "apply/stored_parts.h"

enum { MOST_SETBACKS = 6, MOST_PREPARED = 16384 };

bool lanes_are_worth_trying(lanes *l)
{
    if (l->pause == 0)
        return true;
    l->pause--;
    return false;
}

void lanes_close(lanes *l)
{
    for (size_t i = 0; i < LENGTH(l->targets); i++)
        target_close(&l->targets[i]);
}

static void share_out_group(spread *s, const window *w, const group *g, buffer *shares, arena *memory)
{
    uint8_t *parts = arena_alloc(memory, g->count);
    group own[CF_MAX_JOBS] = {{0}};

    for (size_t i = 0; parts && i < g->count; i++) {
        cf_change change = entry_change(w, group_entry(w, g, i));

        parts[i] = (uint8_t)split_part_of(&s->split, &change);
        own[parts[i]].count++;
    }
    for (int part = 0; part < s->split.part_count; part++)
        own[part] = (group){g->table, 0, arena_alloc(memory, own[part].count * sizeof *g->entries)};
    for (size_t i = 0; parts && !memory->failed && i < g->count; i++)
        own[parts[i]].entries[own[parts[i]].count++] = g->entries[i];
    for (int part = 0; part < s->split.part_count; part++) {
        if (own[part].count > 0)
            BUFFER_PUSH(&shares[part], own[part]);
        memory->failed |= shares[part].failed;
    }
}

void spread_share_out(spread *s, const window *w, const buffer *groups, buffer *shares, arena *memory)
{
    for (size_t i = 0; i < BUFFER_COUNT(groups, group); i++)
        share_out_group(s, w, &BUFFER_ITEMS(groups, group)[i], shares, memory);
    memory->failed |= s->split.key.failed;
}

static int lane_count(const spread *s)
{
    return s->split.part_count - 1;
}

static void *run_part(void *argument)
{
    spread_part *part = argument;

    part->succeeded = pipeline_run(&part->plan, part->target, &part->outcome);
    return NULL;
}

/* Statements are given back only on apply's own connection, so a lane that has too many begins anew. */
bool lane_open(target *lane, const target *own, cf_error *error)
{
    if (lane->session.connection && !lane->session.lost && lane->prepared.count < MOST_PREPARED)
        return true;
    target_close(lane);
    return target_open(lane, own->options, own->source, error);
}

static void note_attempt(lanes *l, bool succeeded)
{
    l->pause = succeeded ? 0 : (1 << l->setbacks) - 1;
    l->setbacks = succeeded ? 0 : l->setbacks + (l->setbacks < MOST_SETBACKS);
}

/* A target that is short of connections gets back those that were opened. */
static bool open_lanes(spread *s, lanes *l, const target *own)
{
    const cf_observer *observer = &own->options->observer;
    cf_error error;
    bool opened = true;

    for (int i = 0; opened && i < lane_count(s); i++)
        opened = lane_open(s->parts[i].target = &l->targets[i], own, &error);
    if (!opened && !l->was_refused && !observer_stops(observer))
        observer_log(observer, "warning: going on with one connection until the target allows %d: %s",
                     s->split.part_count, error.message);
    l->was_refused = !opened;
    if (!opened) {
        lanes_close(l);
        note_attempt(l, false);
    }
    return opened;
}

bool spread_start(spread *s, lanes *l, const target *own)
{
    if (!open_lanes(s, l, own))
        return false;
    for (int i = 0; i < lane_count(s); i++)
        task_start(&s->parts[i].task, run_part, &s->parts[i]);
    return true;
}

static void roll_back(spread *s)
{
    for (int i = 0; i < lane_count(s); i++)
        target_rollback(s->parts[i].target);
}

bool spread_await(spread *s, lanes *l, bool own_succeeded)
{
    bool succeeded = own_succeeded;

    for (int i = 0; i < lane_count(s); i++) {
        session_await_task(&s->parts[i].target->session, &s->parts[i].task);
        succeeded &= s->parts[i].succeeded;
        pipeline_reset(&s->parts[i].plan);
    }
    if (!succeeded)
        roll_back(s);
    note_attempt(l, succeeded);
    return succeeded;
}

bool spread_commit(spread *s, position_store *store, cf_lsn end, cf_error *error)
{
    for (int i = 0; i < lane_count(s); i++) {
        target *lane = s->parts[i].target;

        if (!stored_parts_record(&store->state, &lane->session, store->stored.end_lsn, end, &s->split, i + 1, error) ||
            !session_run(&lane->session, SET_TARGETS_PATH "; COMMIT", error)) {
            roll_back(s);
            return with_prefix(error, "could not commit a part of the changes up to %s: ", cf_lsn_label(end).text);
        }
    }
    return true;
}

void spread_free(spread *s)
{
    for (size_t i = 0; i < LENGTH(s->parts); i++)
        pipeline_free(&s->parts[i].plan);
    split_free(&s->split);
}

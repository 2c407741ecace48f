/* The steps of a comparison: a snapshot of each side, if need be at one point, and again if DDL spoils them. */
#include "capture/snapshot.h"
#include "codec/change.h"
#include "move/compare_narrow.h"
#include "move/compare_rows.h"
#include "move/compare_schema.h"
#include "move/compare_sequences.h"
#include "move/crew.h"
#include "move/meeting.h"
#include "move/sides.h"
#include "spool/selection.h"
#include "spool/snapshot.h"

enum { MOST_ATTEMPTS = 10, ALL_ASPECTS = CF_ASPECT_SCHEMA | CF_ASPECT_ROWS | CF_ASPECT_SEQUENCES };

#define BEGIN_SQL "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

typedef struct comparer {
    const cf_compare_options *options;
    const cf_observer *observer;
    cf_compare_result *result;
    unsigned aspects;
    bool omit_owners;
    mapping maps;
    meeting meeting;
    bool meets; /* the target, at a position of the source */

    /* Of one attempt. */
    control spool;
    compare_side sides[SIDES];
    hashing hashing;
    buffer pairs;
    differences found;
    bool is_spoiled;
    bool was_passed; /* the target went past the meeting, as a stale table makes it */
} comparer;

/* The columns that a spool holds out are known by the source's numbers. */
static bool select_tables(comparer *c, int side, cf_error *error)
{
    const cf_compare_options *o = c->options;
    compare_side *s = &c->sides[side];
    option_list recorded = o->directory ? spool_wanted_options(&c->spool, &c->spool.memory) : (option_list){0};

    if (o->directory && side == SOURCE)
        recorded = options_with_holds(recorded, &c->spool.ledger, &c->spool.memory);
    return (s->recorded = selector_of_options(recorded, error)) && (s->asked = cf_selector_create(error)) &&
           (!o->tables || cf_selector_add(s->asked, CF_TABLES, o->tables, error)) &&
           (!o->exclude_tables || cf_selector_add(s->asked, CF_EXCLUDE_TABLES, o->exclude_tables, error));
}

static bool read_spool(comparer *c, cf_error *error)
{
    const char *directory = c->options->directory;

    return cf_spool_inspect(directory, &c->meeting.spool, error) && control_read(directory, &c->spool, error) &&
           (source_is_now(&c->spool.source, &c->sides[SOURCE].source.server.identity) ||
            fail(error, CF_ERROR_REFUSED, "spool \"%s\" is of another database than the source", directory));
}

static bool open_sides(comparer *c, cf_error *error)
{
    const cf_compare_options *o = c->options;
    source_server *source = &c->sides[SOURCE].source.server;
    source_server *target = &c->sides[TARGET].source.server;

    if (!side_open(source, o->source, "source", c->observer, error) ||
        !side_open(target, o->target, "target", c->observer, error) ||
        (o->directory && !sides_check_spool(o->directory, source, target, &c->omit_owners, error)) ||
        (c->meets && !meeting_open(&c->meeting, error)) || (o->directory && !read_spool(c, error)) ||
        (c->meets && !server_connect(source, error)))
        return false;

    const char *encodings[] = {source->identity.encoding, target->identity.encoding};

    /* To or from SQL_ASCII, bytes are carried as they are. */
    c->hashing.converts = strcmp(encodings[SOURCE], encodings[TARGET]) != 0 &&
                          strcmp(encodings[SOURCE], "SQL_ASCII") != 0 && strcmp(encodings[TARGET], "SQL_ASCII") != 0;
    for (int side = SOURCE; side < SIDES; side++)
        if (!select_tables(c, side, error) ||
            !side_prepare(&c->sides[side], c->hashing.converts ? "UTF8" : encodings[side], o->trust, error))
            return false;
    c->found.encoding = c->sides[SOURCE].encoding;
    return mapping_convert(&c->maps, c->sides[SOURCE].leader, error);
}

/* So that the source's snapshot is not kept, nor the follower held, for the time of a backlog. */
static bool let_target_come_near(comparer *c, cf_error *error)
{
    cf_lsn present;
    bool has_more;
    bool done = server_find_end(&c->sides[SOURCE].source.server, &present, error) &&
                meeting_hold(&c->meeting, present, error) && meeting_await_spool(&c->meeting, present, error);

    meeting_release(&c->meeting);
    return done && meeting_await_target(&c->meeting, present, &has_more, error);
}

/* No table is locked yet: the follower may have to wait for DDL, which would wait for us. */
static bool meet_target(comparer *c, cf_error *error)
{
    capture_source *source = &c->sides[SOURCE].source;
    snapshot_slot slot;

    source->type = source_type_for(c->meeting.spool.publication);
    source->observer = c->observer;
    if (!let_target_come_near(c, error) || !meeting_hold(&c->meeting, 0, error) ||
        !snapshot_open(source, NULL, &slot, error))
        return false;
    c->result->position = slot.lsn;

    bool done = snapshot_close(source, &slot, false, error) && meeting_hold(&c->meeting, slot.lsn, error) &&
                meeting_await_target(&c->meeting, slot.lsn, &c->was_passed, error);

    c->is_spoiled = c->was_passed;
    return done;
}

typedef struct side_step {
    bool (*run)(compare_side *side, cf_error *error);
    compare_side *side;
    bool done;
    cf_error error;
} side_step;

static void *run_step(void *argument)
{
    side_step *step = argument;

    step->done = step->run(step->side, &step->error);
    return NULL;
}

static bool on_both_sides(comparer *c, bool (*run)(compare_side *, cf_error *), cf_error *error)
{
    side_step step = {.run = run, .side = &c->sides[TARGET]};
    task work = {0};

    task_start(&work, run_step, &step);

    bool done = run(&c->sides[SOURCE], error);

    session_await_task(step.side->leader, &work);
    if (done && !step.done)
        *error = step.error;
    return done && step.done;
}

/* A typo must not pass for equality. */
static bool check_names_matched(comparer *c, cf_error *error)
{
    const char *table = c->options->tables ? selector_unmatched_table(c->sides[SOURCE].asked) : NULL;
    const char *rule = mapping_unused(&c->maps);

    if (table && c->sides[SOURCE].oids.size + c->sides[TARGET].oids.size == 0)
        return fail(error, CF_ERROR_USAGE, "no table matches \"%s\"", table);
    if (rule)
        return fail(error, CF_ERROR_USAGE, "mapping \"%s\" matches no table", rule);
    if ((table = cf_selector_unmatched(c->sides[SOURCE].asked)))
        observer_log(c->observer, "warning: %s", table);
    return true;
}

/* In one database, DDL that holds a table of the target's may wait for the source's locks, which the server cannot see.
 */
static bool lock_tables(comparer *c, cf_error *error)
{
    compare_side *sides = c->sides;
    bool is_one = source_same_database(&sides[SOURCE].source.server.identity, &sides[TARGET].source.server.identity);

    if (!side_lock_tables(&sides[SOURCE], &c->is_spoiled, error))
        return false;
    if ((!is_one || session_run(sides[TARGET].leader, "SET LOCAL lock_timeout = 250", error)) &&
        side_lock_tables(&sides[TARGET], &c->is_spoiled, error))
        return session_run(sides[TARGET].leader, "SET LOCAL lock_timeout = 0; SAVEPOINT ready", error);
    return c->is_spoiled = error_is(error, SQLSTATE_LOCK_NOT_AVAILABLE);
}

static bool take_snapshots(comparer *c, cf_error *error)
{
    compare_side *sides = c->sides;

    if (!(c->meets ? meet_target(c, error) : session_run(sides[SOURCE].leader, BEGIN_SQL, error)))
        return false;
    return c->is_spoiled ||
           (session_run(sides[TARGET].leader, BEGIN_SQL, error) && on_both_sides(c, side_list_tables, error) &&
            (!(c->aspects & CF_ASPECT_ROWS) || pair_tables(sides, &c->maps, c->aspects, &c->found, &c->pairs, error)) &&
            check_names_matched(c, error) && lock_tables(c, error) &&
            (c->is_spoiled || c->aspects == CF_ASPECT_ROWS || on_both_sides(c, side_describe, error)));
}

static bool compare_rows(comparer *c, cf_error *error)
{
    c->hashing.mixes_byte_order = strcmp(c->sides[SOURCE].hash_probe, c->sides[TARGET].hash_probe) != 0;
    if (!digest_pairs(c->sides, &c->pairs, c->hashing, jobs_or_cores(c->options->jobs), c->observer, error))
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&c->pairs, table_pair); i++) {
        const table_pair *pair = &BUFFER_ITEMS(&c->pairs, table_pair)[i];

        c->result->tables += MEMBER_COUNT(pair, SOURCE);
        c->result->rows += pair->rows[SOURCE];
        if ((pair->rows[SOURCE] != pair->rows[TARGET] || pair->digest[SOURCE] != pair->digest[TARGET]) &&
            !narrow_pair(c->sides, pair, c->hashing, &c->found, c->observer, error))
            return false;
    }
    return true;
}

static bool attempt(comparer *c, cf_error *error)
{
    bool done = open_sides(c, error) && take_snapshots(c, error);

    meeting_release(&c->meeting);
    if (!done || c->is_spoiled)
        return done;
    sort_objects(&c->sides[SOURCE]);
    sort_objects(&c->sides[TARGET]);
    if (c->aspects & CF_ASPECT_SCHEMA)
        c->result->objects = compare_schema(c->sides, c->omit_owners, &c->found);
    return compare_rows(c, error) &&
           (!(c->aspects & CF_ASPECT_SEQUENCES) ||
            compare_sequences(c->sides, c->aspects, c->meets, &c->found, &c->result->sequences, error)) &&
           (c->found.count == 0 || (side_find_spoiled(&c->sides[SOURCE], &c->is_spoiled, error) &&
                                    side_find_spoiled(&c->sides[TARGET], &c->is_spoiled, error)));
}

static void end_attempt(comparer *c)
{
    pairs_free(&c->pairs);
    differences_free(&c->found);
    side_free(&c->sides[SOURCE]);
    side_free(&c->sides[TARGET]);
    control_free(&c->spool);
    c->spool = (control){0};
    c->pairs = (buffer){0};
    c->is_spoiled = c->was_passed = false;
}

static bool fail_spoiled(const comparer *c, cf_error *error)
{
    fail(error, CF_ERROR_TEMPORARY, "could not compare in %d attempts: %s", MOST_ATTEMPTS,
         c->was_passed ? "the target cannot stop while a table is stale" : "the schema keeps changing");
    if (c->was_passed && *c->meeting.spool.publication)
        return with_hint(error,
                         "Try again when no DDL runs, and no table is written that is copied after each change.");
    return with_hint(error, c->was_passed ? "Give a replica identity to the tables that are copied again and again."
                                          : "Try again when the migration is over.");
}

static bool run(comparer *c, cf_error *error)
{
    for (int attempts = 1;; attempts++, end_attempt(c)) {
        *c->result = (cf_compare_result){.has_no_follower = c->result->has_no_follower};

        bool done = attempt(c, error);

        if (done && !c->is_spoiled) {
            c->result->differences = c->found.count;
            return differences_report(&c->found, c->options, error);
        }
        if (!done && c->meets && error->reason == CF_REASON_NO_FOLLOWER) {
            c->meets = false;
            c->result->has_no_follower = true;
        } else if (!done && (!snapshot_met_ddl(error) || attempts >= MOST_ATTEMPTS)) {
            return false;
        } else if (attempts >= MOST_ATTEMPTS) {
            return fail_spoiled(c, error);
        } else {
            observer_log(c->observer, "%s meanwhile, so the comparison starts again",
                         c->was_passed ? "a table was copied again" : "the schema has changed");
        }
    }
}

bool cf_compare(const cf_compare_options *options, cf_compare_result *result, cf_error *error)
{
    const cf_compare_options *o = options;
    comparer c = {
        .options = o,
        .observer = &o->observer,
        .result = result,
        .omit_owners = o->omit_owners,
        .aspects = o->aspects     ? o->aspects
                   : o->map_count ? CF_ASPECT_ROWS
                                  : ALL_ASPECTS,
        .meeting = {.directory = o->directory, .target = o->target, .name = o->name, .observer = &o->observer},
        .meets = o->directory && !o->is_at_rest};

    *result = (cf_compare_result){0};

    bool done = task_check_jobs(o->jobs, error) &&
                (!o->map_count || c.aspects == CF_ASPECT_ROWS ||
                 fail(error, CF_ERROR_USAGE, "with a mapping, only rows can be compared")) &&
                mapping_parse(&c.maps, o->maps, o->map_count, error) && run(&c, error);

    end_attempt(&c);
    mapping_free(&c.maps);
    return done;
}

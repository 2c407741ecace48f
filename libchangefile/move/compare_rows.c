/* Tables are cut into pieces, and each connection is sent a batch of those at a time. One thread serves them all. */
#include "move/compare_rows.h"

#include <poll.h>
#include <stdlib.h>

enum { BLOCKS_IN_A_BATCH = 2048, PIECES_IN_A_BATCH = 64, LOOK_MILLISECONDS = 50 };

typedef struct piece {
    table_pair *pair;
    side_table *member;
    uint64_t first_block;
    uint64_t blocks; /* the table's last piece also takes any that follow */
    bool is_done;
} piece;

typedef struct lane {
    int side;
    session *session; /* the leader, or `helper` */
    session helper;
    bool is_busy;
    bool is_retired; /* a helper that has met a lock, whose pieces are left to the leader */
    size_t next;     /* the piece whose result comes next */
    size_t end;
} lane;

typedef struct digesting {
    compare_side *sides;
    hashing hashing;
    buffer pieces[SIDES];
    size_t unsent[SIDES];
    lane lanes[SIDES * CF_MAX_JOBS];
    int lane_count;
    cf_progress progress;
} digesting;

#define PIECES_OF(d, side) BUFFER_ITEMS(&(d)->pieces[side], piece)
#define PIECE_COUNT(d, side) BUFFER_COUNT(&(d)->pieces[side], piece)

static void cut(digesting *d, table_pair *pair, int side, side_table *member)
{
    for (uint64_t first = 0; first == 0 || first < member->blocks; first += BLOCKS_IN_A_BATCH) {
        uint64_t rest = member->blocks - first;
        piece p = {pair, member, first, rest < BLOCKS_IN_A_BATCH ? rest : BLOCKS_IN_A_BATCH, false};

        BUFFER_PUSH(&d->pieces[side], p);
        d->progress.total += p.blocks + 1;
    }
}

static void append_piece(buffer *sql, hashing h, const piece *p)
{
    buffer_string(sql, "SELECT count(*), (coalesce(sum(");
    append_row_hash(sql, h, p->pair, false);
    buffer_string(sql, "), 0) + count(*) * 18446744073709551616) % 18446744073709551616");
    append_member(sql, p->member);
    if (p->member->blocks > BLOCKS_IN_A_BATCH)
        buffer_printf(sql, " WHERE t.ctid >= '(%s,0)'", number_label(p->first_block).text);
    if (p->first_block + p->blocks < p->member->blocks)
        buffer_printf(sql, " AND t.ctid < '(%s,0)'", number_label(p->first_block + p->blocks).text);
    buffer_char(sql, ';');
}

/* Of the pieces from `*from` on that are not done. */
static bool send_batch(digesting *d, lane *l, size_t *from, cf_error *error)
{
    compare_side *side = &d->sides[l->side];
    const piece *pieces = PIECES_OF(d, l->side);
    side_table *tables[PIECES_IN_A_BATCH];
    size_t count = 0;

    while (*from < PIECE_COUNT(d, l->side) && pieces[*from].is_done)
        ++*from;
    if (*from == PIECE_COUNT(d, l->side))
        return true;
    if (l->session == &l->helper && !l->helper.connection && !side_open_helper(side, &l->helper, error))
        return false;

    buffer *sql = &l->session->sql;

    l->next = *from;
    for (uint64_t blocks = 0; *from < PIECE_COUNT(d, l->side) && !pieces[*from].is_done && count < LENGTH(tables) &&
                              (blocks += pieces[*from].blocks) <= BLOCKS_IN_A_BATCH;
         ++*from) {
        append_piece(sql, d->hashing, &pieces[*from]);
        tables[count++] = pieces[*from].member;
    }
    l->end = *from;
    buffer_string(sql, BACK_TO_READY);
    l->is_busy = side_check_trust(side, tables, count, error) && buffer_check(sql, error) &&
                 (PQsendQuery(l->session->connection, buffer_text(sql)) || session_fail(l->session, NULL, error));
    buffer_reset(sql);
    return l->is_busy;
}

static bool take_result(digesting *d, lane *l, const PGresult *result, cf_error *error)
{
    if (PQresultStatus(result) == PGRES_TUPLES_OK) {
        piece *p = &PIECES_OF(d, l->side)[l->next++];

        p->pair->rows[l->side] += field_number(result, 0, 0);
        p->pair->digest[l->side] += field_number(result, 0, 1);
        p->is_done = true;
        d->progress.changes += l->side == SOURCE ? field_number(result, 0, 0) : 0;
        d->progress.done += p->blocks + 1;
    } else if (PQresultStatus(result) != PGRES_COMMAND_OK) {
        session_fail(l->session, result, error);
        l->is_retired = l->session == &l->helper && error_is(error, SQLSTATE_LOCK_NOT_AVAILABLE);
        return l->is_retired || side_fail_reading(&d->sides[l->side], error);
    }
    return true;
}

static bool take_results(digesting *d, lane *l, cf_error *error)
{
    bool done = !l->is_busy || session_await(l->session, 0, error) || side_fail_reading(&d->sides[l->side], error);

    while (done && l->is_busy && !PQisBusy(l->session->connection)) {
        PGresult *result = PQgetResult(l->session->connection);

        l->is_busy = result != NULL;
        done = !result || take_result(d, l, result, error);
        PQclear(result);
    }
    return done;
}

static bool run_lanes(digesting *d, const cf_observer *observer, cf_error *error)
{
    for (;;) {
        struct pollfd sockets[LENGTH(d->lanes)];
        nfds_t busy = 0;

        for (lane *l = d->lanes; l < d->lanes + d->lane_count; l++) {
            if (!take_results(d, l, error) ||
                (!l->is_busy && !l->is_retired && !send_batch(d, l, &d->unsent[l->side], error)))
                return false;
            if (l->is_busy)
                sockets[busy++] = (struct pollfd){PQsocket(l->session->connection), POLLIN, 0};
        }
        if (busy == 0)
            return true;
        if (observer->progress)
            observer->progress(observer->context, &d->progress);
        if (observer_stops(observer))
            return fail(error, CF_ERROR_TEMPORARY, "the comparison was stopped");
        poll(sockets, busy, LOOK_MILLISECONDS);
    }
}

static bool run_leftovers(digesting *d, const cf_observer *observer, cf_error *error)
{
    for (lane *l = d->lanes + SIDES; l < d->lanes + d->lane_count; l++)
        l->is_retired = true;
    d->unsent[SOURCE] = d->unsent[TARGET] = 0;
    return run_lanes(d, observer, error);
}

bool digest_pairs(compare_side *sides, buffer *pairs, hashing h, int jobs, const cf_observer *observer, cf_error *error)
{
    digesting *d = allocate(sizeof *d, error);

    if (!d)
        return false;
    d->sides = sides;
    d->hashing = h;
    d->lane_count = SIDES * jobs;
    for (int i = 0; i < d->lane_count; i++) {
        d->lanes[i].side = i % SIDES;
        d->lanes[i].session = i < SIDES ? sides[i].leader : &d->lanes[i].helper;
    }
    for (size_t i = 0; i < BUFFER_COUNT(pairs, table_pair); i++) {
        table_pair *pair = &BUFFER_ITEMS(pairs, table_pair)[i];

        for (int side = SOURCE; side < SIDES; side++)
            for (size_t m = 0; m < MEMBER_COUNT(pair, side); m++)
                cut(d, pair, side, MEMBERS_OF(pair, side)[m]);
    }

    bool done = buffer_check(&d->pieces[SOURCE], error) && buffer_check(&d->pieces[TARGET], error) &&
                run_lanes(d, observer, error) && run_leftovers(d, observer, error);

    for (int i = 0; i < d->lane_count; i++)
        session_close(&d->lanes[i].helper);
    buffer_free(&d->pieces[SOURCE]);
    buffer_free(&d->pieces[TARGET]);
    free(d);
    return done;
}

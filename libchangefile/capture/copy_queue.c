/* A helper takes its pieces in order, so what it holds is drained before the leader needs more of it. */
#include "capture/copy_queue.h"

#include "base/clock.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    LOOK_MILLISECONDS = 50,
    CONNECT_MILLISECONDS = 2000,
    SILENT_LEADER_MILLISECONDS = 10000,
};

typedef struct held_parcel {
    parcel contents;
    struct held_parcel *next;
    char bytes[];
} held_parcel;

typedef enum piece_state { PIECE_OPEN, PIECE_WHOLE, PIECE_FAILED } piece_state;

typedef struct piece_output {
    piece_state state;
    int helper;
    held_parcel *first;
    held_parcel *last;
} piece_output;

typedef struct helper_state {
    bool has_connected;
    size_t piece;
    size_t held_bytes;
} helper_state;

struct copy_queue {
    const copy_piece *pieces;
    size_t count;
    copy_budget budget;
    int64_t created_at;
    atomic_bool is_stopped;
    _Atomic int64_t leader_heard_at;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t has_news;
    pthread_cond_t has_room;
    size_t head;    /* the piece whose turn it is */
    size_t untaken; /* the first that no helper has */
    int connecting;
    int working;
    int failures;
    cf_error last_cause;
    helper_state helpers[CF_MAX_JOBS];
    piece_output outputs[];
};

copy_queue *queue_create(const buffer *pieces, int helpers, copy_budget budget, cf_error *error)
{
    size_t count = BUFFER_COUNT(pieces, copy_piece);
    copy_queue *q = allocate(sizeof *q + count * sizeof(piece_output), error);

    if (!q)
        return NULL;
    q->pieces = BUFFER_ITEMS(pieces, const copy_piece);
    q->count = count;
    q->budget = budget;
    q->leader_heard_at = q->created_at = clock_milliseconds();
    q->connecting = helpers;
    q->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    q->has_news = q->has_room = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    return q;
}

static parcel *pop(copy_queue *q, piece_output *output)
{
    held_parcel *held = output->first;
    size_t *held_bytes = &q->helpers[output->helper].held_bytes;

    if (*held_bytes > q->budget.far_ahead_bytes)
        pthread_cond_broadcast(&q->has_room);
    *held_bytes -= sizeof *held + held->contents.bytes.size;
    output->first = held->next;
    return &held->contents;
}

static void pass_piece(copy_queue *q)
{
    for (piece_output *output = &q->outputs[q->head++]; output->first;)
        free(pop(q, output));
    q->untaken = q->untaken > q->head ? q->untaken : q->head;
}

void queue_free(copy_queue *q)
{
    if (!q)
        return;
    while (q->head < q->count)
        pass_piece(q);
    pthread_cond_destroy(&q->has_news);
    pthread_cond_destroy(&q->has_room);
    pthread_mutex_destroy(&q->lock);
    free(q);
}

void queue_stop(copy_queue *q)
{
    pthread_mutex_lock(&q->lock);
    q->is_stopped = true;
    pthread_cond_broadcast(&q->has_room);
    pthread_mutex_unlock(&q->lock);
}

bool queue_is_stopped(const copy_queue *q)
{
    return q->is_stopped;
}

static void tell_leader_and_unlock(copy_queue *q, bool concerns_it)
{
    pthread_mutex_unlock(&q->lock);
    if (concerns_it)
        pthread_cond_signal(&q->has_news);
}

bool queue_is_far_ahead(copy_queue *q, int helper)
{
    pthread_mutex_lock(&q->lock);

    bool is_far = q->helpers[helper].held_bytes > q->budget.far_ahead_bytes;

    pthread_mutex_unlock(&q->lock);
    return is_far;
}

const copy_piece *queue_take_piece(copy_queue *q, int helper)
{
    helper_state *h = &q->helpers[helper];
    const copy_piece *piece = NULL;

    pthread_mutex_lock(&q->lock);
    q->connecting -= !h->has_connected;
    q->working += !h->has_connected;
    h->has_connected = true;
    while (h->held_bytes > q->budget.far_ahead_bytes && q->untaken < q->count && !q->is_stopped)
        pthread_cond_wait(&q->has_room, &q->lock);
    if (q->untaken < q->count && !q->is_stopped) {
        h->piece = q->untaken++;
        q->outputs[h->piece].helper = helper;
        piece = &q->pieces[h->piece];
    }
    pthread_mutex_unlock(&q->lock);
    return piece;
}

/* The helper holds locks meanwhile, and the leader may be waiting for a transaction that waits for those. */
static bool await_room(copy_queue *q, const helper_state *h)
{
    while (h->held_bytes > q->budget.most_held_bytes && !q->is_stopped) {
        if (clock_milliseconds() - q->leader_heard_at > SILENT_LEADER_MILLISECONDS)
            return false;
        task_wait(&q->has_room, &q->lock, LOOK_MILLISECONDS);
    }
    return true;
}

bool queue_put(copy_queue *q, int helper, const parcel *contents, cf_error *error)
{
    helper_state *h = &q->helpers[helper];
    size_t size = contents->bytes.size;
    held_parcel *held = malloc(sizeof *held + size);

    if (!held)
        return fail_memory(error);
    *held = (held_parcel){.contents = *contents};
    held->contents.bytes.data = size ? memcpy(held->bytes, contents->bytes.data, size) : "";
    pthread_mutex_lock(&q->lock);

    bool has_room = contents->kind == PARCEL_TALLY || await_room(q, h);
    piece_output *output = &q->outputs[h->piece];

    if (h->piece < q->head || q->is_stopped || !has_room) {
        free(held);
    } else {
        *(output->first ? &output->last->next : &output->first) = held;
        output->last = held;
        h->held_bytes += sizeof *held + size;
    }
    tell_leader_and_unlock(q, h->piece == q->head);
    return has_room ||
           fail(error, CF_ERROR_TEMPORARY, "a job gave up its locks, since the first connection is held up");
}

/* The leader will copy their rows. */
static void drop_untallied(copy_queue *q, piece_output *output)
{
    held_parcel **rest = &output->first;

    for (held_parcel *held = output->first; held; held = held->next)
        rest = held->contents.kind == PARCEL_FRAME ? rest : &held->next;
    for (held_parcel *held; (held = *rest); free(held)) {
        q->helpers[output->helper].held_bytes -= sizeof *held + held->contents.bytes.size;
        *rest = held->next;
    }
}

void queue_end_piece(copy_queue *q, int helper, bool is_whole)
{
    size_t piece = q->helpers[helper].piece;

    pthread_mutex_lock(&q->lock);
    if (!is_whole)
        drop_untallied(q, &q->outputs[piece]);
    q->outputs[piece].state = is_whole ? PIECE_WHOLE : PIECE_FAILED;
    tell_leader_and_unlock(q, piece == q->head);
}

void queue_leave(copy_queue *q, int helper, const cf_error *cause)
{
    pthread_mutex_lock(&q->lock);
    --*(q->helpers[helper].has_connected ? &q->working : &q->connecting);
    if (cause) {
        q->failures++;
        q->last_cause = *cause;
    }
    tell_leader_and_unlock(q, true);
}

static bool has_turn(const copy_queue *q, const cf_table *table)
{
    return q->head < q->count && q->pieces[q->head].table == table;
}

/* A pooler may keep a connection waiting for long. */
static bool expects_help(const copy_queue *q)
{
    return q->working > 0 || (q->connecting > 0 && clock_milliseconds() - q->created_at < CONNECT_MILLISECONDS);
}

static queue_answer look(copy_queue *q, const cf_table *table, uint32_t version, parcel **next)
{
    while (has_turn(q, table) && q->pieces[q->head].version == version) {
        piece_output *output = &q->outputs[q->head];

        if (q->head == q->untaken)
            return expects_help(q) ? QUEUE_WAIT : QUEUE_YOURS;
        if (output->first) {
            *next = pop(q, output);
            return QUEUE_PARCEL;
        }
        if (output->state != PIECE_WHOLE)
            return output->state == PIECE_OPEN ? QUEUE_WAIT : QUEUE_YOURS;
        pass_piece(q);
        if (!has_turn(q, table))
            return QUEUE_DONE;
    }
    return QUEUE_YOURS;
}

void queue_note_progress(copy_queue *q)
{
    q->leader_heard_at = clock_milliseconds();
}

queue_answer queue_next(copy_queue *q, const cf_table *table, uint32_t version, parcel **next)
{
    queue_note_progress(q);
    pthread_mutex_lock(&q->lock);

    queue_answer answer = look(q, table, version, next);

    if (answer == QUEUE_WAIT)
        task_wait(&q->has_news, &q->lock, LOOK_MILLISECONDS);
    pthread_mutex_unlock(&q->lock);
    return answer;
}

void queue_pass(copy_queue *q, const cf_table *table)
{
    pthread_mutex_lock(&q->lock);
    while (has_turn(q, table))
        pass_piece(q);
    pthread_mutex_unlock(&q->lock);
}

int queue_failures(copy_queue *q, int known, cf_error *cause)
{
    pthread_mutex_lock(&q->lock);

    int failures = q->failures;

    if (failures > known)
        *cause = q->last_cause;
    pthread_mutex_unlock(&q->lock);
    return failures;
}

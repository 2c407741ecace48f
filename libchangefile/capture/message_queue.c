/* Each message follows its size, and so does each stretch of them in the file. */
#include "capture/message_queue.h"

#include "base/bytes.h"
#include "base/file.h"

#include <unistd.h>

enum { STRETCH_BYTES = 4 * 1024 * 1024 };

static bool spill(message_queue *q, cf_error *error)
{
    uint64_t size = q->tail.size;

    if (!q->has_file && !(q->has_file = (q->fd = file_temporary(error)) >= 0))
        return false;
    if (!file_write_at(q->fd, &size, sizeof size, q->write_at, TEMPORARY_FILE_NAME, error) ||
        !file_write_at(q->fd, q->tail.data, size, q->write_at + sizeof size, TEMPORARY_FILE_NAME, error))
        return false;
    q->write_at += sizeof size + size;
    buffer_reset(&q->tail);
    return true;
}

bool message_queue_push(message_queue *q, span message, cf_error *error)
{
    if (q->tail.size >= STRETCH_BYTES && !spill(q, error))
        return false;
    buffer_le32(&q->tail, (uint32_t)message.size);
    buffer_append(&q->tail, message.data, message.size);
    return buffer_check(&q->tail, error);
}

bool message_queue_rest(message_queue *q, cf_error *error)
{
    bool done = q->tail.size == 0 || spill(q, error);

    buffer_free(&q->tail);
    return done;
}

static bool read_on(message_queue *q, void *bytes, size_t size, cf_error *error)
{
    ssize_t got = file_read_at(q->fd, bytes, size, q->read_at, TEMPORARY_FILE_NAME, error);

    q->read_at += size;
    return got >= 0 && ((size_t)got == size || fail(error, CF_ERROR_TEMPORARY, TEMPORARY_FILE_NAME " is cut short"));
}

static bool refill(message_queue *q, cf_error *error)
{
    uint64_t size;

    buffer_reset(&q->head);
    q->head_at = 0;
    if (!q->has_file) {
        buffer spare = q->head;

        q->head = q->tail;
        q->tail = spare;
        return true;
    }
    if (!read_on(q, &size, sizeof size, error) || !(buffer_extend(&q->head, size) || fail_memory(error)) ||
        !read_on(q, q->head.data, size, error))
        return false;
    if (q->read_at == q->write_at) {
        close(q->fd);
        q->has_file = false;
        q->read_at = q->write_at = 0;
    }
    return true;
}

bool message_queue_pop(message_queue *q, span *message, cf_error *error)
{
    if (q->head_at == q->head.size && !refill(q, error))
        return false;
    *message = (span){q->head.data + q->head_at + sizeof(uint32_t), load_le32(q->head.data + q->head_at)};
    q->head_at += sizeof(uint32_t) + message->size;
    return true;
}

void message_queue_free(message_queue *q)
{
    if (q->has_file)
        close(q->fd);
    buffer_free(&q->head);
    buffer_free(&q->tail);
}

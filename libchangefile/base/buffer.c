/* A buffer's slow paths: growing, draining and formatting. */
#include "base/buffer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 128, DRAINED_CAPACITY = 128 * 1024, KEPT_CAPACITY = 32 * 1024 * 1024 };

static void drain(buffer *b, const void *bytes, size_t size)
{
    if (size > 0 && !b->failed && !b->drain(b->drain_context, bytes, size)) {
        b->failed = true;
        b->drain_errno = errno;
    }
}

bool buffer_flush(buffer *b)
{
    drain(b, b->data, b->size);
    b->size = 0;
    return !b->failed;
}

bool buffer_make_room(buffer *b, size_t more)
{
    if (b->drain && buffer_flush(b) && b->capacity > more)
        return true;
    if (b->failed || more > SIZE_MAX / 4) {
        b->failed = true;
        return false;
    }

    size_t least = b->size + more + 1;
    size_t capacity = b->capacity ? b->capacity * 2 : b->drain ? DRAINED_CAPACITY : FIRST_CAPACITY;
    if (capacity < least)
        capacity = least + FIRST_CAPACITY;

    char *data = realloc(b->data, capacity);
    if (!data) {
        b->failed = true;
        return false;
    }
    b->data = data;
    b->capacity = capacity;
    return true;
}

void buffer_append_slowly(buffer *b, const void *bytes, size_t size)
{
    if (b->drain && size >= DRAINED_CAPACITY) {
        buffer_flush(b);
        drain(b, bytes, size);
    } else if (buffer_make_room(b, size) && size > 0) {
        memcpy(b->data + b->size, bytes, size);
        b->size += size;
    }
}

void buffer_printf(buffer *b, const char *format, ...)
{
    for (size_t room = 64; buffer_reserve(b, room);) {
        va_list arguments;

        va_start(arguments, format);
        int length = vsnprintf(b->data + b->size, b->capacity - b->size, format, arguments);
        va_end(arguments);
        if (length < 0) {
            b->failed = true;
            return;
        }
        if ((size_t)length < b->capacity - b->size) {
            b->size += (size_t)length;
            return;
        }
        room = (size_t)length;
    }
}

const char *buffer_text(buffer *b)
{
    char *end = buffer_reserve(b, 0);

    if (!end || b->failed)
        return "";
    *end = '\0';
    return b->data;
}

bool buffer_check(const buffer *b, cf_error *error)
{
    if (!b->failed)
        return true;
    errno = b->drain_errno;
    return b->drain_errno ? fail_errno(error, "could not write the output") : fail_memory(error);
}

void buffer_reset(buffer *b)
{
    if (b->capacity > KEPT_CAPACITY)
        buffer_free(b);
    b->size = 0;
    b->failed = false;
}

void buffer_free(buffer *b)
{
    free(b->data);
    b->data = NULL;
    b->size = b->capacity = 0;
    b->failed = false;
}

void buffer_release(void *b)
{
    buffer_free(b);
    free(b);
}

/* Appends frames to a transaction's file, and reads them back. */
#include "stage_file.h"

#include "report.h"

#include "base/file.h"

#include "storage/fd.h"

#include <fcntl.h>

enum {
    PIECE_SIZE = 128 * 1024,
    FRAME_ROOM = PIECE_SIZE + 1024, /* with its header, mask and trailer */
    QUICK_LEVEL = -7,
};

typedef struct stage_path {
    char text[MAXPGPATH];
} stage_path;

/* After an error or a crash, the server itself removes what begins with "xid" there. */
static stage_path path_of(const stage_file *file)
{
    stage_path path;

    snprintf(path.text, sizeof path.text, "pg_replslot/%s/xid-%u.staged", NameStr(MyReplicationSlot->data.name),
             file->xid);
    return path;
}

static int open_file(const char *path, int flags)
{
    int fd = OpenTransientFile(path, flags);

    if (fd < 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path));
    return fd;
}

static bool append_frame(void *context, span bytes, bool closing, cf_error *error)
{
    stage_file *file = ((stage_channel *)context)->file;
    stage_path path = path_of(file);
    int fd = open_file(path.text, O_WRONLY | (file->size == 0 ? O_CREAT | O_TRUNC : 0));
    bool done = file_write_at(fd, bytes.data, bytes.size, file->size, path.text, error);

    (void)closing;
    CloseTransientFile(fd);
    file->size += bytes.size;
    file->frames++;
    return done;
}

static void release(void *argument)
{
    stage_channel *c = argument;

    buffer_free(&c->unwritten);
    buffer_free(&c->stored);
    frame_writer_free(&c->writer);
    frame_opener_free(&c->opener);
}

stage_channel *stage_channel_create(void)
{
    stage_channel *c = palloc0(sizeof *c);

    c->writer = (frame_writer){.sink = append_frame, .context = c, .level = QUICK_LEVEL};
    release_with_context(CurrentMemoryContext, release, c);
    return c;
}

void stage_select(stage_channel *c, stage_file *file)
{
    c->file = file;
    c->writer.sequence = file->frames;
    c->read_offset = c->read_frames = 0;
    c->unread = (span){0};
    if (!buffer_reserve(&c->unwritten, PIECE_SIZE) || !buffer_reserve(&c->stored, FRAME_ROOM))
        report_out_of_memory();
}

void stage_flush(stage_channel *c)
{
    frame_draft draft = {.kind = FRAME_VALUE, .flags = FRAME_ZSTD, .payload = buffer_span(&c->unwritten)};
    cf_error error;

    report_unless(c->unwritten.size == 0 || frame_write(&c->writer, &draft, &error), &error);
    c->unwritten.size = 0;
}

void stage_write(stage_channel *c, const void *bytes, size_t size)
{
    for (size_t room; size > (room = PIECE_SIZE - c->unwritten.size); size -= room) {
        buffer_append(&c->unwritten, bytes, room);
        stage_flush(c);
        bytes = (const char *)bytes + room;
    }
    buffer_append(&c->unwritten, bytes, size);
}

bool stage_has_more(const stage_channel *c)
{
    return c->unread.size > 0 || c->read_offset < c->file->size;
}

static void read_frame(stage_channel *c)
{
    stage_path path = path_of(c->file);
    cf_error error;
    frame f;
    int fd = open_file(path.text, O_RDONLY);
    ssize_t size = file_read_at(fd, c->stored.data, FRAME_ROOM, c->read_offset, path.text, &error);

    CloseTransientFile(fd);
    report_unless(size >= 0, &error);
    if (frame_parse((span){c->stored.data, (size_t)size}, &f) != FRAME_WHOLE || f.sequence != c->read_frames++ ||
        !frame_open(&c->opener, &f, &c->unread, &error))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("file \"%s\" is damaged at offset " UINT64_FORMAT, path.text, c->read_offset),
                errhint("Read the slot again, which writes the file anew from the WAL."));
    c->read_offset += f.size;
}

void stage_read(stage_channel *c, void *into, size_t size)
{
    while (size > 0) {
        if (c->unread.size == 0)
            read_frame(c);

        size_t taken = Min(size, c->unread.size);

        memcpy(into, c->unread.data, taken);
        c->unread = (span){c->unread.data + taken, c->unread.size - taken};
        into = (char *)into + taken;
        size -= taken;
    }
}

void stage_remove(const stage_file *file)
{
    cf_error error;

    report_unless(file->size == 0 || file_remove(path_of(file).text, &error), &error);
}

/*
 * A consumer's bytes, which are overwritten in place. They fit in one sector, which a disk writes whole. A write that
 * fails may still be partial, so the file has the record twice.
 */
#include "spool/consumer_file.h"

#include "base/clock.h"
#include "spool/directory.h"

#include <fcntl.h>
#include <xxhash.h>

enum { CONSUMER_VERSION = 1, COPIES = 2, READ_ATTEMPTS = 3, READ_PAUSE_MILLISECONDS = 5 };
enum {
    MAGIC,
    SPOOL_ID,
    EPOCH,
    LSN,
    XID,
    TIME,
    TIMELINE,
    BATCH,
    SAMPLES,
    START_KIND,
    START_EPOCH,
    START,
    CHECKSUM,
    FIELD_COUNT
};
enum { NO_START, START_LSN, START_TIME };

static const char magic[8] = {'C', 'H', 'G', 'C', 'O', 'N', 'S', CONSUMER_VERSION};

typedef struct packed_record {
    char fields[FIELD_COUNT][8];
} packed_record;

static uint64_t checksum_of(const packed_record *bytes)
{
    return XXH3_64bits(bytes, sizeof *bytes - sizeof bytes->fields[CHECKSUM]);
}

static packed_record pack(const consumer_record *record)
{
    const cf_position *at = &record->position;
    const bound *start = &record->start;
    uint64_t values[FIELD_COUNT] = {
        [MAGIC] = load_le64(magic),
        [SPOOL_ID] = record->spool_id,
        [EPOCH] = at->epoch,
        [LSN] = at->lsn,
        [XID] = at->xid,
        [TIME] = (uint64_t)at->time,
        [TIMELINE] = at->timeline,
        [BATCH] = at->batch,
        [SAMPLES] = at->samples,
    };
    packed_record bytes;

    if (start->given) {
        values[START_KIND] = start->is_time ? START_TIME : START_LSN;
        values[START_EPOCH] = start->epoch;
        values[START] = start->is_time ? (uint64_t)start->time : start->lsn;
    }
    for (int i = 0; i < FIELD_COUNT; i++)
        store_le64(bytes.fields[i], values[i]);
    store_le64(bytes.fields[CHECKSUM], checksum_of(&bytes));
    return bytes;
}

static consumer_record unpack(const packed_record *bytes)
{
    uint64_t values[FIELD_COUNT];

    for (int i = 0; i < FIELD_COUNT; i++)
        values[i] = load_le64(bytes->fields[i]);

    bool by_time = values[START_KIND] == START_TIME;
    return (consumer_record){
        .spool_id = values[SPOOL_ID],
        .position = {.epoch = (uint32_t)values[EPOCH],
                     .lsn = values[LSN],
                     .xid = (uint32_t)values[XID],
                     .time = (cf_time)values[TIME],
                     .timeline = (uint32_t)values[TIMELINE],
                     .batch = values[BATCH],
                     .samples = values[SAMPLES],
                     .is_before_start = values[START_KIND] != NO_START},
        .start = {.given = values[START_KIND] != NO_START,
                  .is_time = by_time,
                  .lsn = by_time ? 0 : values[START],
                  .time = by_time ? (cf_time)values[START] : 0,
                  .has_epoch = !by_time,
                  .epoch = (uint32_t)values[START_EPOCH]},
    };
}

bool consumer_records_equal(const consumer_record *a, const consumer_record *b)
{
    packed_record bytes[] = {pack(a), pack(b)};

    return memcmp(&bytes[0], &bytes[1], sizeof bytes[0]) == 0;
}

static bool is_sound(const packed_record *bytes)
{
    return memcmp(bytes, magic, sizeof magic) == 0 && load_le64(bytes->fields[CHECKSUM]) == checksum_of(bytes);
}

/* `*sound` is the index of the first copy that is, or COPIES. */
static bool read_copies(int fd, const char *path, packed_record *copies, int *sound, cf_error *error)
{
    memset(copies, 0, COPIES * sizeof *copies);
    if (file_read_at(fd, copies, COPIES * sizeof *copies, 0, path, error) < 0)
        return false;
    for (*sound = 0; *sound < COPIES && !is_sound(&copies[*sound]);)
        ++*sound;
    return true;
}

/* A read beside a write may see only parts. */
static bool read_record(int fd, const char *path, consumer_record *record, cf_error *error)
{
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        packed_record copies[COPIES];
        int sound;

        if (!read_copies(fd, path, copies, &sound, error))
            return false;
        if (sound < COPIES) {
            *record = unpack(&copies[sound]);
            return true;
        }
        clock_sleep(READ_PAUSE_MILLISECONDS);
    }
    return fail_damaged(error, "consumer file \"%s\" is damaged", path);
}

bool consumer_file_read(const char *directory, const char *name, consumer_record *record, bool *missing,
                        cf_error *error)
{
    spool_path path = consumer_file(directory, name);
    int fd = file_open_regular(path.text, O_RDONLY, missing, error);

    *record = (consumer_record){0};

    bool done = fd >= 0 ? read_record(fd, path.text, record, error) : *missing;
    file_close(&fd);
    return done || (error->code == CF_ERROR_DAMAGED && with_facts(error, CF_REASON_POSITION_LOST, name, directory));
}

static bool write_anew(const char *path, const packed_record *bytes, const file_access *access, cf_error *error)
{
    const packed_record copies[COPIES] = {*bytes, *bytes};
    file_draft draft;
    bool taken;
    bool done = draft_open(&draft, path, access, error) && file_write(draft.fd, copies, sizeof copies, path, error) &&
                file_sync(draft.fd, path, error) && draft_link(&draft, path, &taken, error) &&
                (taken ? draft_replace(&draft, path, error) : file_sync_parent(path, error));

    draft_close(&draft);
    return done;
}

/* The copy that readers take is the last to change. */
static bool overwrite(int fd, const char *path, const packed_record *bytes, cf_error *error)
{
    packed_record copies[COPIES];
    int sound;

    if (!read_copies(fd, path, copies, &sound, error))
        return false;
    for (int i = 1; i <= COPIES; i++)
        if (!file_write_at(fd, bytes, sizeof *bytes, (size_t)((sound + i) % COPIES) * sizeof *bytes, path, error))
            return false;
    return file_sync(fd, path, error);
}

bool consumer_file_write(const char *directory, const char *name, const consumer_record *record,
                         const file_access *access, cf_error *error)
{
    spool_path path = consumer_file(directory, name);
    packed_record bytes = pack(record);
    struct stat status;
    bool missing;
    int fd = file_open_regular(path.text, O_RDWR, &missing, error);

    if (fd < 0 && !missing)
        return false;

    /* Under its other name, a file is the position of a copy of the spool. */
    bool in_place = fd >= 0 && fstat(fd, &status) == 0 && status.st_nlink == 1;
    bool done = in_place ? overwrite(fd, path.text, &bytes, error) : write_anew(path.text, &bytes, access, error);

    file_close(&fd);
    return done;
}

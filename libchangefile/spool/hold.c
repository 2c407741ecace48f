/* Holds are shared locks, so there may be several, and readers of the spool may take one. */
#include "spool/hold.h"

#include "spool/directory.h"

#include <fcntl.h>

/* Past the bytes of roles and consumers. */
#define FIRST_BYTE (INT64_C(1) << 62)

static struct flock range_of(short type, cf_lsn from, cf_lsn to)
{
    from = from < FIRST_BYTE - 2 ? from : FIRST_BYTE - 2;
    to = to < FIRST_BYTE - 1 ? to : FIRST_BYTE - 1;
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = FIRST_BYTE + (off_t)from, .l_len = (off_t)(to - from)};
}

int hold_open(const char *directory, cf_error *error)
{
    bool missing;

    return file_open_regular(spool_file(directory, LOCK_FILE).text, O_RDONLY, &missing, error);
}

static bool set_lock(int fd, short type, cf_lsn from, cf_lsn to)
{
    struct flock range = range_of(type, from, to);

    return from >= to || fcntl(fd, F_OFD_SETLK, &range) == 0;
}

bool hold_at(int fd, cf_lsn lsn, cf_error *error)
{
    return (set_lock(fd, F_RDLCK, lsn, lsn + 1) && set_lock(fd, F_UNLCK, 0, lsn) &&
            set_lock(fd, F_UNLCK, lsn + 1, UINT64_MAX)) ||
           fail_errno(error, "could not hold the spool's followers");
}

bool hold_lies_in(int fd, cf_lsn from, cf_lsn to)
{
    struct flock range = range_of(F_WRLCK, from, to);

    return from < to && fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

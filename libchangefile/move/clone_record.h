/* What a spool's directory records of its clone, and of the cutover. */
#ifndef MOVE_CLONE_RECORD_H
#define MOVE_CLONE_RECORD_H

#include "base/file.h"

#include <changefile/move.h>

typedef struct clone_record {
    bool exists;     /* the spool is a clone's */
    cf_label target; /* "" until a target has passed the checks */
    bool omit_owners;
} clone_record;

bool clone_record_read(const char *directory, clone_record *record, cf_error *error);
bool clone_record_write(const char *directory, const clone_record *record, const file_access *access, cf_error *error);

cf_label clone_target_label(const cf_source *target);
/* Fails if the spool is that of a clone into another database. */
bool clone_check_target(const char *directory, const clone_record *record, const cf_source *target, cf_error *error);

/* From then on the target may be in use, so that clone and cutover write no more to it. */
bool cutover_record(const char *directory, const file_access *access, cf_error *error);
bool cutover_is_recorded(const char *directory);
/* Says that it is recorded, and then the consequence. */
bool fail_cut_over(const char *directory, const char *consequence, cf_error *error);

#endif

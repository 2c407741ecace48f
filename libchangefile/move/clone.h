/* What cutover needs of clone. */
#ifndef MOVE_CLONE_H
#define MOVE_CLONE_H

#include <changefile/move.h>

/* For a target that has its position, with nothing else running: captures up to the present, and applies that. */
bool clone_catch_up(const cf_clone_options *options, const char *name, cf_error *error);

#endif

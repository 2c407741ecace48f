/* The fast path: each table's net effect, as COPY and set-based statements. */
#ifndef APPLY_PLAN_H
#define APPLY_PLAN_H

#include "apply/rows.h"
#include "apply/window.h"

typedef enum collisions {
    UPDATE_IN_PLACE,
    MAY_COLLIDE,  /* the plan has updates in place that could collide */
    MOVE_INSTEAD, /* such updates are to be a delete and an insert */
} collisions;

/* False if the changes must go in order. */
bool plan_groups(row_writer *rows, const window *w, const buffer *groups, collisions *updates, pipeline *out);

#endif

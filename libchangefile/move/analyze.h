/* Gives a target's planner its statistics. */
#ifndef MOVE_ANALYZE_H
#define MOVE_ANALYZE_H

#include "client/connect.h"

/* Of the tables and materialized views that have rows and were never analyzed, on so many connections. */
bool analyze_new_tables(const endpoint *target, int jobs, cf_error *error);

#endif

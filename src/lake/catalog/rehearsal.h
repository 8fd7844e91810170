/* The scratch catalog of a dry run. */
#ifndef DREDGE_LAKE_CATALOG_REHEARSAL_H
#define DREDGE_LAKE_CATALOG_REHEARSAL_H

#include "lake/lake.h"

/* Copies one state of `origin` to a scratch database, which becomes `db`. The copy leaves out what
 * no decision depends on: statistics, change rows and the values of inlined rows. */
status lake_start_rehearsal(lake *l, error *err);

#endif

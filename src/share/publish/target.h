/* The lake that a share is published to: opening it safely, and keeping it free of history. */
#ifndef DREDGE_SHARE_PUBLISH_TARGET_H
#define DREDGE_SHARE_PUBLISH_TARGET_H

#include "lake/history/publication.h"
#include "project/settings.h"

/* Opens the lake of `s` under the maintainer's lock, and creates it at need. INVALID, with nothing
 * written, if it overlaps the source or holds anything that `owner` has not published. */
status published_open(lake **out, publication *last, arena *a, settings *s,
                      const settings *of_source, lake *source, const char *owner, error *err);

/* Sets the summary from the table's new files, and those that a snapshot from `oldest` on sees. */
status published_summarize(published_table *table, arena *a, lake *l, int64_t oldest, error *err);

/* Removes the snapshots that were replaced `age_us` ago or more, with all that only they saw, and
 * the files of refreshes that were never committed. */
status published_tidy(lake *l, int64_t age_us, observer *o, error *err);

#endif

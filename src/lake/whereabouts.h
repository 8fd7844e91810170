/* Whether the data path really leads to this lake's files. */
#ifndef DREDGE_LAKE_WHEREABOUTS_H
#define DREDGE_LAKE_WHEREABOUTS_H

#include "lake/lake.h"

/* For a step that writes files without reading any. From the wrong working folder, or with a disk
 * not mounted, it would move rows to where no reader looks. */
status lake_confirm_data_path(lake *l, error *err);

#endif

/* What a share selects from one table, checked against that table's present columns. */
#ifndef DREDGE_SHARE_PUBLISH_SELECTION_H
#define DREDGE_SHARE_PUBLISH_SELECTION_H

#include "lake/tables/layout.h"
#include "project/share.h"

typedef struct selection {
    const char *place;                     /* of its definition */
    const char *schema, *name, *full_name; /* the same in both lakes */
    table_layout *layout;                  /* of the source */
    const column *source_columns;
    int64_list inputs;     /* the ascending positions of those that it reads */
    const char *condition; /* SQL over their names, like each of `values` */
    text_list values;
    column columns;   /* of the target: one for each value, with ids of their own and no defaults */
    int64_list named; /* the positions in `columns` of the plain ones that the share lists */
    bool reads_clock;
} selection;

typedef LIST(selection) selection_list;

/* For each table of the share. `head` is the source's newest snapshot. */
status selections_make(selection_list *out, arena *a, lake *source, const share_spec *share,
                       int64_t head, error *err);
/* INVALID if a column that the share lists has gained a field since it was `published`. */
status selection_check_fields(const selection *s, const column *published, error *err);
/* Changes whenever rows that were published may no longer be what the selection gives. It depends
 * on the key, so it stays with the source. */
const char *selection_fingerprint(arena *a, const selection *s, const char *key, const char *salt);

/* Defines pseudonym(value), the HMAC-SHA-256 of the value's text, in hex. */
status define_pseudonym(sql *duckdb, const char *key, error *err);

#endif

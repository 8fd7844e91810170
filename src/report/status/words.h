/* The names and sentences that the views of a status share. */
#ifndef DREDGE_REPORT_STATUS_WORDS_H
#define DREDGE_REPORT_STATUS_WORDS_H

#include "inspect/status.h"

enum {
    BYTE_STATES = 5
};

typedef struct byte_state {
    const char *key, *label, *meaning;
    size_t field; /* in a byte_account */
} byte_state;

extern const byte_state byte_states[BYTE_STATES];
extern const char *const size_class_labels[SIZE_CLASSES];

file_count account_part(const byte_account *account, size_t state);
int64_t account_bytes(const byte_account *account); /* of the parts that are known */
int64_t status_files_in_class(const lake_status *s, size_t size_class);

const char *status_size(arena *a, int64_t bytes); /* "unknown" for NONE */
const char *status_catalog_words(arena *a, const lake_status *s);
const char *status_growth_words(arena *a, const lake_status *s);
const char *status_window_words(arena *a, const lake_status *s);
const char *status_table_name(arena *a, const table_status *t);
const char *status_table_words(arena *a, const table_status *t);
const char *status_slowness_words(arena *a, const table_status *t); /* NULL if nothing slows it */
const char *status_advice_words(arena *a, const recommendation *r);

#endif

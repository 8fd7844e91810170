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

const char *status_size(arena *a, int64_t bytes);             /* "unknown" for NONE */
const char *status_time(arena *a, int64_t time_us);           /* "2026-01-31 12:00 UTC" */
int64_t status_age_us(const lake_status *s, int64_t time_us); /* NONE for NONE */
bool account_has_files(const byte_account *account);
int64_t status_largest_row(const lake_status *s); /* in bytes, among the tables and the rest */
size_t status_needy_tables(const lake_status *s);

#define NO_TABLE_LABEL "(in no table)"

const char *status_missing_words(arena *a, const lake_status *s);
const char *status_data_path_words(arena *a, const lake_status *s); /* NULL without a listing */
const char *status_backup_words(arena *a, const lake_status *s);
const char *status_drill_words(arena *a,
                               const lake_status *s); /* NULL if there is nothing to add */
const char *status_run_words(arena *a, const logged_run *run);
const char *status_source_words(arena *a, const rule_status *r);
text_list status_forecasts(arena *a, const lake_status *s); /* sentences */
const char *status_catalog_words(arena *a, const lake_status *s);
const char *status_growth_words(arena *a, const lake_status *s);
const char *status_table_name(arena *a, const table_status *t);
const char *status_table_words(arena *a, const table_status *t);
const char *status_slowness_words(arena *a, const table_status *t); /* NULL if nothing slows it */
const char *status_advice_words(arena *a, const recommendation *r);
const char *status_applying_words(arena *a, const recommendation *r); /* NULL for a command */

#endif

/* What the queries of a transaction returned, for its next attempt. A commit fails if any writer
 * commits after its first query, so beside a busy writer it must not wait for a dozen of them
 * again. An old answer is as safe as a new one, since the commit checks them all. */
#include "base/text.h"
#include "sql/quack.h"

enum {
    MOST_KEPT_ANSWERS = 256
};

quack_answer *quack_find_answer(quack_answers *all, const char *query) {
    for (size_t i = 0; i < all->list.count; i++)
        if (!all->list.items[i].is_used && text_equal(all->list.items[i].query, query))
            return &all->list.items[i];
    LIST_ADD(&all->memory, &all->list,
             (quack_answer){.number = (int)all->list.count,
                            .query = arena_strdup(&all->memory, query),
                            .memory = NEW(&all->memory, arena)});
    return &all->list.items[all->list.count - 1];
}

status quack_copy_answer(sql_rows *to, const quack_answer *answer, error *err) {
    sql_rows *from = answer->rows;
    TRY(rows_rewind(from, err));
    for (int i = 0; i < rows_columns(from); i++)
        rows_add_column(to, rows_column_name(from, i));
    while (rows_next(from)) {
        for (int i = 0; i < rows_columns(from); i++)
            rows_add_value(to, rows_value(from, i));
        TRY(rows_end_row(to, err));
    }
    return rows_rewind(to, err);
}

void quack_note_conflict(quack_answers *all, const error *err) {
    const int64_t number = quack_failed_check(err);
    all->met_conflict = true;
    if (number != NONE && (size_t)number < all->list.count)
        all->list.items[number].changes = true;
}

void quack_end_attempt(quack_answers *all) {
    const bool keeps = all->met_conflict && all->list.count <= MOST_KEPT_ANSWERS;
    all->met_conflict = false;
    for (size_t i = 0; i < all->list.count; i++) {
        quack_answer *answer = &all->list.items[i];
        answer->is_used = false;
        if (!keeps || answer->changes) {
            arena_free(answer->memory);
            answer->rows = NULL;
        }
    }
    if (keeps)
        return;
    arena_free(&all->memory);
    *all = (quack_answers){0};
}

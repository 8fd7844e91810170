/* The figures that depend on the times of snapshots: growth, commits, and what retention keeps. */
#include "base/clock.h"
#include "base/stop.h"
#include "inspect/status_work.h"
#include "lake/state/run_log.h"

enum {
    MOST_SHARES = 32 /* snapshots over which a merged file is spread */
};

static int64_t time_of(const status_work *w, int64_t id) {
    const snapshot_set *ids = &w->timeline.ids;
    const size_t run = snapshot_set_find(ids, id);
    if (run == ids->count || id < ids->items[run].first)
        return UNKNOWN_TIME;
    return w->timeline.times_us.items[w->run_starts[run] + (size_t)(id - ids->items[run].first)];
}

/* As if the lake had this window. A table that has another than the lake's keeps that. */
static horizons find_kept(status_work *w, int64_t window_us, pin_list pins) {
    history_rules rules = {.expire_us = window_us, .keep = w->settings->keep};
    const table_windows *own = &w->settings->policy.windows;
    for (size_t i = 0; i < own->count; i++)
        if (own->items[i].expire_us != w->settings->expire_us)
            LIST_ADD(&w->arena, &rules.windows, own->items[i]);
    return horizons_decide(&w->arena, &rules, &w->timeline, pins, w->out->totals.taken_us);
}

static int64_t count_expired(const horizons *h) {
    int64_t expired = (int64_t)h->snapshots.times_us.count;
    for (size_t i = 0; i < h->kept.count; i++)
        expired -= h->kept.items[i].last - h->kept.items[i].first + 1;
    return expired;
}

static int64_t earliest_time(const timeline *t, size_t from) {
    int64_t earliest_us = NONE;
    for (size_t i = from; i < t->times_us.count; i++)
        if (t->times_us.items[i] >= 0 &&
            (earliest_us == NONE || t->times_us.items[i] < earliest_us))
            earliest_us = t->times_us.items[i];
    return earliest_us;
}

static void lay_out_time(status_work *w) {
    lake_status *s = w->out;
    const snapshot_set *ids = &w->timeline.ids;
    w->run_starts = NEW_ARRAY(&w->arena, size_t, ids->count);
    for (size_t i = 1; i < ids->count; i++)
        w->run_starts[i] =
            w->run_starts[i - 1] + (size_t)(ids->items[i - 1].last - ids->items[i - 1].first + 1);
    s->totals.snapshots = (int64_t)w->timeline.times_us.count;
    s->oldest_snapshot_us = earliest_time(&w->timeline, 0);

    const int64_t today = s->totals.taken_us / DAY_US;
    const int64_t unbroken_us = earliest_time(&w->timeline, w->run_starts[ids->count - 1]);
    w->observed_from_us = MAX(unbroken_us, (today - RECENT_DAYS + 1) * DAY_US);
    for (int64_t day = MIN(w->observed_from_us / DAY_US, today); day <= today; day++)
        LIST_ADD(w->result, &s->days, (day_bytes){.day_us = day * DAY_US});
}

status history_open(status_work *w, error *err) {
    static const int64_t windows_us[] = {HOUR_US, DAY_US, 7 * DAY_US, 30 * DAY_US};
    lake_status *s = w->out;
    TRY(lake_read_timeline(&w->timeline, &w->arena, w->lake, err));
    if (!w->timeline.ids.count)
        return fail(err, CORRUPT, "%s has no snapshot; run `dredge check`", w->lake->label);
    lay_out_time(w);
    TRY(lake_read_pins(&w->pins, &w->arena, w->lake, err));
    for (size_t i = 0; i < w->pins.count; i++)
        LIST_ADD(w->result, &s->pins,
                 (pin_cost){.name = arena_strdup(w->result, w->pins.items[i].name),
                            .snapshot = w->pins.items[i].snapshot});
    w->window_only = find_kept(w, s->expire_us, (pin_list){0});
    w->retained = find_kept(w, s->expire_us, w->pins);
    for (size_t i = 0; i < COUNT_OF(windows_us); i++) {
        w->kept[i] = find_kept(w, windows_us[i], w->pins);
        s->windows[i] = (window_cost){.window_us = windows_us[i],
                                      .snapshots_expired = count_expired(&w->kept[i])};
    }
    return OK;
}

static void charge_pin(status_work *w, const used_file *f) {
    pin_cost *holder = NULL;
    for (size_t i = LIST_LOWER_BOUND(&w->pins, &f->begin, compare_int64);
         i < w->pins.count && w->pins.items[i].snapshot < f->end; i++) {
        if (w->pins.items[i].lost)
            continue;
        if (holder)
            return;
        holder = &w->out->pins.items[i];
    }
    if (holder)
        holder->held_bytes += f->bytes;
}

/* The shares of a total add up to it exactly. */
static int64_t share_of(int64_t total, int64_t index, int64_t shares) {
    return total / shares + (index < total % shares);
}

static void date_file(status_work *w, table_profile *table, const used_file *f) {
    lake_status *s = w->out;
    const int64_t span = f->begin >= 0 && f->partial_max > f->begin ? f->partial_max - f->begin : 0;
    const int64_t shares = MIN(span, MOST_SHARES - 1) + 1;
    for (int64_t i = 0; i < shares; i++) {
        const int64_t offset =
            span ? (int64_t)((double)span * (double)i / (double)(shares - 1)) : 0;
        const int64_t time_us = time_of(w, f->begin + offset);
        const int64_t bytes = share_of(f->bytes, i, shares);
        if (time_us == UNKNOWN_TIME)
            continue;
        if (table && !f->is_delete) {
            table->activity.written_bytes += bytes;
            table->activity.written_rows += share_of(f->rows, i, shares);
        }
        if (time_us < w->observed_from_us)
            continue;
        const size_t day = (size_t)((time_us - s->days.items[0].day_us) / DAY_US);
        s->days.items[MIN(day, s->days.count - 1)].added_bytes += bytes;
        if (table)
            table->recent_bytes += bytes;
    }
}

void history_add_file(status_work *w, const used_file *f, bool deleted) {
    table_profile *table = status_profile(w, f->table_id);
    date_file(w, table, f);
    if (f->end == NONE)
        return;
    if (table && !f->is_delete && time_of(w, f->end) != UNKNOWN_TIME)
        table->activity.ended_rows += f->rows;
    if (deleted)
        return;
    for (size_t i = 0; i < COUNT_OF(w->kept); i++)
        if (!horizons_keep(&w->kept[i], f->table_id, f->begin, f->end))
            w->out->windows[i].freed_bytes += f->bytes;
    if (!horizons_keep(&w->window_only, f->table_id, f->begin, f->end))
        charge_pin(w, f);
}

static void add_commit(status_work *w, int64_t snapshot, int64_t time_us, const char *changes) {
    write_kind kind;
    int64_t table_id;
    bool by_writer = false;
    while (change_next(&kind, &table_id, &changes)) {
        table_profile *table = status_profile(w, table_id);
        if (!table)
            continue;
        series_add(&table->activity.by_kind[kind], snapshot, time_us);
        if (kind != WRITE_DROP)
            series_add(&table->activity.commits, snapshot, time_us);
        by_writer = true;
    }
    w->commits_by_hour[time_us / HOUR_US % HOURS_A_DAY] += by_writer;
}

status history_read_commits(status_work *w, error *err) {
    SCRATCH(query);
    sql_rows *rows;
    status result = lake_read_changes(&rows, query, w->lake, err);
    while (result == OK && rows_next(rows)) {
        const int64_t snapshot = rows_int(rows, 0), time_us = time_of(w, snapshot);
        if (time_us >= 0)
            add_commit(w, snapshot, time_us, rows_text(rows, 1));
        result = stop_check(err);
    }
    return result;
}

static int64_t per_day(int64_t bytes, int64_t span_us) {
    return (int64_t)((double)MAX(bytes, 0) * ((double)DAY_US / (double)MAX(span_us, DAY_US)));
}

/* Net of what maintenance freed, by the catalog's sizes at both ends. Leaves `growth` as it is if
 * no run is old enough. */
static status find_logged_growth(int64_t *growth, status_work *w, error *err) {
    run_log log;
    TRY(lake_read_run_log(&log, &w->arena, w->lake, err));
    for (size_t i = 0; i < log.count; i++) {
        const logged_run *run = &log.items[i];
        const int64_t age_us = w->out->totals.taken_us - run->started_us;
        if (age_us < DAY_US || age_us > RECENT_DAYS * DAY_US || run->live_bytes_after < 0 ||
            run->history_bytes_after < 0)
            continue;
        lake_totals now;
        TRY(lake_count(&now, w->lake, err));
        const int64_t then_bytes = run->live_bytes_after + run->history_bytes_after;
        *growth = per_day(now.live_bytes + now.history_bytes - then_bytes, age_us);
        break;
    }
    return OK;
}

status history_find_growth(status_work *w, error *err) {
    lake_status *s = w->out;
    const int64_t span_us = s->totals.taken_us - w->observed_from_us;
    for (size_t i = 0; i < w->profiles.count; i++)
        w->profiles.items[i].status.growth_bytes_per_day =
            per_day(w->profiles.items[i].recent_bytes, span_us);
    int64_t written_bytes = 0;
    for (size_t i = 0; i < s->days.count; i++)
        written_bytes += s->days.items[i].added_bytes;
    s->totals.growth_bytes_per_day = per_day(written_bytes, span_us);
    TRY(find_logged_growth(&s->totals.growth_bytes_per_day, w, err));

    error ignored;
    if (store_free_bytes(&s->free_bytes, w->lake->store, s->data_path, &ignored) != OK ||
        s->free_bytes == INT64_MAX)
        s->free_bytes = NONE;
    s->days_until_full = s->free_bytes == NONE || s->totals.growth_bytes_per_day == 0
                             ? NONE
                             : s->free_bytes / s->totals.growth_bytes_per_day;
    return OK;
}

/* The rate is the mean since the start, which is steadier than the tasks that make it up. */
#include "report/progress.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"

enum {
    LABEL_COLUMNS = 9,
    FIGURES_COLUMNS = 54, /* kept free, so that the bar seldom changes its width */
    LEAST_BAR_COLUMNS = 8,
    MOST_BAR_COLUMNS = 40,
};

static const char *amount(arena *a, progress_unit unit, int64_t count) {
    if (unit == PROGRESS_BYTES)
        return format_size(a, count);
    return format_noun(a, count, unit == PROGRESS_FILES ? "file" : "snapshot");
}

/* The first unit with work left, or else the first that has seen any. */
static progress_unit leading_unit(const progress *p) {
    for (progress_unit unit = 0; unit < COUNT_OF(p->total); unit++)
        if (p->done[unit] < p->total[unit])
            return unit;
    progress_unit unit = 0;
    while (unit + 1 < COUNT_OF(p->total) && !p->done[unit])
        unit++;
    return unit;
}

static void add_figures(buffer *text, const progress *p, progress_unit unit, int64_t elapsed_us) {
    arena *a = text->arena;
    const int64_t done = p->done[unit], total = p->total[unit];
    if (total >= done && total > 0)
        buffer_printf(text, "%3d%% of %s", (int)(100.0 * (double)done / (double)total),
                      amount(a, unit, total));
    else
        buffer_add(text, done ? amount(a, unit, done) : "working");
    if (done <= 0 || elapsed_us < 200 * MILLISECOND_US)
        return;
    const double rate = (double)done * SECOND_US / (double)elapsed_us;
    const int64_t whole_rate = (int64_t)(rate + 0.5);
    buffer_printf(text, ", %s/s",
                  unit == PROGRESS_BYTES ? format_size(a, whole_rate)
                                         : format_count(a, whole_rate));
    const double seconds_left = (double)(total - done) / rate;
    if (total > done && seconds_left < 1e8)
        buffer_printf(text, ", %s left",
                      format_duration(a, ((int64_t)seconds_left + 1) * SECOND_US));
}

const char *progress_line(arena *a, const progress *p, int64_t now_us, int columns) {
    const progress_unit unit = leading_unit(p);
    buffer line = {.arena = a};
    buffer_printf(&line, "%-*s", LABEL_COLUMNS, p->label);
    const int width = MIN(columns - LABEL_COLUMNS - FIGURES_COLUMNS, MOST_BAR_COLUMNS);
    if (width >= LEAST_BAR_COLUMNS && p->total[unit] > 0 && p->total[unit] >= p->done[unit]) {
        const int filled = (int)(width * (double)p->done[unit] / (double)p->total[unit]);
        buffer_add(&line, "[");
        for (int i = 0; i < width; i++)
            buffer_add(&line, i < filled ? "#" : "-");
        buffer_add(&line, "] ");
    }
    add_figures(&line, p, unit, now_us - p->started_us);
    return arena_strndup(a, line.data, columns ? MIN(line.bytes, (size_t)columns - 1) : line.bytes);
}

/* Lays out a result in columns. */
#include "jobs/record/result_table.h"

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"

static const char *cell(arena *a, const json_t *row, size_t column) {
    const char *text = json_string_value(json_array_get(row, column));
    return text ? utf8_printable(a, text) : "NULL";
}

/* A `row` of NULL is the rule under the heading. */
static void add_line(buffer *text, const json_t *row, const size_t *widths, size_t columns) {
    for (size_t i = 0; i < columns; i++) {
        const char *value = row ? cell(text->arena, row, i) : "";
        buffer_printf(text, "  %s", value);
        for (size_t used = utf8_length(value); used < widths[i] && (!row || i + 1 < columns);
             used++)
            buffer_add_byte(text, row ? ' ' : '-');
    }
    buffer_add_byte(text, '\n');
}

const char *result_table(arena *a, const json_t *result, size_t most_rows) {
    const json_t *names = json_object_get(result, "columns");
    const json_t *rows = json_object_get(result, "rows");
    const size_t columns = json_array_size(names), shown = MIN(json_array_size(rows), most_rows);
    size_t *widths = NEW_ARRAY(a, size_t, columns);
    for (size_t i = 0; i < columns; i++) {
        widths[i] = utf8_length(cell(a, names, i));
        for (size_t row = 0; row < shown; row++)
            widths[i] = MAX(widths[i], utf8_length(cell(a, json_array_get(rows, row), i)));
    }
    buffer text = {.arena = a};
    add_line(&text, names, widths, columns);
    add_line(&text, NULL, widths, columns);
    for (size_t row = 0; row < shown; row++)
        add_line(&text, json_array_get(rows, row), widths, columns);
    const int64_t count = json_integer_value(json_object_get(result, "row_count"));
    buffer_printf(&text, "  (%s", format_noun(a, count, "row"));
    if ((int64_t)shown < count)
        buffer_printf(&text, ", %zu shown", shown);
    buffer_add(&text, ")\n");
    return buffer_text(&text);
}

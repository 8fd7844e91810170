/* Shows the settings in force. */
#include "report/setting.h"

#include "base/text.h"

#include <string.h>

enum {
    MOST_TABLE_LINES = 20
};

const char *setting_line(arena *a, const setting *s) {
    return arena_printf(a, "  %-25s %-11s %s%s%s", s->name, s->text, s->source,
                        s->source_key ? " " : "", s->source_key ? s->source_key : "");
}

void setting_list_log(const setting_list *list, console *c) {
    SCRATCH(a);
    size_t of_tables = 0;
    for (size_t i = 0; i < list->count; i++) {
        const setting *s = &list->items[i];
        if (s->table && ++of_tables <= MOST_TABLE_LINES)
            console_log(c, STYLE_FAINT, "%s, for %s", setting_line(a, s), s->table);
        else if (s->text && !s->table)
            console_log(c, STYLE_FAINT, "%s", setting_line(a, s));
    }
    if (of_tables > MOST_TABLE_LINES)
        console_log(c, STYLE_FAINT, "  and %zu more for tables, which `dredge policy` lists",
                    of_tables - MOST_TABLE_LINES);
}

static void add_setting(json_t *object, const setting *s) {
    SCRATCH(a);
    char *key = arena_strdup(a, s->name);
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    json_object_set_new(object, key, json_pack("{sOss}", "value", s->value, "source", s->source));
}

json_t *setting_list_json(const setting_list *list, const char *table) {
    json_t *object = json_object();
    for (size_t i = 0; i < list->count; i++)
        if (text_equal(list->items[i].table, table))
            add_setting(object, &list->items[i]);
    return object;
}

void setting_list_write(const setting_list *list, json_stream *json) {
    json_stream_open(json, "settings", '{');
    json_stream_put_members(json, setting_list_json(list, NULL));
    json_stream_close(json, '}');
    json_stream_open(json, "table_settings", '[');
    for (size_t i = 0; i < list->count;) {
        const char *table = list->items[i].table;
        json_t *own = json_object();
        for (; i < list->count && text_equal(list->items[i].table, table); i++)
            add_setting(own, &list->items[i]);
        if (table)
            json_stream_put(json, NULL,
                            json_pack("{sosO}", "table", json_text(table), "settings", own));
        json_decref(own);
    }
    json_stream_close(json, ']');
}

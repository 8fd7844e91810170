/* Shows the settings in force. */
#include "report/setting.h"

#include <string.h>

void setting_list_log(const setting_list *list, console *c) {
    SCRATCH(a);
    for (size_t i = 0; i < list->count; i++) {
        const setting *s = &list->items[i];
        if (s->text)
            console_log(c, STYLE_FAINT, "  %-25s %-11s %s", s->name, s->text,
                        s->source_key ? arena_printf(a, "%s %s", s->source, s->source_key)
                                      : s->source);
    }
}

void setting_list_write(const setting_list *list, json_stream *json) {
    SCRATCH(a);
    json_stream_open(json, "settings", '{');
    for (size_t i = 0; i < list->count; i++) {
        const setting *s = &list->items[i];
        char *key = arena_strdup(a, s->name);
        for (char *dash = key; (dash = strchr(dash, '-'));)
            *dash = '_';
        json_stream_put(json, key, json_pack("{sOss}", "value", s->value, "source", s->source));
    }
    json_stream_close(json, '}');
}

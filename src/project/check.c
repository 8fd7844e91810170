#include "project/check.h"

#include "base/text.h"
#include "project/settings.h"

#include <string.h>

static bool lacks_variable(arena *a, const node *n) {
    const char *text;
    error ignored;
    if (n->kind == NODE_TEXT)
        return strstr(n->text, "${") && node_expand(&text, a, n, &ignored) != OK;
    for (size_t i = 0; i < n->entries.count; i++)
        if (lacks_variable(a, n->entries.items[i].value))
            return true;
    return false;
}

/* A copy of a map without the settings that cannot be known here. A catalog must stay. */
static const node *known_part(arena *a, const node *map) {
    node *copy = NEW(a, node);
    *copy = (node){.kind = NODE_MAP, .file = map->file, .line = map->line};
    for (size_t i = 0; i < map->entries.count; i++) {
        node_entry entry = map->entries.items[i];
        if (lacks_variable(a, entry.key))
            continue;
        if (entry.value->kind == NODE_MAP && !text_equal(entry.key->text, "row_ttl")) {
            entry.value = known_part(a, entry.value);
        } else if (lacks_variable(a, entry.value)) {
            if (!text_equal(entry.key->text, "catalog"))
                continue;
            entry.value = entry.key; /* any text will do */
        }
        LIST_ADD(a, &copy->entries, entry);
    }
    return copy;
}

status project_check_lakes(const project *p, const option_set *maintain, error *err) {
    if (!p->lakes)
        return OK;
    SCRATCH(a);
    project known = *p;
    known.lakes = known_part(a, p->lakes);
    option_values values = {0}; /* a step may allow a short window */
    LIST_ADD(a, &values, (option_value){.name = "no-writers", .text = "true"});
    for (size_t i = 0; i < known.lakes->entries.count; i++) {
        SCRATCH(each);
        settings s;
        TRY(settings_make(&s, each, maintain, &known, known.lakes->entries.items[i].key->text,
                          &values, err));
    }
    return OK;
}

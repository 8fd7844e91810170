/* Which rule holds for a table, and what a run stores, as tables of cases. */
#include "checks.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "policy/policy.h"

/* The lake has audit, a dropped audit, events, and ledger, which was once called books.
 *
 * A case's rules are words of the form SOURCE[@TABLES]:[KEY=]VALUE, where the key is
 * expire_older_than unless given. The sources are f(lag), v(ariable), p(roject), s(tored),
 * n(amed by a project and stored) and c(atalog), whose TABLES are "events" or "main". */
static void add_rule(rulebook *book, lake *l, arena *a, char *word) {
    char *value = strchr(word, ':'), *equals = strchr(word, '=');
    *value++ = '\0';
    if (equals)
        *equals = '\0';
    rule r = {.option = rule_option(equals ? value : "expire_older_than"),
              .tables = word[1] ? word + 2 : NULL,
              .typed = equals ? equals + 1 : value,
              .of_run = *word == 'f' || *word == 'v',
              .by_project = *word == 'n'};
    static const setting_source sources[] = {
        ['f'] = FROM_FLAG,   ['v'] = FROM_ENVIRONMENT, ['p'] = FROM_PROJECT,
        ['s'] = FROM_POLICY, ['n'] = FROM_POLICY,      ['c'] = FROM_CATALOG};
    r.source = sources[(int)*word];
    error err;
    if (r.source == FROM_CATALOG && r.tables) {
        const bool of_table = text_equal(r.tables, "events");
        LIST_ADD(a, &l->options,
                 (lake_option){r.option->catalog_key, r.typed, of_table ? "table" : "schema",
                               of_table ? 3 : 0});
        return;
    }
    assert_ok(rule_parse(&r, a, &err), err);
    LIST_ADD(a, &book->rules, r);
}

static rulebook book_of(arena *a, const char *rules, const char *only) {
    static const lake_table books = {.id = 4, .name = "main.books", .short_name = "books"};
    static lake_table tables[] = {
        {.id = 1, .name = "main.audit", .short_name = "audit", .dropped = true},
        {.id = 2, .name = "main.audit", .short_name = "audit"},
        {.id = 3, .name = "main.events", .short_name = "events"},
        {.id = 4, .name = "main.ledger", .short_name = "ledger", .earlier = &books},
    };
    lake *l = NEW(a, lake);
    l->tables.items = tables;
    l->tables.count = COUNT_OF(tables);
    rulebook book = {.lake = l};
    if (only)
        LIST_ADD(a, &book.tables, only);
    const option_list options = rule_options(a);
    for (size_t i = 0; i < options.count; i++) {
        rule r = {.option = options.items[i], .typed = options.items[i]->fallback};
        error err;
        assert_true(!r.typed || rule_parse(&r, a, &err) == OK);
        LIST_ADD(a, &book.rules, r);
    }
    char *rest = NULL;
    for (char *text = arena_strdup(a, rules), *word; (word = strtok_r(text, " ", &rest));
         text = NULL)
        add_rule(&book, l, a, word);
    return book;
}

static void each_table_gets_its_window(void **state) {
    static const struct {
        const char *rules, *only, *days; /* of the four tables; - is for ever */
    } cases[] = {
        {"", NULL, "7 7 7 7"},
        {"c:2d s:3d", NULL, "3 3 3 3"},
        {"s:30d p:4d", NULL, "4 4 4 4"},
        {"p:30d v:5d f:1d", NULL, "1 1 1 1"},
        {"s@AUDIT:365d f:1d", NULL, "365 365 1 1"},
        {"s@events:1d s:14d", NULL, "14 14 1 14"},
        {"s@events:1d p:14d", NULL, "14 14 14 14"},
        {"s@events:30d p@events:2d", NULL, "7 7 2 7"},
        {"p@*:1d p@main.audit:9d", NULL, "9 9 1 1"},
        {"n@audit:365d p@*:1d", NULL, "365 365 1 1"},
        {"n@*:365d p@*:1d", NULL, "1 1 1 1"},
        {"n@a*:365d p@audit:1d", NULL, "1 1 7 7"},
        {"s@books:365d p@ledger:1d", NULL, "7 7 7 365"},
        {"p@ledger:1d", NULL, "7 7 7 7"},
        {"c@main:20d c@events:2d", NULL, "20 20 2 20"},
        {"c@events:90d f:1d", NULL, "1 1 90 1"},
        {"c@events:90d s@events:3d", NULL, "7 7 3 7"},
        {"c@events:soon f:1d", NULL, "1 1 - 1"},
        {"s@events:365d f:1d", "events", "- - 1 -"},
        {"s@events:365d v:1d", "events", "- - 365 -"},
    };
    arena *a = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const rulebook book = book_of(a, cases[i].rules, cases[i].only);
        const table_windows windows = rules_windows(a, &book, NONE, NONE);
        buffer found = {.arena = a};
        buffer_printf(&found, "%s:", cases[i].rules);
        for (size_t k = 0; k < windows.count; k++) {
            const int64_t us = windows.items[k].expire_us;
            buffer_add(&found,
                       us == KEEP_FOREVER ? " -" : arena_printf(a, " %d", (int)(us / DAY_US)));
        }
        assert_string_equal(buffer_text(&found),
                            arena_printf(a, "%s: %s", cases[i].rules, cases[i].days));
    }
}

static void a_run_stores_what_keeps_more(void **state) {
    static const struct {
        const char *rules, *only;
        bool has_entry;
        const char *changes;
    } cases[] = {
        {"f:7d", NULL, false, ""},
        {"f:1d", NULL, false, ""},
        {"v:30d", NULL, false, "store expire_older_than=30d;"},
        {"c:90d f:30d", NULL, false, "override expire_older_than=90d;"},
        {"s:30d f:720h", NULL, false, ""},
        {"s:keep_last=4 f:keep_last=2", NULL, false, "override keep_last=4;"},
        {"f:lock_retention=1d", NULL, false, "store lock_retention=1d;"},
        {"f:target_file_size=1MB", NULL, false, ""},
        {"f:repo=/a/", NULL, false, "store repo=/a/;"},
        {"s:repo=/a/ f:repo=/b/", NULL, false, "override repo=/a/;"},
        {"s:repo=/a/ p:repo=/b/", NULL, true, "store repo=/b/;"},
        {"s:365d p:14d", NULL, true, "store expire_older_than=14d;"},
        {"n:14d p:14d", NULL, true, ""},
        {"s:30d p:14d v:30d", NULL, true, ""},
        {"p:14d f:1d", NULL, true, "override expire_older_than=14d;store expire_older_than=14d;"},
        {"n:1d", NULL, true, "drop expire_older_than=1d;"},
        {"n:1d", NULL, false, ""},
        {"s:1d", NULL, true, "keep expire_older_than=1d;"},
        {"n:30d n:keep_last=1", NULL, true, "keep expire_older_than=30d;keep keep_last=1;"},
        {"n:2d c@events:1d", NULL, true, "keep expire_older_than=2d;"},
        {"n@events:1d", NULL, true, "drop expire_older_than=1d for events;"},
        {"n@events:10d f:30d", NULL, true,
         "store expire_older_than=30d;keep expire_older_than=10d for events;"},
        {"f:30d", "ev*", false, "store expire_older_than=30d for ev*;"},
        {"s@events:365d f:1d", "events", false, "override expire_older_than=365d for events;"},
        {"c@main:90d c@events:1d v:30d", "*", false,
         "store expire_older_than=30d for main.events;"},
    };
    static const char *const fates[] = {[RULE_STORED] = "store",
                                        [RULE_DROPPED] = "drop",
                                        [RULE_STAYS] = "keep",
                                        [RULE_OVERRIDDEN] = "override"};
    arena *a = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const rulebook book = book_of(a, cases[i].rules, cases[i].only);
        if (cases[i].has_entry)
            rules_drop_unnamed(&book);
        const rule_changes changes = rules_decide(a, &book, cases[i].has_entry);
        buffer found = {.arena = a};
        buffer_printf(&found, "%s: ", cases[i].rules);
        for (size_t k = 0; k < changes.count; k++)
            buffer_printf(&found, "%s %s;", fates[changes.items[k].fate],
                          rule_text(a, &changes.items[k].rule));
        assert_string_equal(buffer_text(&found),
                            arena_printf(a, "%s: %s", cases[i].rules, cases[i].changes));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_table_gets_its_window),
        TEST(a_run_stores_what_keeps_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

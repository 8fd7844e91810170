/* A stronger source beats a weaker one, and within a source a table's rule beats the lake's. Where
 * that leaves a choice between windows, the longer one holds. */
#include "policy/rules.h"

#include "base/text.h"

#include <string.h>
#include <strings.h>

/* Whether a greater value keeps more. A file size or a repository keeps neither more nor less. */
static bool is_ordered(const option_spec *option) {
    return option->kind == OPT_WINDOW || option->kind == OPT_DURATION ||
           option->kind == OPT_COUNT || option->kind == OPT_TTL;
}

static bool keeps_more(const rule *one, const rule *other) {
    return one->option && is_ordered(one->option) && one->value.number > other->value.number;
}

static bool same_value(const rule *one, const rule *other) {
    if (one->option->kind == OPT_TEXT)
        return text_equal(one->value.text, other->value.text);
    if (one->option->kind == OPT_SWITCH)
        return one->value.on == other->value.on;
    if (one->option->kind == OPT_TTL && !text_equal(one->value.ttl.column, other->value.ttl.column))
        return false;
    return one->option->kind == OPT_FRACTION ? one->value.share == other->value.share
                                             : one->value.number == other->value.number;
}

static bool same_subject(const rule *one, const rule *other) {
    return one->option == other->option &&
           strcasecmp(one->tables ? one->tables : "", other->tables ? other->tables : "") == 0;
}

static bool is_chosen(const rulebook *book, const lake_table *table) {
    return policy_covers(&(table_policy){.tables = book->tables}, table);
}

static bool is_pattern(const char *tables) {
    return strpbrk(tables, "*?[") != NULL;
}

/* Of two rules of one source. A switch keeps neither more nor less, so a name beats a pattern. */
static bool is_preferred(const rule *one, const rule *other) {
    if (one->option->kind == OPT_SWITCH && one->tables)
        return !is_pattern(one->tables) && is_pattern(other->tables);
    return keeps_more(one, other);
}

/* The strongest for a table of this name, or for the lake if `named` is NULL. */
static rule strongest(const rulebook *book, const option_spec *option, const lake_table *named) {
    rule best = {0};
    for (size_t i = 0; i < book->rules.count; i++) {
        const rule *r = &book->rules.items[i];
        if (r->option != option || r->dropped || !named != !r->tables ||
            (named && !glob_matches_table(r->tables, named)))
            continue;
        if (!best.option || r->source > best.source ||
            (r->source == best.source && is_preferred(r, &best)))
            best = *r;
    }
    return best;
}

/* A stored rule that the entry does not name stays in force, so a wildcard of the entry that
 * happens to match too does not shorten it. */
static rule own_rule(const rulebook *book, const option_spec *option, const lake_table *named) {
    rule own = strongest(book, option, named);
    if (!own.option || own.source != FROM_PROJECT || !is_pattern(own.tables))
        return own;
    for (size_t i = 0; i < book->rules.count; i++) {
        const rule *r = &book->rules.items[i];
        if (r->option == option && r->source == FROM_POLICY && r->tables && !r->dropped &&
            is_preferred(r, &own) && glob_matches_table(r->tables, named) &&
            !rules_find(&book->rules, r, FROM_PROJECT))
            own = *r;
    }
    return own;
}

rule rule_for_lake(const rulebook *book, const option_spec *option) {
    return strongest(book, option, NULL);
}

static rule of_catalog(const rulebook *book, const option_spec *option, const lake_table *table) {
    const char *text = lake_get_option(book->lake, table, option->catalog_key);
    if (text == lake_get_option(book->lake, NULL, option->catalog_key)) /* the very same row */
        return (rule){0};
    SCRATCH(a);
    error ignored;
    rule r = {.option = option, .tables = table->name, .source = FROM_CATALOG, .typed = text};
    if (rule_parse(&r, a, &ignored) != OK)
        r.value.number = KEEP_FOREVER;
    return r;
}

rule rule_for_table(const rulebook *book, const option_spec *option, const lake_table *table) {
    if (option->rule == RULE_OF_ROWS)
        return table->dropped ? (rule){0} : own_rule(book, option, table);
    rule of_lake = rule_for_lake(book, option), longest = {0};
    if (book->tables.count && of_lake.source == FROM_FLAG && is_chosen(book, table)) {
        of_lake.tables = table->name;
        return of_lake;
    }
    for (const lake_table *named = table; named; named = named->earlier) {
        rule own = own_rule(book, option, named);
        if (!own.option)
            own = of_catalog(book, option, table);
        if (!own.option || (own.source < of_lake.source && !keeps_more(&own, &of_lake)))
            own = of_lake;
        if (!longest.option || keeps_more(&own, &longest))
            longest = own;
    }
    return longest;
}

table_windows rules_windows(arena *a, const rulebook *book, int64_t expire_us, int64_t cleanup_us) {
    const option_spec *expire = rule_option("expire_older_than");
    const option_spec *cleanup = rule_option("cleanup_older_than");
    table_windows windows = {0};
    table_window of_gone = {NONE, expire_us, cleanup_us};
    for (size_t i = 0; i < book->rules.count; i++) {
        const rule *r = &book->rules.items[i];
        if (r->option == cleanup && r->tables && !r->dropped)
            of_gone.cleanup_us = MAX(of_gone.cleanup_us, r->value.number);
    }
    if (of_gone.cleanup_us != cleanup_us)
        LIST_ADD(a, &windows, of_gone);
    for (size_t i = 0; i < book->lake->tables.count; i++) {
        const lake_table *table = &book->lake->tables.items[i];
        table_window window = {table->id, KEEP_FOREVER, KEEP_FOREVER};
        if (is_chosen(book, table)) {
            window.expire_us = rule_for_table(book, expire, table).value.number;
            window.cleanup_us = rule_for_table(book, cleanup, table).value.number;
        }
        if (window.expire_us != expire_us || window.cleanup_us != cleanup_us)
            LIST_ADD(a, &windows, window);
    }
    return windows;
}

row_ttl rule_ttl(const rule *r) {
    return (row_ttl){r->value.ttl.age_us, r->value.ttl.column, r->tables};
}

row_rules rules_for_rows(arena *a, const rulebook *book) {
    const option_spec *ttl = rule_option("row_ttl"), *cluster = rule_option("cluster");
    row_rules rules = {0};
    for (size_t i = 0; i < book->lake->tables.count; i++) {
        const lake_table *table = &book->lake->tables.items[i];
        const rule ages = rule_for_table(book, ttl, table);
        const row_rule own = {table->id, rule_ttl(&ages),
                              rule_for_table(book, cluster, table).value.on};
        if ((own.ttl.column || own.cluster) && is_chosen(book, table))
            LIST_ADD(a, &rules, own);
    }
    return rules;
}

/* What holds beyond this run. */
static rulebook lasting_rules(arena *a, const rulebook *book) {
    rulebook lasting = {.lake = book->lake};
    for (size_t i = 0; i < book->rules.count; i++)
        if (!book->rules.items[i].of_run)
            LIST_ADD(a, &lasting.rules, book->rules.items[i]);
    return lasting;
}

const rule *rules_find(const rule_list *rules, const rule *like, setting_source source) {
    for (size_t i = 0; i < rules->count; i++)
        if (rules->items[i].source == source && same_subject(&rules->items[i], like))
            return &rules->items[i];
    return NULL;
}

/* A table without a row_ttl keeps all of its rows, but a shorter one may take the rule's place. */
static bool ages_sooner(const rulebook *without, const rulebook *with, const option_spec *option) {
    for (size_t i = 0; i < with->lake->tables.count; i++) {
        const lake_table *table = &with->lake->tables.items[i];
        const rule was = rule_for_table(with, option, table);
        const rule instead = rule_for_table(without, option, table);
        if (instead.option && keeps_more(&was, &instead))
            return true;
    }
    return false;
}

static bool keeps_more_without(const rulebook *book, const rule *stored) {
    SCRATCH(a);
    const rulebook with = lasting_rules(a, book), without = lasting_rules(a, book);
    for (size_t i = 0; i < without.rules.count; i++) {
        rule *r = &without.rules.items[i];
        r->dropped |= r->source == FROM_POLICY && same_subject(r, stored);
    }
    const option_spec *option = stored->option;
    if (option->rule == RULE_OF_ROWS)
        return !ages_sooner(&without, &with, option);
    const rule instead = rule_for_lake(&without, option);
    if (!keeps_more(&instead, stored))
        return false;
    for (size_t i = 0; option->rule == RULE_OF_TABLES && i < book->lake->tables.count; i++) {
        const lake_table *table = &book->lake->tables.items[i];
        if (rule_for_table(&without, option, table).value.number <
            rule_for_table(&with, option, table).value.number)
            return false;
    }
    return true;
}

void rules_drop_unnamed(const rulebook *book) {
    for (size_t i = 0; i < book->rules.count; i++) {
        rule *r = &book->rules.items[i];
        if (r->source == FROM_POLICY && r->by_project && !rules_find(&book->rules, r, FROM_PROJECT))
            r->dropped = keeps_more_without(book, r);
    }
}

typedef struct decision {
    arena *arena;
    const rulebook *book;
    rulebook lasting;
    rule_list wanted; /* in the lake afterwards */
    rule_changes changes;
} decision;

static void want(decision *d, rule r, const char *tables) {
    r.tables = tables;
    r.by_project = !r.of_run;
    for (size_t i = 0; i < d->wanted.count; i++) {
        if (same_subject(&d->wanted.items[i], &r)) {
            d->wanted.items[i] = r;
            return;
        }
    }
    LIST_ADD(d->arena, &d->wanted, r);
}

static void note_override(decision *d, const rule *lasting, const rule *given) {
    for (size_t i = 0; i < d->changes.count; i++)
        if (same_subject(&d->changes.items[i].rule, lasting))
            return;
    if (lasting->source >= FROM_CATALOG)
        LIST_ADD(d->arena, &d->changes, (rule_change){RULE_OVERRIDDEN, *lasting, *given});
}

static void weigh_for_lake(decision *d, const rule *given) {
    const rule lasting = rule_for_lake(&d->lasting, given->option);
    const bool is_repository = given->option->kind == OPT_TEXT;
    if (is_repository ? !lasting.typed : keeps_more(given, &lasting))
        want(d, *given, NULL);
    else if (!same_value(given, &lasting))
        note_override(d, &lasting, given);
}

/* The pattern itself is stored, unless that would shorten the window of a table that it matches. */
static void weigh_for_tables(decision *d, const rule *given, const char *pattern) {
    const lake *l = d->book->lake;
    text_list gaining = {0};
    bool some_have_more = false;
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *table = &l->tables.items[i];
        if (!glob_matches_table(pattern, table))
            continue;
        const rule lasting = rule_for_table(&d->lasting, given->option, table);
        if (keeps_more(given, &lasting))
            LIST_ADD(d->arena, &gaining, table->name);
        some_have_more |= keeps_more(&lasting, given);
        if (lasting.value.number > rule_for_table(d->book, given->option, table).value.number)
            note_override(d, &lasting, given);
    }
    for (size_t i = 0; i < gaining.count; i++)
        want(d, *given, some_have_more ? gaining.items[i] : pattern);
}

static void weigh(decision *d, const rule *given) {
    const text_list *patterns = &d->book->tables;
    if (!is_ordered(given->option) && given->option->catalog_key)
        return; /* it goes to the catalog's own option */
    if (!patterns->count || given->option->rule != RULE_OF_TABLES)
        weigh_for_lake(d, given);
    else
        for (size_t i = 0; i < patterns->count; i++)
            weigh_for_tables(d, given, patterns->items[i]);
}

static bool is_wanted(const decision *d, const rule *stored) {
    for (size_t i = 0; i < d->wanted.count; i++)
        if (same_subject(&d->wanted.items[i], stored))
            return true;
    return false;
}

rule_changes rules_decide(arena *a, const rulebook *book, bool has_entry) {
    decision d = {.arena = a, .book = book, .lasting = lasting_rules(a, book)};
    const rule_list *rules = &book->rules;
    for (size_t i = 0; i < rules->count; i++)
        if (rules->items[i].source == FROM_PROJECT && !rules->items[i].of_run)
            want(&d, rules->items[i], rules->items[i].tables);
    for (size_t i = 0; i < rules->count; i++) {
        const rule *r = &rules->items[i];
        if (r->of_run && r->source == rule_for_lake(book, r->option).source)
            weigh(&d, r);
    }
    for (size_t i = 0; i < d.wanted.count; i++) {
        const rule *r = &d.wanted.items[i], *stored = rules_find(rules, r, FROM_POLICY);
        if (!stored || !same_value(stored, r) || stored->by_project != r->by_project)
            LIST_ADD(a, &d.changes, (rule_change){RULE_STORED, *r, stored ? *stored : (rule){0}});
    }
    for (size_t i = 0; has_entry && i < rules->count; i++) {
        const rule *r = &rules->items[i];
        if (r->source == FROM_POLICY && !is_wanted(&d, r))
            LIST_ADD(a, &d.changes,
                     (rule_change){.fate = r->dropped ? RULE_DROPPED : RULE_STAYS, .rule = *r});
    }
    return d.changes;
}

/* A plain column needs no check. Every expression is judged in the sandbox, which has no key. */
#include "share/publish/selection.h"

#include "base/buffer.h"
#include "base/crypto.h"
#include "base/text.h"
#include "lake/history/lineage.h"
#include "sql/duckdb/expression.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum {
    HMAC_BLOCK_BYTES = 64
};

static const char *padded_key(arena *a, const uint8_t *block, uint8_t pad) {
    buffer text = {.arena = a};
    for (size_t i = 0; i < HMAC_BLOCK_BYTES; i++)
        buffer_printf(&text, "\\x%02X", (unsigned)(block[i] ^ pad));
    return text.data;
}

/* RFC 2104, on DuckDB's own SHA-256. */
status define_pseudonym(sql *duckdb, const char *key, error *err) {
    SCRATCH(a);
    uint8_t block[HMAC_BLOCK_BYTES] = {0};
    if (strlen(key) > sizeof block) {
        digest *d = digest_begin(DIGEST_SHA256);
        if (!d)
            return fail(err, UNSUPPORTED, "this machine's OpenSSL offers no SHA-256");
        digest_add(d, key, strlen(key));
        digest_end(d, block);
    } else {
        for (size_t i = 0; key[i]; i++)
            block[i] = (uint8_t)key[i];
    }
    const status result =
        sql_exec(duckdb,
                 arena_printf(a,
                              "CREATE OR REPLACE MACRO pseudonym(value) AS sha256('%s'::BLOB ||"
                              " unhex(sha256('%s'::BLOB || encode(value::VARCHAR))))",
                              padded_key(a, block, 0x5c), padded_key(a, block, 0x36)),
                 SQL_NO_ARGS, err);
    /* DuckDB's message may quote the statement. */
    return result == OK ? OK : fail(err, result, "cannot define pseudonym()");
}

typedef struct compiler {
    arena *arena, *work;
    const share_spec *share;
    sql *sandbox; /* opened at first need */
    row_type row; /* of the table in hand */
} compiler;

static void add_input(selection *s, arena *a, int64_t position) {
    if (int64_list_has(&s->inputs, position))
        return;
    LIST_ADD(a, &s->inputs, position);
    LIST_SORT(&s->inputs, compare_int64);
}

static status check(expression *out, compiler *c, selection *s, share_text text, error *err) {
    if (!c->sandbox) {
        TRY(sql_open_sandbox(&c->sandbox, c->work, NULL, err));
        if (c->share->key)
            TRY(define_pseudonym(c->sandbox, "", err));
    }
    const status result = expression_check(out, c->arena, c->sandbox, text.text, &c->row, err);
    if (result == INVALID && !c->share->key && strcasestr(text.text, "pseudonym"))
        return fail(err, INVALID, "%s: pseudonym() needs a key; give the share `key: \"${NAME}\"`",
                    text.place);
    if (result != OK)
        return fail_within(err, "%s: on %s", text.place, s->full_name);
    for (size_t i = 0; i < out->inputs.count; i++)
        add_input(s, c->arena, out->inputs.items[i]);
    s->reads_clock |= out->reads_clock;
    return OK;
}

static bool is_name_byte(char byte) {
    return isalnum((unsigned char)byte) || byte == '_' || (unsigned char)byte > 127;
}

/* Cuts " AS name" off the end of a trimmed text, and returns the name; or NULL. */
static const char *cut_alias(arena *a, char *text) {
    for (char *at = text; *at; at++) {
        if (at == text || is_name_byte(at[-1]) || strncasecmp(at, "AS", 2) != 0 ||
            is_name_byte(at[2]))
            continue;
        const char *rest = text_trim(a, at + 2), *name = sql_unquote_name(a, rest), *end = rest;
        while (is_name_byte(*end))
            end++;
        if (*name && (name != rest || !*end)) {
            *at = '\0';
            return name;
        }
    }
    return NULL;
}

static int find_column(arena *a, const column *parent, const char *typed) {
    const char *name = sql_unquote_name(a, text_trim(a, typed));
    for (size_t i = 0; i < parent->child_count; i++)
        if (strcasecmp(parent->children[i].name, name) == 0)
            return (int)i;
    return -1;
}

/* Takes over names and types, and nothing else. */
static column renumbered(arena *a, const column *c, int64_t *next_id) {
    column copy = {.id = (*next_id)++, .name = c->name, .type = c->type};
    copy.children = NEW_ARRAY(a, column, c->child_count);
    for (; copy.child_count < c->child_count; copy.child_count++)
        copy.children[copy.child_count] = renumbered(a, &c->children[copy.child_count], next_id);
    return copy;
}

static column take_plain(selection *s, arena *a, size_t position) {
    const column *source = &s->source_columns->children[position];
    add_input(s, a, (int64_t)position);
    LIST_ADD(a, &s->values, sql_quote_name(a, source->name));
    return *source;
}

static status take_item(column *out, compiler *c, selection *s, share_text item, error *err) {
    arena *a = c->arena;
    char *text = text_trim(a, item.text);
    const char *alias = find_column(a, s->source_columns, text) < 0 ? cut_alias(a, text) : NULL;
    const int plain = find_column(a, s->source_columns, text);
    if (plain >= 0) {
        *out = take_plain(s, a, (size_t)plain);
        out->name = alias ? alias : out->name;
        LIST_ADD(a, &s->named, (int64_t)s->columns.child_count);
        return OK;
    }
    expression e;
    TRY(check(&e, c, s, (share_text){text, item.place}, err));
    if (!alias) /* the name that DuckDB would give it shows the expression */
        return fail(err, INVALID, "%s: an expression needs a name; end it with AS name",
                    item.place);
    *out = (column){.name = alias};
    if (!e.type || !column_from_sql_type(out, a, e.type))
        return fail(err, INVALID, "%s: %s has a type that a DuckLake cannot hold; cast it",
                    item.place, alias);
    LIST_ADD(a, &s->values, e.sql);
    return OK;
}

static status take_columns(compiler *c, selection *s, const share_table *t, error *err) {
    arena *a = c->arena;
    const size_t count = t->columns.count ? t->columns.count : s->source_columns->child_count;
    s->columns = (column){.id = NONE, .type = "struct", .children = NEW_ARRAY(a, column, count)};
    int64_t next_id = 1;
    for (size_t i = 0; i < count; i++) {
        column taken;
        if (t->columns.count)
            TRY(take_item(&taken, c, s, t->columns.items[i], err));
        else
            taken = take_plain(s, a, i);
        if (find_column(a, &s->columns, sql_quote_name(a, taken.name)) >= 0)
            return fail(err, INVALID, "%s: two columns are called %s; rename one with AS", s->place,
                        taken.name);
        s->columns.children[s->columns.child_count++] = renumbered(a, &taken, &next_id);
    }
    return column_check(&s->columns, true, err);
}

static status find_table(selection *s, arena *a, lake *source, const char *typed, int64_t head,
                         error *err) {
    lineage found;
    const status result = lake_trace_table(&found, a, source, typed, head, err);
    if (result == NOT_FOUND || result == INVALID)
        return fail(err, INVALID, "%s: %s", s->place, arena_strdup(a, err->message));
    TRY(result);
    const lake_table *table = lake_find_table(source, found.source_id);
    if (!table)
        return fail(err, FAILED, "%s was created just now; publish again", found.full_name);
    s->full_name = found.full_name;
    s->name = found.name;
    s->schema = arena_strndup(a, s->full_name, strlen(s->full_name) - strlen(s->name) - 1);
    TRY(lake_read_layout(&s->layout, a, source, table, err));
    return layout_columns(&s->source_columns, s->layout, layout_era_at(s->layout, head), err);
}

static status compile(compiler *c, selection *s, const share_table *t, error *err) {
    c->row = (row_type){0};
    for (size_t i = 0; i < s->source_columns->child_count; i++) {
        const column *child = &s->source_columns->children[i];
        LIST_ADD(c->work, &c->row, (typed_name){child->name, column_sql_type(c->work, child)});
    }
    TRY(take_columns(c, s, t, err));
    if (!t->where.text)
        return OK;
    expression e;
    TRY(check(&e, c, s, t->where, err));
    if (!text_equal(e.type, "BOOLEAN"))
        return fail(err, INVALID, "%s: where is not true or false; compare something, as in id = 7",
                    t->where.place);
    s->condition = e.sql;
    return OK;
}

status selections_make(selection_list *out, arena *a, lake *source, const share_spec *share,
                       int64_t head, error *err) {
    *out = (selection_list){0};
    SCRATCH(work);
    compiler c = {.arena = a, .work = work, .share = share};
    TRY(lake_load_tables(source, err));
    for (size_t i = 0; i < share->tables.count; i++) {
        const share_table *t = &share->tables.items[i];
        selection s = {.place = t->name.place, .condition = "true"};
        TRY(find_table(&s, a, source, t->name.text, head, err));
        for (size_t k = 0; k < i; k++)
            if (out->items[k].layout->table->id == s.layout->table->id)
                return fail(err, INVALID, "%s: the share names %s twice", s.place, s.full_name);
        TRY(compile(&c, &s, t, err));
        LIST_ADD(a, out, s);
    }
    return OK;
}

/* The name of a field, at any depth, that only `now` has; or NULL. */
static const char *gained_field(arena *a, const column *now, const column *before) {
    if (!column_is(before, now->type))
        return NULL;
    for (size_t i = 0; i < now->child_count; i++) {
        const column *child = &now->children[i];
        const int at = column_is(now, "struct")
                           ? find_column(a, before, sql_quote_name(a, child->name))
                           : (int)i;
        const char *gained = at < 0 ? child->name : gained_field(a, child, &before->children[at]);
        if (gained)
            return gained;
    }
    return NULL;
}

status selection_check_fields(const selection *s, const column *published, error *err) {
    SCRATCH(a);
    for (size_t i = 0; i < s->named.count; i++) {
        const size_t position = (size_t)s->named.items[i];
        const column *now = &s->columns.children[position];
        const char *name = sql_quote_name(a, now->name);
        const int at = find_column(a, published, name);
        const char *field = at < 0 ? NULL : gained_field(a, now, &published->children[at]);
        if (field)
            return fail(err, INVALID,
                        "%s: %s has gained the field %s, which is not shared yet; list the column "
                        "with the fields to share, which until now were: %s::%s AS %s",
                        s->place, now->name, field, s->values.items[position],
                        column_sql_type(a, &published->children[at]), name);
    }
    return OK;
}

static void add_text(buffer *b, const char *text) {
    buffer_append(b, text, strlen(text) + 1);
}

const char *selection_fingerprint(arena *a, const selection *s, const char *key, const char *salt) {
    SCRATCH(work);
    buffer all = {.arena = work};
    const table_layout *layout = s->layout;
    buffer_printf(&all, "%s %" PRId64 " %" PRId64 " ", salt, layout->table->id,
                  layout->eras.items[layout->eras.count - 1].begin);
    add_text(&all, key ? key : "");
    add_text(&all, s->full_name);
    add_text(&all, s->condition);
    for (size_t i = 0; i < s->values.count; i++) {
        add_text(&all, s->values.items[i]);
        add_text(&all, s->columns.children[i].name);
        add_text(&all, column_sql_type(work, &s->columns.children[i]));
    }
    return crypto_sha256_hex(a, all.data, all.bytes);
}

/* Looks up lost files in the backups, and spells the command for a POSIX shell, without secrets. */
#include "cli/mend_hint.h"

#include "backup/backed_up.h"
#include "backup/repository/open.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "lake/files/files.h"
#include "lake/files/locator.h"
#include "sql/address.h"

#include <ctype.h>
#include <string.h>

static bool is_plain(char c) {
    return ((unsigned char)c < 0x80 && isalnum((unsigned char)c)) || strchr("/._:,+@", c);
}

/* What the console would spell out cannot stand between quotes, so printf makes it. */
static const char *shell_word(arena *a, const char *text) {
    const bool printable = text_equal(utf8_printable(a, text), text);
    bool plain = *text != '\0';
    buffer word = {.arena = a};
    for (const char *c = text; *c; c++) {
        plain &= is_plain(*c) || *c == '-';
        if (!printable && !is_plain(*c))
            buffer_printf(&word, "\\%03o", (unsigned char)*c);
        else if (*c == '\'')
            buffer_add(&word, "'\\''");
        else
            buffer_add_byte(&word, (uint8_t)*c);
    }
    if (plain)
        return text;
    return printable ? arena_printf(a, "'%s'", buffer_text(&word))
                     : arena_printf(a, "\"$(printf '%s')\"", buffer_text(&word));
}

/* `withheld` is the variable that must now give a secret that the address had, or NULL. */
static const char *restore_command(const char **withheld, arena *a, const settings *s,
                                   const repository *r) {
    const option_slot *lake_slot = settings_slot(s, (const void *)&s->lake);
    const char *address = s->lake_name ? s->lake_name : s->lake;
    const char *to = shell_word(a, sql_address_without_secrets(withheld, a, address));
    if (lake_slot->source == FROM_ENVIRONMENT && *withheld) {
        to = arena_printf(a, "\"$%s\"", lake_slot->option->variable);
        *withheld = NULL;
    }
    buffer command = {.arena = a};
    buffer_printf(&command, "dredge restore --repo %s --to %s --missing-objects",
                  shell_word(a, repository_path(r)), to);
    const char *const *const passed_on[] = {&s->project_file, &s->metadata_schema, &s->data_path,
                                            &s->duckdb, &s->passphrase_file};
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        const option_slot *slot = settings_slot(s, (const void *)passed_on[i]);
        if (slot->source == FROM_FLAG)
            buffer_printf(&command, " --%s %s", slot->option->name, shell_word(a, slot->typed));
    }
    return command.data;
}

typedef struct lost_files {
    arena *arena;
    const check_result *found;
    locator *places;
    backup_lookup lookup;
} lost_files;

static void want_if_lost(lost_files *lost, const char *path, bool suspect) {
    if (!path || !(suspect || hash_set_has(&lost->found->missing_paths, hash_text(path)) ||
                   hash_set_has(&lost->found->damaged_paths, hash_text(path))))
        return;
    SCRATCH(a);
    const lake_place place = locator_place(lost->places, a, path);
    if (place.inside)
        backup_lookup_want(&lost->lookup, lost->arena, place.inside);
}

static status count_held(int64_t *held, arena *a, repository *r, lake *l, const check_result *found,
                         observer *o, error *err) {
    lost_files lost = {.arena = a, .found = found};
    TRY(locator_open(&lost.places, a, l, err));
    file_scan *scan;
    TRY(lake_scan_files(&scan, a, l, SCAN_HISTORY_TOO, err));
    for (;;) {
        const scanned_file *next;
        TRY(file_scan_next(&next, scan, err));
        if (!next)
            break;
        const data_file *f = &next->data;
        want_if_lost(&lost, f->file.path, false);
        const bool bad_deletes =
            f->file.path && hash_set_has(&found->paths_with_bad_deletes, hash_text(f->file.path));
        for (size_t i = 0; i < f->delete_files.count; i++)
            want_if_lost(&lost, f->delete_files.items[i].path, bad_deletes);
    }
    TRY(backup_lookup_run(&lost.lookup, a, r, l, o, err));
    *held = 0;
    for (size_t i = 0; i < lost.lookup.count; i++)
        *held += lost.lookup.items[i].backup_id != NULL;
    return OK;
}

void mend_hint_show(json_t *document, console *c, const settings *s, lake *l,
                    const check_result *found) {
    json_object_set_new(document, "restore_command", json_null());
    json_object_set_new(document, "files_in_backups", json_null());
    const int64_t lost = (int64_t)(found->missing_paths.count + found->damaged_paths.count +
                                   found->paths_with_bad_deletes.count);
    if (!lost)
        return;
    if (!s->repo) {
        console_result(c, STYLE_PLAIN, "If the lake has backups, check again with --repo PATH.", "",
                       "");
        return;
    }
    SCRATCH(a);
    repository *r;
    int64_t held;
    error err;
    if (repository_open_named(&r, a, s, false, &err) != OK ||
        count_held(&held, a, r, l, found, s->observer, &err) != OK) {
        console_notice(c, NOTICE_INFO, NULL,
                       arena_printf(a, "cannot tell what the backups hold: %s", err.message));
        return;
    }
    json_set_integer(document, "files_in_backups", held);
    const char *share =
        arena_printf(a, "The backups hold %s of %s.", held ? format_count(a, held) : "none",
                     format_noun(a, MAX(lost, held), "missing or damaged file"));
    if (!held) {
        console_result(c, STYLE_PLAIN, share, "", "");
        return;
    }
    const char *withheld, *command = restore_command(&withheld, a, s, r);
    json_object_set_new(document, "restore_command", json_text(command));
    console_result(
        c, STYLE_PLAIN, share,
        withheld ? arena_printf(a, " With the address's secret in %s, mend the lake by:", withheld)
                 : " Mend the lake by:",
        "");
    console_result(c, STYLE_STRONG, arena_printf(a, "  %s", command), "", "");
}

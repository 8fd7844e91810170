/* Runs a command and prints its document; and the list of commands. */
#include "cli/command.h"

#include "report/setting.h"
#include "sql/duckdb/extras.h"

/* `document` may have its own. */
static void put_shared_members(json_stream *json, const json_t *document, const settings *s) {
    if (s->lake_label && !json_object_get(document, "lake"))
        json_stream_put(json, "lake", json_text(s->lake_label));
    if (settings_slot(s, &s->dry_run) && !json_object_get(document, "dry_run"))
        json_stream_put(json, "dry_run", json_boolean(s->dry_run));
    if (s->in_force.count && !json_object_get(document, "settings"))
        setting_list_write(&s->in_force, json);
}

status command_run(const command *cmd, settings *s, console *c, bool refused, error *err) {
    sql_duckdb_choose(s->duckdb);
    s->observer = relay_open(s->arena, c);
    if (cmd->run)
        return cmd->run(s, c, refused, err);
    json_t *document = json_object();
    arena a = {0};
    const status outcome = refused ? error_code(err) : cmd->answer(document, &a, s, c, err);
    arena_free(&a);
    if (console_config_of(c)->json) {
        json_stream json = console_begin_document(c, outcome == OK ? NULL : err);
        put_shared_members(&json, document, s);
        json_stream_put_members(&json, json_incref(document));
        json_stream_close(&json, '}');
    }
    json_decref(document);
    return outcome;
}

/* The list of commands. `X(name)` stands for the `name_command` that some file here defines. */

/* clang-format off */
#define COMMANDS(X) \
    X(maintain) \
    X(status) \
    X(policy) \
    X(pin) \
    X(unpin) \
    X(queue) \
    X(check) \
    X(doctor) \
    X(backup) \
    X(backups) \
    X(restore) \
    X(copy) \
    X(drill) \
    X(log) \
    X(revert) \
    X(rollback) \
    X(erase) \
    X(publish) \
    X(init) \
    X(run) \
    X(runs) \
    X(serve) \
    X(plan) \
    X(work) \
    X(commit) \
    X(completion) \
    X(manual) \
    /* each line above ends in a backslash */
/* clang-format on */

#define DECLARE(name) extern const command name##_command;
#define POINT_AT(name) &name##_command,

COMMANDS(DECLARE)

const command *const all_commands[] = {COMMANDS(POINT_AT) NULL};

/* dredge queue */
#include "cli/command.h"

#include "backup/repository/open.h"
#include "base/units.h"
#include "lake/files/marker.h"
#include "maintain/sweep.h"
#include "report/console.h"
#include "report/queue_report.h"

typedef struct queue_settings {
    bool orphans, hold, release, put_back;
    const char *reason;
} queue_settings;

static const option_spec queue_options[] = {
    {.name = "orphans",
     .kind = OPT_SWITCH,
     OWN_FIELD(queue_settings, orphans),
     .help = "Also list the orphans, which the sweep takes once they are old enough."},
    {.name = "hold",
     .kind = OPT_SWITCH,
     OWN_FIELD(queue_settings, hold),
     .help = "Stop expiry, cleanup and the sweep, also in a run that is under way."},
    {.name = "reason",
     .value_name = "TEXT",
     .kind = OPT_TEXT,
     OWN_FIELD(queue_settings, reason),
     .help = "With --hold, what to tell whoever meets it."},
    {.name = "release",
     .kind = OPT_SWITCH,
     OWN_FIELD(queue_settings, release),
     .help = "End the hold. If the data path's marker names another catalog, take the path over."},
    {.name = "put-back",
     .kind = OPT_SWITCH,
     OWN_FIELD(queue_settings, put_back),
     .help = "Give the swept orphans that are still queued their names again."},
    {0},
};

static status check_flags(const queue_settings *own, error *err) {
    if (own->hold && own->release)
        return fail(err, INVALID, "--hold and --release contradict each other; give one of them");
    if (own->reason && !own->hold)
        return fail(err, INVALID, "--reason belongs to a hold; add --hold, or leave it out");
    return OK;
}

/* Before the hold ends, or the next run would place it again. */
static status take_over(lake *l, console *c, error *err) {
    lake_marker marker;
    TRY(lake_read_marker(&marker, l->arena, l, err));
    if (!marker.rival)
        return OK;
    if (lake_write_marker(&marker, l, err) != OK)
        return fail_within(err, "the hold stays, as the data path cannot be taken over");
    console_result(c, STYLE_WARNING, "Took the data path over.",
                   " Files that only another catalog knows are now orphans.", "");
    return OK;
}

static status put_back(queue_report *q, lake *l, console *c, error *err) {
    TRY(sweep_put_back(&q->put_back, l, relay_open(l->arena, c), err));
    console_result(
        c, STYLE_GOOD,
        arena_printf(l->arena, "Put back %s.", format_noun(l->arena, q->put_back, "file")),
        q->put_back ? " If they are another lake's, maintain that one before this, so "
                      "that its marker protects them."
                    : "",
        "");
    return OK;
}

static status change_hold(lake *l, const queue_settings *own, console *c, error *err) {
    lake_hold before;
    TRY(lake_read_hold(&before, l->arena, l, err));
    if (own->release && before.reason)
        TRY(take_over(l, c, err));
    if (own->hold)
        TRY(lake_place_hold(l, own->reason ? own->reason : "", err));
    else if (before.reason)
        TRY(lake_release_hold(l, err));
    if (own->hold && before.reason)
        console_result(c, STYLE_PLAIN, "", "The earlier hold stays as it is.", "");
    else if (own->release && before.reason)
        console_result(c, STYLE_GOOD, "Released the hold.",
                       " The next maintenance deletes what is due.", "");
    else if (own->release)
        console_result(c, STYLE_PLAIN, "", "There was no hold.", "");
    return OK;
}

/* `files` may be NULL. */
static status want_files(backup_lookup *h, arena *a, spool *files, error *err) {
    if (!files)
        return OK;
    for (reviewed_file file; review_next(&file, files);)
        if (file.inside)
            backup_lookup_want(h, a, file.inside);
    return spool_rewind(files, err);
}

static status consult_backups(queue_report *q, settings *s, lake *l, console *c, error *err) {
    arena *a = s->arena;
    repository *r;
    /* A project names its repository before the first backup has made it. */
    const bool may_be_new = settings_slot(s, (const void *)&s->repo)->source == FROM_PROJECT;
    TRY(repository_open_named(&r, a, s, may_be_new, err));
    q->repository = repository_path(r);
    TRY(want_files(&q->backups, a, q->files, err));
    TRY(want_files(&q->backups, a, q->orphans, err));
    return backup_lookup_run(&q->backups, a, r, l, relay_open(a, c), err);
}

static status review_lake(queue_report *q, arena *lake_memory, settings *s, console *c,
                          error *err) {
    const queue_settings *own = s->own;
    const bool changes = own->hold || own->release;
    TRY(check_flags(own, err));
    lake *l;
    const lake_mode mode = changes ? LAKE_WRITE : LAKE_READ;
    TRY(policy_open_lake(&l, lake_memory, s, own->put_back ? LAKE_MAINTAIN : mode, err));
    q->lake_label = s->lake_label;
    q->data_path = arena_strdup(s->arena, l->data_path);
    if (changes)
        TRY(change_hold(l, own, c, err));
    if (own->put_back)
        TRY(put_back(q, l, c, err));
    TRY(lake_read_hold(&q->hold, s->arena, l, err));
    if ((changes || own->put_back) && !s->json && !own->orphans)
        return OK;
    TRY(review_queue(&q->files, s->arena, l, err));
    if (own->orphans)
        TRY(review_orphans(&q->orphans, s->arena, l, err));
    if (!s->repo || consult_backups(q, s, l, c, err) == OK)
        return OK;
    if (settings_given(s, (const void *)&s->repo) || err->code == INTERRUPTED)
        return error_code(err);
    q->repository = NULL; /* nobody asked for it, so the list is still worth having */
    console_notice(c, NOTICE_NO_BACKUP, NULL, err->message);
    return OK;
}

static status run(settings *s, console *c, bool refused, error *err) {
    queue_report q = {0};
    arena lake_memory = {0}; /* freed first, so that a slow reader of the list holds no lock */
    const status outcome = refused ? error_code(err) : review_lake(&q, &lake_memory, s, c, err);
    arena_free(&lake_memory);
    if (console_config_of(c)->json)
        queue_write_document(c, &q, outcome == OK ? NULL : err);
    else if (outcome == OK)
        queue_print(c, &q);
    return outcome;
}

const command queue_command = {
    .name = "queue",
    .options = {{lake_options, queue_options, repo_options, attach_options, engine_options},
                sizeof(queue_settings)},
    .summary = "List the files that await deletion, hold deletions, or undo a sweep",
    .description = "With a repository, it says which of the files are backed up. A hold binds\n"
                   "both of dredge's engines; DuckLake's own CHECKPOINT does not know of it.\n",
    .closing = "Examples:\n"
               "  dredge queue lake.ducklake --hold --reason 'the import went wrong'\n"
               "  dredge queue lake.ducklake --orphans --repo /backups/lake\n"
               "  dredge queue lake.ducklake --release\n"
               "  dredge queue lake.ducklake --put-back\n",
    .run = run,
};

/* `retain.snapshots`. A run that succeeded has the pin "job:NAME:N@TAG". While a run goes on, what
 * it saw is shielded from its own maintenance by "job:NAME:N@TAG:unfinished". A new pin is always
 * made before an old one goes, so a crash leaves one too many, which the next good run removes. */
#include "base/crypto.h"
#include "base/file.h"
#include "base/text.h"
#include "jobs/job_run.h"
#include "os/disk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *unfinished_name(arena *a, const pin_owner *owner) {
    const job_run *r = owner->run;
    return arena_printf(a, "job:%s:%" PRId64 "@%s" PIN_UNFINISHED, r->job->name, r->record.number,
                        owner->tag);
}

static bool has_pin(const pin_list *pins, const char *name) {
    for (size_t i = 0; i < pins->count; i++)
        if (text_equal(pins->items[i].name, name))
            return true;
    return false;
}

/* Where the history is lost, as in a fresh container, numbers repeat: run 1 then pins "1.2". */
static status pin_finished(const char **name, lake *l, arena *a, const pin_owner *owner,
                           error *err) {
    const job_run *r = owner->run;
    pin_list pins;
    TRY(lake_read_pins(&pins, a, l, err));
    const char *start = arena_printf(a, "job:%s:%" PRId64, r->job->name, r->record.number);
    *name = arena_printf(a, "%s@%s", start, owner->tag);
    for (size_t repeat = 2; has_pin(&pins, *name); repeat++)
        *name = arena_printf(a, "%s.%zu@%s", start, repeat, owner->tag);
    lake_pin made;
    return lake_add_pin(&made, l, *name, r->record.snapshot.after, err);
}

static status unpin(lake *l, const char *name, error *err) {
    lake_pin removed;
    const status result = lake_remove_pin(&removed, l, name, err);
    return result == NOT_FOUND ? OK : result;
}

/* The name may be in use: by an earlier step, or by a run whose history was deleted. */
static status pin_afresh(lake *l, arena *a, const char *name, error *err) {
    pin_list pins;
    TRY(lake_read_pins(&pins, a, l, err));
    if (has_pin(&pins, name))
        TRY(unpin(l, name, err));
    lake_pin made;
    return lake_add_pin(&made, l, name, NONE, err);
}

static int compare_newest_first(const void *left, const void *right) {
    const lake_pin *x = left, *y = right;
    return x->snapshot != y->snapshot ? COMPARE(y->snapshot, x->snapshot)
                                      : COMPARE(y->pinned_us, x->pinned_us);
}

/* Leaves `own`, and enough pins of the last good runs to make up retain.snapshots. */
static status release_older(lake *l, arena *a, job_run *r, const pin_owner *owner, const char *own,
                            error *err) {
    pin_list pins;
    TRY(lake_read_pins(&pins, a, l, err));
    LIST_SORT(&pins, compare_newest_first);
    int64_t kept = 1;
    for (size_t i = 0; i < pins.count; i++) {
        lake_pin pin = pins.items[i];
        if (!pin_owner_owns(owner, &pin) || text_equal(pin.name, own))
            continue;
        const bool finished = !text_ends_with(pin.name, PIN_UNFINISHED);
        if (finished && kept++ < r->job->retain_snapshots)
            continue;
        TRY(unpin(l, pin.name, err));
        pin.name = arena_strdup(r->arena, pin.name);
        if (!pin.lost)
            LIST_ADD(r->arena, &r->lake.released, pin);
    }
    return OK;
}

static bool only_maintenance_is_left(const step_run *step) {
    const job_spec *job = step->run->job;
    for (size_t i = step->index; i < job->steps.count; i++)
        if (job->steps.items[i].phase != PHASE_ON_FAILURE &&
            !text_equal(job->steps.items[i].key, "maintain"))
            return false;
    return true;
}

/* An old pin would hold a whole copy of each rebuilt table through this maintenance. It may go
 * early only when all of the run's own work has succeeded. */
static status shield(arena *a, const step_run *step, error *err) {
    job_run *r = step->run;
    lake *l;
    TRY(job_lake_open(&l, a, r, LAKE_WRITE, err));
    pin_owner owner;
    TRY(pin_owner_open(&owner, a, r, err));
    const char *own = unfinished_name(a, &owner);
    TRY(pin_afresh(l, a, own, err));
    r->lake.has_pins = true;
    return only_maintenance_is_left(step) ? release_older(l, a, r, &owner, own, err) : OK;
}

status job_pins_before_maintain(const step_run *step, error *err) {
    if (!step->run->job->retain_snapshots || step->run->failed_step)
        return OK;
    SCRATCH(a);
    const status result = shield(a, step, err);
    return result == OK ? OK : fail_within(err, "cannot pin the run's snapshot");
}

/* If maintenance has expired a released snapshot before it failed, this run's stands in for it. */
static status take_back(lake *l, job_run *r, const char *own, error *err) {
    bool all_are_back = true;
    for (size_t i = 0; i < r->lake.released.count; i++) {
        const lake_pin *old = &r->lake.released.items[i];
        lake_pin made;
        const status result = lake_add_pin(&made, l, old->name, old->snapshot, err);
        if (result != OK && result != NOT_FOUND)
            return result;
        if (result == NOT_FOUND)
            transcript_say(r->transcript, STYLE_WARNING,
                           "The snapshot of %s has expired, so %s stays in its place", old->name,
                           own);
        all_are_back &= result == OK;
    }
    return all_are_back ? unpin(l, own, err) : OK;
}

static status settle(arena *a, job_run *r, error *err) {
    lake *l;
    TRY(job_lake_open(&l, a, r, LAKE_WRITE, err));
    pin_owner owner;
    TRY(pin_owner_open(&owner, a, r, err));
    if (r->record.state == RUN_SUCCEEDED) {
        const char *own = NULL;
        if (r->job->retain_snapshots)
            TRY(pin_finished(&own, l, a, &owner, err));
        TRY(release_older(l, a, r, &owner, own, err));
    } else {
        TRY(take_back(l, r, unfinished_name(a, &owner), err));
    }
    pin_list pins;
    TRY(lake_read_pins(&pins, a, l, err));
    return pin_owner_save(&owner, &pins, err);
}

status job_pins_settle(job_run *r, error *err) {
    const bool pins_anew = r->record.state == RUN_SUCCEEDED && r->job->retain_snapshots;
    if (!r->lake.settings || r->request.dry_run || !(pins_anew || r->lake.has_pins))
        return OK;
    SCRATCH(a);
    const status result = settle(a, r, err);
    return result == OK ? OK : fail_within(err, "cannot update the pins of retain.snapshots");
}

/* Whose pin it is. Projects that share a lake may give their jobs one name, so a job releases only
 * what it can show to be its own:
 * - a pin with its tag, which needs no stored state and so outlives a container;
 * - one that it noted after its last run, as the tag changes when the project moves or is edited;
 * - one without a tag, if the record of that very run shows that the run made it. */

#define NOTE_FILE ".pins.json"
#define DIGITS "0123456789"

enum {
    NOTE_FORMAT = 1,
    MOST_NOTE_BYTES = 16 << 20,
    TAG_DIGITS = 8,
};

/* Of "job:NAME:N[.REPEAT][@TAG][:unfinished]". */
typedef struct pin_parts {
    int64_t number;
    const char *tag; /* where it starts in the name, or NULL */
    bool unfinished;
} pin_parts;

static bool split_name(pin_parts *out, const char *name, const char *job) {
    if (!text_starts_with(name, "job:") || !text_starts_with(name + strlen("job:"), job))
        return false;
    const char *rest = name + strlen("job:") + strlen(job);
    if (*rest++ != ':' || !strspn(rest, DIGITS))
        return false;
    *out = (pin_parts){.number = strtoll(rest, NULL, 10)};
    const char *mark = rest + strspn(rest, DIGITS ".");
    if (*mark == '@' && strspn(mark + 1, DIGITS "abcdef") == TAG_DIGITS)
        out->tag = mark + 1;
    rest = out->tag ? out->tag + TAG_DIGITS : rest + strspn(rest, DIGITS);
    out->unfinished = text_equal(rest, PIN_UNFINISHED);
    return !*rest || out->unfinished;
}

bool pin_is_of_job(const lake_pin *pin, const char *job) {
    pin_parts parts;
    return split_name(&parts, pin->name, job);
}

/* The folder alone would not do, as containers give different projects the same one. */
static const char *make_tag(arena *a, const project *p, const job_spec *job) {
    buffer traits = {.arena = a};
    buffer_add(&traits, p->id ? p->id : p->folder);
    for (size_t i = 0; !p->id && i < job->steps.count; i++) {
        const step_spec *step = &job->steps.items[i];
        buffer_printf(&traits, "\n%s:%s", step->key, step->target ? step->target : "");
    }
    for (size_t i = 0; !p->id && i < job->params.count; i++)
        buffer_printf(&traits, "\n%s=%s", job->params.items[i].name, job->params.items[i].value);
    return arena_strndup(a, crypto_sha256_hex(a, traits.data, traits.bytes), TAG_DIGITS);
}

/* Whether the note was copied with its project, and the original still stands where it was. */
static bool is_copy(arena *a, const char *note, const char *written_in, const char *job) {
    const char *original = history_job_file(a, &(project){.folder = written_in}, job, NOTE_FILE);
    struct stat ours, theirs;
    return stat(original, &theirs) == 0 && stat(note, &ours) == 0 &&
           (ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino);
}

status pin_owner_open(pin_owner *out, arena *a, const job_run *r, error *err) {
    *out = (pin_owner){.run = r, .tag = make_tag(a, r->project, r->job)};
    const char *path = history_job_file(a, r->project, r->job->name, NOTE_FILE), *folder;
    char *text;
    const status read = file_read_text(&text, a, path, MOST_NOTE_BYTES, err);
    if (read != OK)
        return read == NOT_FOUND ? OK : read;
    json_t *note = json_loads(text, 0, NULL), *pins;
    json_release_with(a, note);
    int format;
    if (json_unpack(note, "{sissso}", "format", &format, "folder", &folder, "pins", &pins) != 0 ||
        format != NOTE_FORMAT)
        return fail(err, UNSUPPORTED, "%s is damaged or from a newer dredge; upgrade, or remove it",
                    path);
    out->earlier = is_copy(a, path, folder, r->job->name) ? NULL : pins;
    return OK;
}

static bool run_made_pin(const job_run *r, const pin_parts *parts, const lake_pin *pin) {
    SCRATCH(a);
    run_record run;
    error gone;
    return history_read(&run, a, r->project, r->job->name, parts->number, &gone) == OK &&
           pin->pinned_us >= run.started_us && pin->pinned_us - run.started_us <= run.duration_us &&
           (parts->unfinished || pin->snapshot == run.snapshot.after);
}

bool pin_owner_owns(const pin_owner *owner, const lake_pin *pin) {
    pin_parts parts;
    if (!split_name(&parts, pin->name, owner->run->job->name))
        return false;
    const pin_list *released = &owner->run->lake.released; /* and perhaps taken back since */
    for (size_t i = 0; i < released->count; i++)
        if (text_equal(released->items[i].name, pin->name) &&
            released->items[i].snapshot == pin->snapshot)
            return true;
    const json_t *noted = json_object_get(owner->earlier, pin->name);
    if (noted && json_integer_value(noted) == pin->snapshot)
        return true;
    return parts.tag ? text_starts_with(parts.tag, owner->tag)
                     : run_made_pin(owner->run, &parts, pin);
}

static void tell_of_others(const job_run *r, const text_list *names) {
    if (!names->count)
        return;
    transcript_say(r->transcript, STYLE_WARNING,
                   "Pins of a job of this name that are not known to be this project's: %zu, such "
                   "as %s. They stay, and keep their files; if no other project needs them, "
                   "release them with `dredge unpin %s NAME`",
                   names->count, names->items[0], r->job->lake);
}

status pin_owner_save(const pin_owner *owner, const pin_list *pins, error *err) {
    SCRATCH(a);
    const job_run *r = owner->run;
    json_t *own = json_object();
    text_list others = {0};
    for (size_t i = 0; i < pins->count; i++) {
        const lake_pin *pin = &pins->items[i];
        if (pin_owner_owns(owner, pin))
            json_object_set_new(own, pin->name, json_integer(pin->snapshot));
        else if (pin_is_of_job(pin, r->job->name))
            LIST_ADD(a, &others, pin->name);
    }
    tell_of_others(r, &others);
    json_t *note = json_pack("{sisoso}", "format", NOTE_FORMAT, "folder",
                             json_text(r->project->folder), "pins", own);
    json_release_with(a, note);
    char *text = json_dumps(note, JSON_INDENT(2));
    if (!text)
        return fail(err, FAILED, "out of memory");
    arena_defer(a, free, text);
    return disk_replace(history_job_file(a, r->project, r->job->name, NOTE_FILE), text,
                        REPLACE_DURABLE, err);
}

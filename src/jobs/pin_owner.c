/* Whose pin it is. Projects that share a lake may give their jobs one name, so a job releases only
 * what it can show to be its own:
 * - a pin with its tag, which needs no stored state and so outlives a container;
 * - one that it noted after its last run, as the tag changes when the project moves or is edited;
 * - one without a tag, if the record of that very run shows that the run made it. */
#include "jobs/job_run.h"

#include "base/crypto.h"
#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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
    return history_replace_file(a, history_job_file(a, r->project, r->job->name, NOTE_FILE), text,
                                true, err);
}

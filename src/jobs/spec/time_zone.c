#include "jobs/spec/time_zone.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum {
    STEP_S = 3 * 86400, /* no zone changes and changes back within that */
    MOST_STEPS = 10,
};

struct time_zone {
    const char *tz; /* the value of TZ; NULL for UTC */
};

/* The C library would take any other file for UTC. */
static bool is_zone_file(const char *path) {
    char magic[4];
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    const bool found = fread(magic, sizeof magic, 1, file) == 1 && !memcmp(magic, "TZif", 4);
    fclose(file);
    return found;
}

/* The folder's entry of this name in any case, or else one that is close to it, or NULL. */
static const char *nearest_entry(arena *a, const char *folder, const char *name) {
    DIR *entries = opendir(folder);
    if (!entries)
        return NULL;
    suggestion near = {.typed = name};
    const char *same = NULL;
    for (const struct dirent *entry; !same && (entry = readdir(entries));) {
        if (entry->d_name[0] == '.')
            continue;
        if (strcasecmp(entry->d_name, name) == 0)
            same = arena_strdup(a, entry->d_name);
        else
            suggestion_offer(&near, arena_strdup(a, entry->d_name));
    }
    closedir(entries);
    return same ? same : near.best;
}

/* Made of folder entries only, so that it cannot lead out of `root`. */
static const char *nearest_name(arena *a, const char *root, const char *name) {
    buffer found = {.arena = a};
    char *rest = arena_strdup(a, name);
    for (const char *part; (part = strsep(&rest, "/"));) {
        const char *entry =
            nearest_entry(a, arena_printf(a, "%s/%s", root, buffer_text(&found)), part);
        if (!entry)
            return NULL;
        buffer_separate(&found, "/");
        buffer_add(&found, entry);
    }
    return buffer_text(&found);
}

status time_zone_open(const time_zone **out, arena *a, const char *name, error *err) {
    SCRATCH(temporary);
    time_zone *zone = NEW(a, time_zone);
    *out = zone;
    name = text_trim(temporary, name);
    if (strcasecmp(name, "UTC") == 0 || strcasecmp(name, "Etc/UTC") == 0)
        return OK;
    const char *root = getenv("TZDIR");
    if (!root || !*root)
        root = "/usr/share/zoneinfo";
    if (!nearest_entry(temporary, root, "Etc"))
        return fail(err, INVALID,
                    "the time zone '%s' needs the zone files, which are not in %s; install "
                    "tzdata, set TZDIR, or use UTC",
                    name, root);
    const char *near = nearest_name(temporary, root, name);
    if (!near || !is_zone_file(arena_printf(temporary, "%s/%s", root, near)))
        return fail(err, INVALID, "'%s' is not a time zone; give a name like Europe/Berlin or UTC",
                    name);
    if (strcasecmp(near, name) != 0)
        return fail(err, INVALID, "'%s' is not a time zone; did you mean %s?", name, near);
    zone->tz = arena_printf(a, ":%s", near);
    return OK;
}

static void set_tz(const char *value) {
    if (value)
        setenv("TZ", value, 1);
    else
        unsetenv("TZ");
    tzset();
}

static int64_t offset_at(time_t time) {
    struct tm local;
    return localtime_r(&time, &local) ? local.tm_gmtoff : 0;
}

zone_span time_zone_span(const time_zone *zone, int64_t time_s) {
    if (!zone->tz)
        return (zone_span){0, INT64_MAX};
    SCRATCH(a);
    const char *own = arena_strdup(a, getenv("TZ"));
    set_tz(zone->tz);
    zone_span span = {offset_at(time_s), time_s + STEP_S};
    for (int step = 1; step < MOST_STEPS && offset_at(span.until_s) == span.offset_s; step++)
        span.until_s += STEP_S;
    const bool changes = offset_at(span.until_s) != span.offset_s;
    for (int64_t same_s = span.until_s - STEP_S; changes && span.until_s - same_s > 1;) {
        const int64_t middle_s = same_s + (span.until_s - same_s) / 2;
        *(offset_at(middle_s) == span.offset_s ? &same_s : &span.until_s) = middle_s;
    }
    set_tz(own);
    return span;
}

char *time_zone_format(arena *a, const time_zone *zone, int64_t time_us) {
    const int64_t time_s = time_us / SECOND_US;
    const time_t shown = time_s + time_zone_span(zone, time_s).offset_s;
    struct tm local = {0};
    gmtime_r(&shown, &local);
    char text[64] = "";
    strftime(text, sizeof text, "%a %Y-%m-%d %H:%M", &local);
    return arena_strdup(a, text);
}

/* The files are TZif of version 2 or later (RFC 8536): a table of changes, then a yearly rule. */
#include "jobs/spec/time_zone.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum {
    HOUR_S = 3600,
    DAY_S = 86400,
    HEADER_BYTES = 44,
    MOST_FILE_BYTES = 65536
};

typedef struct change {
    int64_t time_s, offset_s;
} change;

/* "M3.5.0/2": the last Sunday of March, at two. */
typedef struct yearly_date {
    int64_t month, week, weekday, time_s;
} yearly_date;

struct time_zone {
    int64_t first_offset_s;
    LIST(change) changes;
    bool has_summer; /* by the rule, which holds after the last change */
    int64_t winter_offset_s, summer_offset_s;
    yearly_date summer_starts, summer_ends;
};

static bool skip(const char **at, char expected) {
    const bool found = **at == expected;
    *at += found;
    return found;
}

static bool read_number(int64_t *out, const char **at) {
    const char *start = *at;
    for (*out = 0; isdigit((unsigned char)**at) && *at - start < 3; ++*at)
        *out = *out * 10 + (**at - '0');
    return *at > start;
}

static bool read_clock(int64_t *seconds, const char **at) {
    const int sign = skip(at, '-') ? -1 : 1;
    skip(at, '+');
    *seconds = 0;
    for (int unit_s = HOUR_S; unit_s == HOUR_S || (unit_s > 0 && skip(at, ':')); unit_s /= 60) {
        int64_t part;
        if (!read_number(&part, at))
            return false;
        *seconds += part * unit_s * sign;
    }
    return true;
}

static void skip_abbreviation(const char **at) {
    if (skip(at, '<')) {
        *at += strcspn(*at, ">");
        skip(at, '>');
    }
    while (isalpha((unsigned char)**at))
        ++*at;
}

static bool read_date(yearly_date *date, const char **at) {
    date->time_s = 2 * HOUR_S;
    return skip(at, ',') && skip(at, 'M') && read_number(&date->month, at) && skip(at, '.') &&
           read_number(&date->week, at) && skip(at, '.') && read_number(&date->weekday, at) &&
           (!skip(at, '/') || read_clock(&date->time_s, at));
}

/* "CET-1CEST,M3.5.0,M10.5.0/3", whose offsets count westwards. */
static bool read_rule(time_zone *zone, const char *at) {
    int64_t west_s;
    if (*at == '\n')
        return true;
    skip_abbreviation(&at);
    if (!read_clock(&west_s, &at))
        return false;
    if (*at == '\n')
        return true;
    zone->has_summer = true;
    zone->winter_offset_s = -west_s;
    west_s -= HOUR_S;
    skip_abbreviation(&at);
    if (*at != ',' && !read_clock(&west_s, &at))
        return false;
    zone->summer_offset_s = -west_s;
    return read_date(&zone->summer_starts, &at) && read_date(&zone->summer_ends, &at);
}

static uint64_t big_endian(const uint8_t *at, size_t bytes) {
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value = value << 8 | at[i];
    return value;
}

typedef struct block {
    const uint8_t *data;
    uint64_t times, types, bytes;
} block;

static bool read_block(block *b, const uint8_t *at, const uint8_t *end, uint64_t time_bytes) {
    if (end - at < HEADER_BYTES || memcmp(at, "TZif", 4) != 0 || at[4] < '2')
        return false;
    *b = (block){at + HEADER_BYTES, big_endian(at + 32, 4), big_endian(at + 36, 4), 0};
    b->bytes = b->times * (time_bytes + 1) + b->types * 6 + big_endian(at + 20, 4) +
               big_endian(at + 24, 4) + big_endian(at + 28, 4) * (time_bytes + 4) +
               big_endian(at + 40, 4);
    return b->types > 0 && b->bytes <= (uint64_t)(end - b->data);
}

/* A zero byte follows `end`. */
static bool read_zone(time_zone *zone, arena *a, const uint8_t *at, const uint8_t *end) {
    block b;
    if (!read_block(&b, at, end, 4) || !read_block(&b, b.data + b.bytes, end, 8))
        return false;
    const uint8_t *type_of = b.data + b.times * 8, *types = type_of + b.times;
    zone->first_offset_s = (int32_t)big_endian(types, 4);
    for (uint64_t i = 0; i < b.times; i++) {
        const change next = {.time_s = (int64_t)big_endian(b.data + i * 8, 8)};
        if (type_of[i] >= b.types || (i > 0 && next.time_s <= zone->changes.items[i - 1].time_s))
            return false;
        LIST_ADD(a, &zone->changes, next);
        zone->changes.items[i].offset_s = (int32_t)big_endian(types + type_of[i] * 6, 4);
    }
    const char *rule = (const char *)b.data + b.bytes;
    return skip(&rule, '\n') && read_rule(zone, rule);
}

static bool load(time_zone *zone, arena *a, const char *path) {
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    SCRATCH(temporary);
    uint8_t *data = arena_alloc(temporary, MOST_FILE_BYTES + 1, 1);
    const size_t bytes = fread(data, 1, MOST_FILE_BYTES, file);
    fclose(file);
    const bool loaded = read_zone(zone, a, data, data + bytes);
    return loaded;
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

static status find_zone(time_zone *zone, arena *a, arena *temporary, const char *name, error *err) {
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
    if (!near || !load(zone, a, arena_printf(temporary, "%s/%s", root, near)))
        return fail(err, INVALID, "'%s' is not a time zone; give a name like Europe/Berlin or UTC",
                    name);
    if (strcasecmp(near, name) != 0)
        return fail(err, INVALID, "'%s' is not a time zone; did you mean %s?", name, near);
    return OK;
}

status time_zone_open(const time_zone **out, arena *a, const char *name, error *err) {
    arena temporary = {0};
    time_zone *zone = NEW(a, time_zone);
    const status result = find_zone(zone, a, &temporary, text_trim(&temporary, name), err);
    arena_free(&temporary);
    *out = zone;
    return result;
}

static struct tm calendar(int64_t time_s) {
    const time_t time = time_s;
    struct tm fields = {0};
    gmtime_r(&time, &fields);
    return fields;
}

static int64_t local_time_of(const yearly_date *date, int tm_year) {
    struct tm first = {.tm_year = tm_year, .tm_mon = (int)date->month - 1, .tm_mday = 1};
    int64_t day_s = timegm(&first);
    day_s += ((date->weekday - first.tm_wday + 7) % 7 + (date->week - 1) * 7) * DAY_S;
    if (calendar(day_s).tm_mon != first.tm_mon) /* the fifth means the last */
        day_s -= 7 * DAY_S;
    return day_s + date->time_s;
}

static zone_span span_by_rule(const time_zone *zone, int64_t time_s) {
    zone_span span = {zone->winter_offset_s, INT64_MAX};
    const int this_year = calendar(time_s).tm_year;
    for (int year = this_year - 1; year <= this_year + 1; year++) {
        const int64_t starts_s = local_time_of(&zone->summer_starts, year) - zone->winter_offset_s;
        const int64_t ends_s = local_time_of(&zone->summer_ends, year) - zone->summer_offset_s;
        if (starts_s > time_s && starts_s < span.until_s)
            span = (zone_span){zone->winter_offset_s, starts_s};
        if (ends_s > time_s && ends_s < span.until_s)
            span = (zone_span){zone->summer_offset_s, ends_s};
    }
    return span;
}

zone_span time_zone_span(const time_zone *zone, int64_t time_s) {
    const int64_t later_s = time_s + 1;
    const size_t next = LIST_LOWER_BOUND(&zone->changes, &later_s, compare_int64);
    const bool in_table = next < zone->changes.count;
    if (!in_table && zone->has_summer)
        return span_by_rule(zone, time_s);
    return (zone_span){next > 0 ? zone->changes.items[next - 1].offset_s : zone->first_offset_s,
                       in_table ? zone->changes.items[next].time_s : INT64_MAX};
}

char *time_zone_format(arena *a, const time_zone *zone, int64_t time_us) {
    const int64_t time_s = time_us / SECOND_US;
    const struct tm local = calendar(time_s + time_zone_span(zone, time_s).offset_s);
    char text[64] = "";
    strftime(text, sizeof text, "%a %Y-%m-%d %H:%M", &local);
    return arena_strdup(a, text);
}

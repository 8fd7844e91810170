/* Clocks, and times as text. */
#include "base/clock.h"

#include "base/crypto.h"

#include <ctype.h>
#include <time.h>

static int64_t read_clock(clockid_t id) {
    struct timespec now;
    clock_gettime(id, &now);
    return now.tv_sec * SECOND_US + now.tv_nsec / 1000;
}

int64_t clock_now_us(void) {
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_steady_us(void) {
    return read_clock(CLOCK_MONOTONIC);
}

void clock_sleep_us(int64_t duration_us) {
    nanosleep(&(struct timespec){duration_us / SECOND_US, duration_us % SECOND_US * 1000}, NULL);
}

void clock_back_off(int attempt, int64_t most_us) {
    const int64_t span_us = MIN(MILLISECOND_US << MIN(attempt, 20), most_us);
    uint32_t jitter;
    crypto_random(&jitter, sizeof jitter);
    clock_sleep_us(span_us / 4 + jitter % (span_us - span_us / 4));
}

static bool skip(const char **at, char wanted) {
    if (**at != wanted)
        return false;
    ++*at;
    return true;
}

static bool number(int *value, const char **at, int digits, int most) {
    for (*value = 0; digits--; ++*at) {
        if (!isdigit((unsigned char)**at))
            return false;
        *value = *value * 10 + (**at - '0');
    }
    return *value <= most;
}

static bool time_of_day(int64_t *us, const char **at) {
    int hour, minute, second = 0;
    if (!number(&hour, at, 2, 23) || !skip(at, ':') || !number(&minute, at, 2, 59) ||
        (skip(at, ':') && !number(&second, at, 2, 60)))
        return false;
    *us = hour * HOUR_US + minute * MINUTE_US + second * SECOND_US;
    if (skip(at, '.'))
        for (int64_t worth = SECOND_US / 10; isdigit((unsigned char)**at); ++*at, worth /= 10)
            *us += (**at - '0') * worth;
    return true;
}

static bool zone_offset(int64_t *us, const char **at) {
    skip(at, ' ');
    if (!**at || skip(at, 'Z') || skip(at, 'z'))
        return true;
    const int sign = skip(at, '-') ? -1 : skip(at, '+');
    for (int64_t worth = HOUR_US; sign && worth >= SECOND_US; worth /= 60) {
        int part;
        if (!number(&part, at, 2, 59))
            return false;
        *us += worth * part * sign;
        if (!**at)
            return true;
        skip(at, ':');
    }
    return false;
}

bool time_parse(int64_t *time_us, const char *text) {
    int year, month, day;
    int64_t day_us = 0, offset_us = 0;
    if (!text || !number(&year, &text, 4, 9999) || !skip(&text, '-') ||
        !number(&month, &text, 2, 12) || !skip(&text, '-') || !number(&day, &text, 2, 31))
        return false;
    if ((skip(&text, ' ') || skip(&text, 'T') || skip(&text, 't')) &&
        (!time_of_day(&day_us, &text) || !zone_offset(&offset_us, &text)))
        return false;
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *time_us = timegm(&date) * SECOND_US + day_us - offset_us;
    /* timegm moves a day that does not exist into the next month. */
    return !*text && date.tm_mday == day && date.tm_mon == month - 1;
}

static int64_t fraction_us(int64_t time_us) {
    return (time_us % SECOND_US + SECOND_US) % SECOND_US;
}

static char *whole_seconds(arena *a, int64_t time_us, char separator) {
    const time_t seconds = (time_us - fraction_us(time_us)) / SECOND_US;
    struct tm t;
    gmtime_r(&seconds, &t);
    return arena_printf(a, "%04d-%02d-%02d%c%02d:%02d:%02d", t.tm_year + 1900, t.tm_mon + 1,
                        t.tm_mday, separator, t.tm_hour, t.tm_min, t.tm_sec);
}

char *time_format_sql(arena *a, int64_t time_us) {
    return arena_printf(a, "%s.%06d+00", whole_seconds(a, time_us, ' '), (int)fraction_us(time_us));
}

char *time_format_iso(arena *a, int64_t time_us) {
    return arena_printf(a, "%sZ", whole_seconds(a, time_us, 'T'));
}

/* Scratch space and the limits of control groups. */
#include "checks.h"

#include "base/scratch.h"
#include "os/machine.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *new_folder(arena *a) {
    scratch *s;
    error err;
    assert_ok(scratch_open(&s, a, &err), err);
    return scratch_folder(s);
}

static const char *made(arena *a, const char *parent, const char *name) {
    const char *path = arena_printf(a, "%s%s", parent, name);
    assert_int_equal(mkdir(path, 0700), 0);
    return path;
}

static void only_dead_scratch_folders_are_removed(void **state) {
    arena *a = *state, inner = {0};
    const char *root = new_folder(a);
    setenv("TMPDIR", root, 1);
    const char *alive = arena_strdup(a, new_folder(&inner));
    const char *dead = made(a, root, "dredge-scratch-123456/"), *other = made(a, root, "other/");
    const char *kept = arena_printf(a, "%skept", other);
    write_text_file(kept, "");
    assert_int_equal(symlink(other, arena_printf(a, "%slink", made(a, dead, "sub/"))), 0);
    assert_int_equal(symlink(other, arena_printf(a, "%sdredge-scratch-linked", root)), 0);
    new_folder(&inner);
    unsetenv("TMPDIR");
    struct stat info;
    assert_true(stat(alive, &info) == 0 && (info.st_mode & 0777) == 0700);
    assert_int_not_equal(access(dead, F_OK), 0);
    assert_int_equal(access(kept, F_OK), 0);
    arena_free(&inner);
    assert_int_not_equal(access(alive, F_OK), 0);
}

static machine_limits limits_of(arena *a, const char *mount, const char *membership) {
    const char *path = arena_printf(a, "%smembership", mount);
    write_text_file(path, membership);
    machine_limits limits = {64, INT64_MAX};
    machine_apply_cgroups(&limits, path, mount);
    return limits;
}

static void the_tightest_control_group_counts(void **state) {
    arena *a = *state;
    const char *mount = new_folder(a), *outer = made(a, mount, "a/"), *inner = made(a, outer, "b/");
    write_text_file(arena_printf(a, "%smemory.max", outer), "1000\n");
    write_text_file(arena_printf(a, "%scpu.max", outer), "max 100000\n");
    write_text_file(arena_printf(a, "%smemory.max", inner), "max\n");
    write_text_file(arena_printf(a, "%scpu.max", inner), "250000 100000\n");
    machine_limits limits = limits_of(a, mount, "0::/a/b\n");
    assert_int_equal(limits.cpus, 3);
    assert_int_equal(limits.memory_bytes, 1000);

    write_text_file(arena_printf(a, "%smemory.limit_in_bytes", made(a, mount, "memory/")), "7\n");
    limits = limits_of(a, mount, "odd\n4:memory:/not/mounted/here\n");
    assert_int_equal(limits.cpus, 64);
    assert_int_equal(limits.memory_bytes, 7);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(only_dead_scratch_folders_are_removed),
        TEST(the_tightest_control_group_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

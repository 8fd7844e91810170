/* The contract that every driver keeps, then what is special to disks and to rehearsals. */
#include "checks.h"

#include "base/path.h"
#include "store/store.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct place {
    arena *arena;
    store *store;
    scratch *scratch;
    const char *root;
} place;

static place new_place(arena *a, const char *scheme, const char *name, bool rehearsal) {
    place p = {.arena = a};
    error err;
    assert_ok(scratch_open(&p.scratch, a, &err), err);
    p.store = store_open(a, &(store_config){.scratch = p.scratch, .rehearsal = rehearsal});
    p.root = arena_printf(a, "%s%s%s", scheme, scratch_folder(p.scratch), name);
    return p;
}

static const char *at(const place *p, const char *name) {
    return arena_printf(p->arena, "%s%s", p->root, name);
}

static void put(const place *p, const char *name, const char *content) {
    store_file file = {.path = at(p, name)};
    error err;
    assert_ok(store_stage(p->store, p->arena, &file, &err), err);
    assert_false(path_is_pattern(file.local));
    write_text_file(file.local, content);
    store_staged(p->store, &file);
    assert_ok(store_publish(p->store, &file, 1, &err), err);
}

typedef struct tally {
    const char *root;
    int64_t files, bytes;
    uint64_t identities;
} tally;

static status count_object(void *context, const store_object *object, error *err) {
    (void)err;
    tally *t = context;
    assert_memory_equal(object->path, t->root, strlen(t->root));
    assert_null(strstr(object->path, "alias"));
    t->files++;
    t->bytes += object->bytes;
    t->identities ^= object->identity;
    return OK;
}

static tally listed(const place *p) {
    tally t = {.root = p->root};
    error err;
    assert_ok(store_list(p->store, p->root, count_object, &t, &err), err);
    return t;
}

static void check_contract(place p) {
    error err;
    int64_t room = 0;
    assert_int_equal(store_list(p.store, p.root, count_object, &(tally){0}, &err), NOT_FOUND);
    assert_true(store_free_bytes(&room, p.store, p.root, &err) == OK && room > 0);
    put(&p, "s/t/one", "123");
    put(&p, "two", "12345");
    assert_int_equal(listed(&p).bytes, 8);

    store_file file = {at(&p, "s/t/one"), 3, NULL};
    assert_ok(store_fetch(p.store, p.arena, &file, 1, &err), err);
    assert_true(!path_is_pattern(file.local) && access(file.local, R_OK) == 0);
    file.bytes = 4;
    assert_int_equal(store_fetch(p.store, p.arena, &file, 1, &err), CORRUPT);

    const bool is_bucket = !store_traits_of(p.root)->cheap_stat;
    store_removal items[] = {{.path = file.path, .bytes = is_bucket ? 3 : 0},
                             {.path = "odd://x/y"},
                             {.path = at(&p, "no")}};
    assert_ok(store_remove(p.store, p.arena, items, COUNT_OF(items), &err), err);
    assert_true(items[0].outcome == OK && items[0].bytes == 3);
    assert_int_equal(items[1].outcome, UNSUPPORTED);
    assert_int_equal(items[2].outcome, is_bucket ? OK : NOT_FOUND);
    assert_int_equal(store_fetch(p.store, p.arena, &file, 1, &err), NOT_FOUND);

    uint64_t identity = 0;
    bool exists = true;
    assert_true(store_identify(&identity, &exists, p.store, file.path, &err) == OK &&
                exists == is_bucket);
    assert_true(store_identify(&identity, &exists, p.store, at(&p, "two"), &err) == OK && exists);
    assert_int_equal(listed(&p).identities, identity);
}

static void every_driver_keeps_the_contract(void **state) {
    for (int rehearsal = 0; rehearsal < 2; rehearsal++) {
        check_contract(new_place(*state, "", "data/", rehearsal));
        check_contract(new_place(*state, "file://", "data/", rehearsal));
        check_contract(new_place(*state, "", "dä ta's [1]\\*/", rehearsal));
    }
}

static void a_bucket_keeps_the_contract(void **state) {
    place p = new_place(*state, "", "", false);
    p.root = arena_printf(*state, "%sdä ta's [1]+%%41?*/", getenv("DREDGE_TEST_BUCKET"));
    check_contract(p);

    error err;
    store_object found;
    store_removal item = {.path = at(&p, "two"), .bytes = 5};
    const char *target = at(&p, "three");
    assert_ok(store_rename(p.store, p.arena, &item, &target, 1, &err), err);
    assert_int_equal(store_stat(&found, p.store, item.path, &err), NOT_FOUND);
    assert_ok(store_stat(&found, p.store, target, &err), err);
    assert_int_equal(found.bytes, 5);
    assert_int_equal(store_copy(p.store, &(store_pair){item.path, target, 5}, 1, &err), NOT_FOUND);
    put(&p, "empty", "");
    assert_ok(store_fetch(p.store, p.arena, &(store_file){.path = at(&p, "empty")}, 1, &err), err);
    assert_int_equal(listed(&p).files, 2);
}

static void a_blob_has_one_identity(void **state) {
    static const char *const same[] = {"azure://box/a/b",
                                       "abfss://box/a/b",
                                       "az://me.blob.core.windows.net/box/a/b",
                                       "abfss://ME.dfs.core.windows.net/box/a/b",
                                       "abfs://box@me.dfs.core.windows.net/a/b",
                                       "wasbs://box@me.blob.core.windows.net/a/b",
                                       "az://box//a/./c/../b",
                                       "az://box/a\\b"};
    static const char *const others[] = {"az://box/a/B", "az://box/a/b/", "az://box2/a/b"};
    const place p = new_place(*state, "", "", false);
    uint64_t wanted, identity;
    bool exists;
    error err;
    assert_ok(store_identify(&wanted, &exists, p.store, "az://box/a/b", &err), err);
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_ok(store_identify(&identity, &exists, p.store, same[i], &err), err);
        assert_int_equal(identity, wanted);
    }
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_ok(store_identify(&identity, &exists, p.store, others[i], &err), err);
        assert_int_not_equal(identity, wanted);
    }
    assert_string_equal(bucket_path_normalize(*state, same[3]), same[2]);
    assert_string_equal(bucket_path_normalize(*state, same[4]), same[2]);
}

static void links_are_followed_once(void **state) {
    const place p = new_place(*state, "", "data/", false);
    put(&p, "real/file", "123");
    put(&p, "../outside/file", "12345");
    const char *const links[][2] = {{"real", "alias"},
                                    {"..", "real/alias"},
                                    {"../outside", "out"},
                                    {"real/file", "file-link"},
                                    {"nothing", "broken"}};
    for (size_t i = 0; i < COUNT_OF(links); i++)
        assert_int_equal(symlink(links[i][0], at(&p, links[i][1])), 0);
    assert_int_equal(listed(&p).files, 3);
    assert_int_equal(listed(&p).bytes, 8);

    const char *resolved;
    error err;
    assert_ok(store_resolve(&resolved, p.arena, p.store, at(&p, "/alias/new//./x/"), &err), err);
    assert_string_equal(resolved, at(&p, "real/new/x/"));
    assert_ok(store_resolve(&resolved, p.arena, p.store, at(&p, "./file-link"), &err), err);
    assert_string_equal(resolved, at(&p, "file-link"));
}

static void what_cannot_be_seen_is_not_missing(void **state) {
    const place p = new_place(*state, "", "data/", false);
    put(&p, "file", "");
    assert_int_equal(symlink("loop", at(&p, "loop")), 0);
    error err;
    uint64_t identity;
    bool exists;
    assert_int_equal(store_list(p.store, p.root, count_object, &(tally){.root = ""}, &err), FAILED);
    assert_int_equal(store_identify(&identity, &exists, p.store, at(&p, "loop"), &err), FAILED);
}

static void a_rehearsal_shows_changes_and_makes_none(void **state) {
    const place real = new_place(*state, "", "data/", false);
    place dry = real;
    dry.store = store_open(real.arena, &(store_config){.scratch = real.scratch, .rehearsal = true});
    store_removal items[100] = {0};
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        items[i].path = at(&real, arena_printf(real.arena, "./%zu", i));
        put(&real, items[i].path + strlen(real.root), "1");
    }
    put(&dry, "new/file", "12345");
    error err;
    assert_ok(store_remove(dry.store, dry.arena, items, COUNT_OF(items), &err), err);
    assert_int_equal(listed(&dry).bytes, 5);
    assert_int_equal(listed(&real).bytes, 100);
    assert_int_not_equal(access(at(&real, "new"), F_OK), 0);
    assert_ok(store_remove(real.store, real.arena, items, COUNT_OF(items), &err), err);
    assert_int_equal(listed(&real).files, 0);
}

int main(void) {
    const struct CMUnitTest remote[] = {TEST(a_bucket_keeps_the_contract)};
    if (getenv("DREDGE_TEST_BUCKET")) /* a folder, which tests/e2e/test_azure.py gives */
        return cmocka_run_group_tests(remote, NULL, NULL);
    const struct CMUnitTest tests[] = {
        TEST(every_driver_keeps_the_contract),
        TEST(a_blob_has_one_identity),
        TEST(links_are_followed_once),
        TEST(what_cannot_be_seen_is_not_missing),
        TEST(a_rehearsal_shows_changes_and_makes_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

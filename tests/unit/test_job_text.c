/* The runner's handling of text: cutting SQL into statements, masking secrets, laying out rows. */
#include "checks.h"

#include "jobs/record/mask.h"
#include "jobs/record/result_table.h"
#include "sql/duckdb/script.h"

#include <inttypes.h>
#include <string.h>

static void statements_end_only_outside_quotes_and_comments(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {" ;;\n-- a; b\n/* c; */ ;", ""},
        {"a;b", "1:a|1:b|"},
        {"\r\n\r\na -- it's;\r\n;\r\n\tb;;\r\n-- end", "3:a|5:b|"},
        {"a;\rb -- x\r;c", "1:a|2:b|3:c|"},
        {"/* x /* y; */ z;\n */ a", "2:a|"},
        {"a ';'';\n' \";\"\";\"; b", "1:a ';'';\n' \";\"\";\"|2:b|"},
        {"a '\\'; b E'\\';'; date'\\'; c", "1:a '\\'|1:b E'\\';'|1:date'\\'|1:c|"},
        {"a $$;$$ $x$;$$;$x$; b$c$; $1; $n; d", "1:a $$;$$ $x$;$$;$x$|1:b$c$|1:$1|1:$n|1:d|"},
        {"a; 'open; b", "1:a|1:'open; b|"},
        {"a; /* open; b", "1:a|1:/* open; b|"},
        {"a; $q$ open; b", "1:a|1:$q$ open; b|"},
        {"e'\\", "1:e'\\|"},
    };
    arena a = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const script_statements all = script_split(&a, cases[i][0]);
        buffer seen = {.arena = &a};
        for (size_t k = 0; k < all.count; k++)
            buffer_printf(&seen, "%" PRId64 ":%s|", all.items[k].line, all.items[k].text);
        assert_string_equal(buffer_text(&seen), cases[i][1]);
    }
    arena_free(&a);
}

static void a_secret_is_masked_wherever_the_text_is_cut(void **state) {
    (void)state;
    static const char text[] = "a hunter2-long, hunthunter2 and abc hunt";
    arena a = {0};
    mask m = {.arena = &a};
    const char *const secrets[] = {"hunter2", " hunter2-long\n", "abc", NULL};
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        mask_add(&m, secrets[i]);
    for (size_t cut = 0; cut <= strlen(text); cut++) {
        buffer out = {.arena = &a};
        const size_t taken = mask_copy(&out, &m, text, cut, true);
        mask_copy(&out, &m, text + taken, strlen(text) - taken, false);
        assert_string_equal(buffer_text(&out), "a ***, hunt*** and abc hunt");
    }
    arena_free(&a);
}

static void a_table_is_aligned_and_says_what_it_leaves_out(void **state) {
    (void)state;
    arena a = {0};
    json_t *result = json_loads("{\"columns\": [\"k\", \"name\"], \"row_count\": 1200, \"rows\":"
                                " [[\"é12\", null], [\"2\", \"a\\nb\"], [\"3\", \"unseen\"]]}",
                                0, NULL);
    assert_string_equal(result_table(&a, result, 2), "  k    name\n"
                                                     "  ---  ------\n"
                                                     "  é12  NULL\n"
                                                     "  2    a\\x0ab\n"
                                                     "  (1,200 rows, 2 shown)\n");
    json_decref(result);
    arena_free(&a);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statements_end_only_outside_quotes_and_comments),
        cmocka_unit_test(a_secret_is_masked_wherever_the_text_is_cut),
        cmocka_unit_test(a_table_is_aligned_and_says_what_it_leaves_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The `jobs` of the project file: what is read, and what each mistake is told. */
#include "checks.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "cli/jobs.h"

static status read_jobs(job_list *jobs, arena *a, const char *text, error *err) {
    const node *root;
    *jobs = (job_list){0};
    TRY(document_parse(&root, a, PROJECT_FILE, text, err));
    const project p = {.file = PROJECT_FILE,
                       .folder = "",
                       .lakes = node_get(root, "lakes"),
                       .jobs = node_get(root, "jobs")};
    return command_read_jobs(jobs, a, &p, err);
}

static const job_spec *first_job(arena *a, const char *text) {
    job_list jobs;
    error err;
    assert_ok(read_jobs(&jobs, a, text, &err), err);
    return jobs.items;
}

static const char *steps_text(arena *a, const job_spec *job) {
    buffer text = {.arena = a};
    for (size_t i = 0; i < job->steps.count; i++) {
        const step_spec *step = &job->steps.items[i];
        buffer_printf(&text, "%d %d %s", step->phase, step->kind, step->name);
        for (size_t k = 0; k < step->values.count; k++)
            buffer_printf(&text, " %s=%s", step->values.items[k].name, step->values.items[k].text);
        buffer_add(&text, step->when_needed ? " needed\n" : "\n");
    }
    return buffer_text(&text);
}

static const char *params_text(arena *a, const param_list *params) {
    buffer text = {.arena = a};
    for (size_t i = 0; i < params->count; i++)
        buffer_printf(&text, "%c:%s ", "tinb"[params->items[i].type], params -> items[i].value);
    return buffer_text(&text);
}

static void every_key_is_read(void **state) {
    arena *a = *state;
    const job_spec *job = first_job(a, "lakes: {shop: {catalog: c, repo: r}}\r\n"
                                       "jobs:\r\n"
                                       "  nightly:\r\n"
                                       "    always: [maintain]\r\n"
                                       "    on_failure:\r\n"
                                       "      - run: \"./page.sh\\nexit 1\"\r\n"
                                       "    lake: shop\r\n"
                                       "    description: Loads\r\n"
                                       "    schedule: ' 0 7 * * * '\r\n"
                                       "    timezone: Europe/Berlin\r\n"
                                       "    timeout: 45m\r\n"
                                       "    retries: 2\r\n"
                                       "    threads: 3\r\n"
                                       "    memory_limit: 1GB\r\n"
                                       "    retain: {runs: 5, output: Full, snapshots: 1}\r\n"
                                       "    steps:\r\n"
                                       "      - {sql: a.sql, name: Load, timeout: 1s}\r\n"
                                       "      - check: b.sql\r\n"
                                       "      - check: {deep: yes, dry_run: false}\r\n"
                                       "      - notebook: n.py\r\n"
                                       "      - {job: child, params: {X: 2}}\r\n"
                                       "      - backup:\r\n"
                                       "      - maintain: {when: needed, table: [a, b]}\r\n"
                                       "  child: {params: {x: 0.5}, steps: [sql: c.sql]}\r\n");
    assert_string_equal(steps_text(a, job), "0 0 Load\n"
                                            "0 1 check b.sql\n"
                                            "0 5 check deep=yes\n"
                                            "0 2 notebook n.py\n"
                                            "0 4 job child\n"
                                            "0 5 backup\n"
                                            "0 5 maintain table=a table=b needed\n"
                                            "2 3 run ./page.sh ...\n"
                                            "1 5 maintain\n");
    assert_string_equal(params_text(a, &job->steps.items[4].params), "n:2.0 ");
    assert_string_equal(job->steps.items[0].place, "dredge.yaml:17");
    assert_int_equal(job->steps.items[0].timeout_us, SECOND_US);
    assert_int_equal(cron_next_us(job->cron, job->timezone, 0), 6 * HOUR_US);
    assert_int_equal(job->timeout_us, 45 * MINUTE_US);
    assert_true(job->retries == 2 && job->threads == 3 && job->memory_bytes == 1000000000);
    assert_true(job->retain_runs == 5 && job->retain_snapshots == 1 && job->full_output);
    const job_spec *child = job + 1;
    assert_true(child->retain_runs == 30 && !child->full_output && !child->cron && !child->lake);
    assert_string_equal(child->timezone_name, "UTC");
}

static void defaults_give_parameters_their_types(void **state) {
    arena *a = *state;
    const job_spec *job = first_job(
        a, "jobs: {j: {steps: [run: x], params: {rows: 1_000, share: .5, on: TRUE, label: '7',"
           " zip: 01234, day: 2026-01-31, land: NO, big: 1e3, word: nan, none: ''}}}");
    assert_string_equal(params_text(a, &job->params),
                        "i:1000 n:0.5 b:true t:7 t:01234 t:2026-01-31 t:NO n:1000.0 t:nan t: ");
    const char *good[] = {"rows=1", " ROWS = -007 ", "share=3", "on=off", "label= a=b "};
    param_list bound;
    error err;
    assert_ok(job_bind_params(&bound, a, job, &(text_list){good, COUNT_OF(good), 0}, &err), err);
    assert_contains(params_text(a, &bound), "i:-7 n:3.0 b:false t: a=b  t:01234");
    assert_string_equal(job->params.items[0].value, "1000");

    const char *bad[][2] = {
        {"rows=1.5", "rows takes a whole number"},
        {"rows=", "whole number"},
        {"rows=99999999999999999999", "whole number"},
        {"share=1e999", "a number"},
        {"share=0x10", "a number"},
        {"share=1,5", "a number"},
        {"on=maybe", "true or false"},
        {"label=\xFF", "UTF-8"},
        {"row=1", "did you mean rows?"},
        {"rows", "NAME=VALUE"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(job_bind_params(&bound, a, job, &(text_list){bad[i], 1, 0}, &err),
                         INVALID);
        assert_contains(err.message, bad[i][1]);
    }
}

static void a_mistake_gets_its_line_and_advice(void **state) {
    arena *a = *state;
    const char *const cases[][2] = {
        {"j: {shedule: x}", "did you mean schedule?"},
        {"j: {lake: shoq}", "did you mean shop?"},
        {"j: {schedule: 61 * * * *}", "schedule: "},
        {"j: {timezone: Europe/Berlim}", "Europe/Berlin"},
        {"j: {timeout: 45}", "timeout: "},
        {"j: {retries: -1}", "retries: "},
        {"j: {memory_limit: 1MB}", "too small"},
        {"j: {retain: {runs: 0}}", "at least 1"},
        {"j: {retain: {output: all}}", "light or full"},
        {"j: {retain: {snapshots: 1}}", "with a lake"},
        {"j: {always: [run: x]}", "has no steps"},
        {"j: {description: , steps: []}", "has no steps"},
        {"j:\xC2\xA0{a: b: c}", "line 4 has a no-break space"},
        {"j:", "has no steps"},
        {"../j: {}", "folder"},
        {"'': {}", "folder"},
        {"OTHER: {}", "only in case"},
        {"j: {params: {a: 1, A: 2}}", "same DREDGE_PARAM_"},
        {"j: {params: {a-b: 1}}", "name becomes"},
        {"j: {params: {a: }}", "needs a value"},
        {"j: {params: {a: [1]}}", "single value"},
        {"j: {steps: {sql: a}}", "must be a list"},
        {"j: {steps: [sq1: a]}", "did you mean sql?"},
        {"j: {steps: [mantain]}", "did you mean maintain?"},
        {"j: {steps: [sql]}", "sql must be a single value"},
        {"j: {steps: [~]}", "does nothing"},
        {"j: {steps: [[a]]}", "must be a map"},
        {"j: {steps: [run: ' ']}", "run is empty"},
        {"j: {steps: [{sql: a, run: b}]}", "both sql and run"},
        {"j: {steps: [{sql: a, params: {n: 1}}]}", "only a `job` step"},
        {"j: {steps: [job: othr]}", "did you mean other?"},
        {"j: {steps: [{job: other, params: {row: 1}}]}", "did you mean rows?"},
        {"j: {steps: [{job: other, params: {rows: x}}]}", "whole number"},
        {"j: {steps: [run: x], always: [job: j]}", "j runs j,"},
        {"j: {steps: [maintain]}", "`lake: NAME`"},
        {"j: {lake: shop, steps: [backups]}", "keep_last or keep_within"},
        {"j: {retry_delay: 5}", "retry_delay: "},
        {"j: {lake: shop, steps: [maintain: {when: soon}]}", "needed or always"},
        {"j: {lake: shop, steps: [maintain: {keep-last: 1}]}", "did you mean keep_last?"},
        {"j: {lake: shop, steps: [maintain: {expire_older_than: 7}]}", "expire_older_than: "},
        {"j: {lake: shop, steps: [maintain: {table: []}]}", "list is empty"},
        {"j: {lake: shop, steps: [maintain: {data_path: x}]}", "unknown key"},
        {"j: {lake: shop, steps: [check: {when: needed}]}", "unknown key"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = arena_printf(a,
                                        "lakes: {shop: {catalog: c}}\njobs:\n"
                                        "  other: {params: {rows: 1}, steps: [run: x]}\n  %s\n",
                                        cases[i][0]);
        job_list jobs;
        error err = {0};
        const status result = read_jobs(&jobs, a, text, &err);
        assert_contains(err.message, cases[i][1]);
        assert_contains(err.message, "dredge.yaml:4: ");
        assert_int_equal(result, INVALID);
    }
}

/* Each job runs the next twice, which a walk without memory would take 2^n steps for. */
static status read_chain(arena *a, int length, bool backwards, const char *last, error *err) {
    buffer text = {.arena = a};
    buffer_printf(&text, "jobs:\n  j%d: {steps: [%s]}\n", length, last);
    for (int i = 1; i < length; i++) {
        const int n = backwards ? length - i : i;
        buffer_printf(&text, "  j%d: {steps: [job: j%d, job: j%d]}\n", n, n + 1, n + 1);
    }
    job_list jobs;
    return read_jobs(&jobs, a, buffer_text(&text), err);
}

static void children_nest_within_a_limit_and_never_in_a_circle(void **state) {
    error err;
    for (int backwards = 0; backwards <= 1; backwards++) {
        assert_ok(read_chain(*state, 16, backwards, "run: x", &err), err);
        assert_int_equal(read_chain(*state, 17, backwards, "run: x", &err), INVALID);
        assert_contains(err.message, "more than 16 deep");
    }
    assert_int_equal(read_chain(*state, 3, false, "job: j1", &err), INVALID);
    assert_contains(err.message, "j3 runs j1 runs j2 runs j3,");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_key_is_read),
        TEST(defaults_give_parameters_their_types),
        TEST(a_mistake_gets_its_line_and_advice),
        TEST(children_nest_within_a_limit_and_never_in_a_circle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

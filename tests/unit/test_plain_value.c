/* Inlined values that are read without DuckDB, and the spellings that are left to it. */
#include "checks.h"

#include "base/buffer.h"
#include "compact/plan/plain_value.h"

/* The plain bytes in hexadecimal, or "declined". */
static const char *plain_hex(arena *a, const char *type_name, sql_value value) {
    plain_type type;
    column_values values = column_values_in(a);
    if (!plain_type_find(&type, type_name) || !plain_value_add(&values, &type, value))
        return "declined";
    buffer hex = {.arena = a};
    for (size_t i = 0; i < values.plain.bytes; i++)
        buffer_printf(&hex, "%02x", (uint8_t)values.plain.data[i]);
    return buffer_text(&hex);
}

static void usual_spellings_are_read(void **state) {
    (void)state;
    static const char *const examples[][3] = {
        {"boolean", "1", "01"},
        {"boolean", "false", "00"},
        {"int8", "-128", "80ffffff"},
        {"uint32", "4294967295", "ffffffff"},
        {"int64", "-9223372036854775808", "0000000000000080"},
        {"decimal(4,2)", "-1.5", "6affffff"},
        {"decimal(38,1)", "-0.1", "ffffffffffffffffffffffffffffffff"},
        {"float32", "0.1", "cdcccc3d"},
        {"float64", "-0", "0000000000000080"},
        {"date", "1969-12-31", "ffffffff"},
        {"time", "00:00:00.001", "e803000000000000"},
        {"timestamptz", "1969-12-31 23:59:59.999999+00", "ffffffffffffffff"},
        {"uuid", "80000000-0000-0000-0000-0000000000fe", "800000000000000000000000000000fe"},
        {"varchar", "\xC3\xBC", "02000000c3bc"},
        {"varchar", NULL, ""},
    };
    SCRATCH(a);
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        assert_string_equal(plain_hex(a, examples[i][0], sql_text(examples[i][1])), examples[i][2]);
    assert_string_equal(plain_hex(a, "blob", sql_blob("\0\xFF", 2)), "0200000000ff");
}

static void all_others_are_declined(void **state) {
    (void)state;
    static const char *const examples[][2] = {
        {"boolean", "t"},
        {"int8", "128"},
        {"int8", "-129"},
        {"uint8", "-1"},
        {"uint64", "18446744073709551616"},
        {"int64", "340282366920938463463374607431768211457"},
        {"int32", "1.5"},
        {"int32", "1e3"},
        {"int32", ""},
        {"decimal(4,2)", "100"},
        {"decimal(4,2)", "0.125"},
        {"decimal(39,0)", "1"},
        {"float64", "nan"},
        {"float64", "0x10"},
        {"float64", ""},
        {"float32", "1e39"},
        {"date", "2026-02-30"},
        {"date", "2026-01-01 12:00:00"},
        {"date", "0044-03-15 (BC)"},
        {"time", "24:00:00"},
        {"timestamp", "2026-01-01 23:59:60"},
        {"timestamp", "2026-01-01 00:00:00.1234567"},
        {"timestamptz", "2026-01-01 00:00:00+01"},
        {"uuid", "800000000000-0000-0000-0000-000000fe"},
        {"varchar", "\xC3"},
        {"blob", "\\x00"},
        {"json", "1"},
    };
    SCRATCH(a);
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        assert_string_equal(plain_hex(a, examples[i][0], sql_text(examples[i][1])), "declined");
    assert_string_equal(plain_hex(a, "int32", sql_blob("1\0x", 3)), "declined");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(usual_spellings_are_read),
        TEST(all_others_are_declined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Signing, against the examples in AWS's documentation; XML; and copies on disk. */
#include "checks.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "store/s3/s3.h"

static const char *authorization(arena *a, const char *path, bucket_fields query,
                                 bucket_fields headers) {
    s3_signing request = {
        .method = "GET",
        .host = "examplebucket.s3.amazonaws.com",
        .path = path,
        .query = bucket_encode_query(a, &query),
        .payload_hash = crypto_sha256_hex(a, "", 0),
        .region = "us-east-1",
        .credentials = {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", NULL},
    };
    assert_true(time_parse(&request.time_us, "2013-05-24"));
    s3_sign(&headers, a, &request);
    return headers.items[headers.count - 1].value;
}

static void signatures_match_the_documented_ones(void **state) {
    arena *a = *state;
    bucket_fields none = {0}, range = {0}, lifecycle = {0}, list = {0};
    LIST_ADD(a, &range, (bucket_field){"range", "bytes=0-9"});
    LIST_ADD(a, &lifecycle, (bucket_field){"lifecycle", ""});
    LIST_ADD(a, &list, (bucket_field){"prefix", "J"});
    LIST_ADD(a, &list, (bucket_field){"max-keys", "2"});
    assert_contains(authorization(a, "/test.txt", none, range),
                    "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
    assert_contains(authorization(a, "/", lifecycle, none),
                    "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
    assert_contains(authorization(a, "/", list, none),
                    "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
    assert_string_equal(bucket_encode_key(a, "a b/+%=~ü"), "a%20b/%2B%25%3D~%C3%BC");
}

static void text_passes_through_xml(void **state) {
    buffer text = {.arena = *state};
    buffer_add(&text, "\n <?xml version='1.0'?><Root xmlns='x'><Inner><Key>no</Key></Inner>");
    xml_add_element(&text, "Key", " <a>&amp;ü ");
    buffer_add(&text, "</Root>");
    const xml_node *root = xml_parse(*state, text.data, text.bytes);
    assert_string_equal(xml_text(root, "Key"), " <a>&amp;ü ");
    assert_null(xml_text(root, "Other"));
    assert_true(xml_can_hold("a b&ü"));
    assert_false(xml_can_hold("a\rb"));
    for (size_t bytes = 0; bytes < text.bytes; bytes++)
        assert_null(xml_parse(*state, text.data, bytes));
}

static void entities_and_deep_nesting_are_refused(void **state) {
    const char *entity = "<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>";
    assert_null(xml_parse(*state, entity, strlen(entity)));
    const char *nest = "<a/>";
    for (int depth = 1; depth < 20; depth++, nest = arena_printf(*state, "<a>%s</a>", nest))
        assert_int_equal(xml_parse(*state, nest, strlen(nest)) != NULL, depth <= 16);
}

static void a_copy_on_disk_is_a_file_of_its_own(void **state) {
    arena *a = *state;
    error err;
    store_config config = {0};
    assert_ok(scratch_open(&config.scratch, a, &err), err);
    store *s = store_open(a, &config);
    const char *source = scratch_file(config.scratch, a, "");
    const char *target = arena_printf(a, "%snew/copy", scratch_folder(config.scratch));
    write_text_file(source, "12345");
    const store_pair pairs[] = {{source, target, 5}, {target, target, 5}, {source, "s3://b/k", 5}};
    assert_int_equal(store_copy(s, pairs, 3, &err), UNSUPPORTED);
    assert_ok(store_copy(s, pairs, 1, &err), err);
    assert_ok(store_copy(s, pairs + 1, 1, &err), err); /* onto itself */
    write_text_file(source, "1");
    store_object copy;
    assert_ok(store_stat(&copy, s, target, &err), err);
    assert_int_equal(copy.bytes, 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(signatures_match_the_documented_ones),
        TEST(text_passes_through_xml),
        TEST(entities_and_deep_nesting_are_refused),
        TEST(a_copy_on_disk_is_a_file_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The address that opfs push builds, and what it makes of answers. These only handle strings. */
#include "cli/push/request.h"
#include "tests/unit/unit.h"

#define QUERY "?format=pprof&spyName=oprofilefs&name="

/* `wanted` is the whole address, or a part of the error. */
static void expect(struct push_options options, int code, const char *wanted)
{
	struct push_endpoint endpoint = { 0 };
	struct op_error err = { 0 };

	options.name = "app";
	assert_int_equal(push_endpoint_parse(&endpoint, &options, "h", &err), -code);
	if (!code)
		assert_string_equal(op_text_string(&endpoint.address), wanted);
	else if (!strstr(err.text, wanted) || strstr(err.text, "secret"))
		fail_msg("wanted '%s' and no secret in '%s'", wanted, err.text);
	op_text_free(&endpoint.address);
}

#define OPTIONS(...) ((struct push_options){ __VA_ARGS__ })
#define PLAIN QUERY "app%7Bhost%3Dh%7D"

static void finds_the_ingest_path(UNUSED void **state)
{
	expect(OPTIONS(.url = "http://localhost:4040"), 0, "http://localhost:4040/ingest" PLAIN);
	expect(OPTIONS(.url = "http://localhost/ingest/"), 0, "http://localhost/ingest" PLAIN);
	expect(OPTIONS(.url = "https://[::1]/p/"), 0, "https://[::1]/p/ingest" PLAIN);
	expect(OPTIONS(.url = "http://ingest"), 0, "http://ingest/ingest" PLAIN);
	expect(OPTIONS(.url = "ftp://localhost"), EINVAL, "bad URL");
	expect(OPTIONS(.url = "http://localhost:99999"), EINVAL, "bad URL");
	expect(OPTIONS(.url = "http://"), EINVAL, "bad URL");
}

static void keeps_names_from_breaking_out_of_their_labels(UNUSED void **state)
{
	const char *url = "http://localhost";

	expect(OPTIONS(.url = url, .common.cgroup = "/a,b=c} &"), 0,
	       "http://localhost/ingest" QUERY
	       "app%7Bhost%3Dh%2Ccgroup%3D%2Fa%5Cx2cb%3Dc%5Cx7d%20%26%7D");
	expect(OPTIONS(.url = url, .labels = { "host=x", "k=v" }, .label_count = 2), 0,
	       "http://localhost/ingest" QUERY "app%7Bhost%3Dx%2Ck%3Dv%7D");
	expect(OPTIONS(.url = url, .labels = { "k=1", "k=2" }, .label_count = 2), EINVAL, "twice");
	for (const char *const *bad =
	             (const char *[]){ "", "k", "k=", "=v", "a-b=v", "__name__=v", "k=a,b", NULL };
	     *bad; bad++)
		expect(OPTIONS(.url = url, .labels = { *bad }, .label_count = 1), EINVAL,
		       "KEY=VALUE");
}

static void guards_the_token(UNUSED void **state)
{
	expect(OPTIONS(.url = "https://me:secret@localhost"), EINVAL, "--token-file");
	expect(OPTIONS(.url = "https://localhost/?key=secret"), EINVAL, "--token-file");
	expect(OPTIONS(.url = "http://far.invalid", .token = "secret"), EPERM, "in the clear");
	expect(OPTIONS(.url = "http://127.0.0.1.invalid", .token_file = "f"), EPERM,
	       "in the clear");
	expect(OPTIONS(.url = "http://far.invalid", .token = "secret", .allow_http = true), 0,
	       "http://far.invalid/ingest" PLAIN);
	expect(OPTIONS(.url = "https://far.invalid", .token = "secret"), 0,
	       "https://far.invalid/ingest" PLAIN);
	expect(OPTIONS(.url = "http://127.0.0.1", .token = "secret"), 0,
	       "http://127.0.0.1/ingest" PLAIN);
}

static void takes_a_token_as_one_line(UNUSED void **state)
{
	AUTO_TEXT struct op_text token = { 0 };

	assert_int_equal(push_read_token(&OPTIONS(.token = "\xef\xbb\xbf a.b \r\n"), &token, NULL),
	                 0);
	assert_string_equal(op_text_string(&token), "a.b");
	assert_int_equal(push_read_token(&OPTIONS(.token = "a\r\nX: y"), &token, NULL), -EINVAL);
	assert_int_equal(push_read_token(&OPTIONS(.token = ""), &token, NULL), -EINVAL);
	assert_int_equal(push_read_token(&OPTIONS(.token_file = "/dev/zero"), &token, NULL),
	                 -EFBIG);
}

static void repeats_only_what_was_not_stored(UNUSED void **state)
{
	assert_int_equal(push_judge(200, true), PUSH_STORED);
	assert_int_equal(push_judge(0, false), PUSH_TRY_AGAIN);
	assert_int_equal(push_judge(401, true), PUSH_TRY_AGAIN);
	assert_int_equal(push_judge(429, true), PUSH_TRY_AGAIN);
	assert_int_equal(push_judge(503, true), PUSH_TRY_AGAIN);
	assert_int_equal(push_judge(0, true), PUSH_MAYBE_STORED);
	assert_int_equal(push_judge(504, true), PUSH_MAYBE_STORED);
	assert_int_equal(push_judge(302, true), PUSH_NEVER);
	assert_int_equal(push_judge(413, false), PUSH_NEVER);
	assert_int_equal(push_judge(422, true), PUSH_NEVER);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_the_ingest_path),
		cmocka_unit_test(keeps_names_from_breaking_out_of_their_labels),
		cmocka_unit_test(guards_the_token),
		cmocka_unit_test(takes_a_token_as_one_line),
		cmocka_unit_test(repeats_only_what_was_not_stored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

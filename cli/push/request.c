#include "cli/push/request.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/parse.h"
#include "cli/opfs/cli.h"

enum {
	TOKEN_MAX = 16384,
	LABEL_MAX = 1024,
};

static void url_free(CURLU **url)
{
	curl_url_cleanup(*url);
}

static void part_free(char **part)
{
	curl_free(*part);
}

static bool is_loopback(const char *host)
{
	struct in_addr address;

	if (inet_pton(AF_INET, host, &address) == 1)
		return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

/* A label's value ends at a comma or a brace, and the syntax has no escapes of its own. */
static void add_label(struct op_text *name, const char *key, size_t key_length, const char *value)
{
	op_text_bytes(name, key, key_length);
	op_text_char(name, '=');
	op_text_escaped(name, value, ",{}");
	op_text_char(name, ',');
}

static bool has_label(const struct push_options *options, uint32_t before, const char *label)
{
	for (uint32_t i = 0; i < before; i++)
		if (strncmp(options->labels[i], label, strcspn(label, "=") + 1) == 0)
			return true;
	return false;
}

static int check_label(const struct push_options *options, uint32_t index, struct op_error *err)
{
	const char *label = options->labels[index];
	const size_t key = strspn(label, OPFS_NAME_CHARACTERS);

	if (!isalpha((uint8_t)label[0]) || label[key] != '=' || strcspn(label, ".-") < key ||
	    !label[key + 1] || strpbrk(label, ",{}") || strlen(label) > LABEL_MAX)
		return op_fail(err, EINVAL,
		               "--label %.64s: write KEY=VALUE in at most %d bytes, with letters, "
		               "digits and '_' in KEY, and no comma or brace in VALUE",
		               label, LABEL_MAX);
	if (has_label(options, index, label))
		return op_fail(err, EINVAL, "--label %.*s is given twice", (int)key, label);
	return 0;
}

/* SERVICE{KEY=VALUE,...}. Without --cgroup, each sample keeps the cgroup label of the pprof. */
static int build_name(struct op_text *name, const struct push_options *options, const char *host,
                      struct op_error *err)
{
	op_text_printf(name, "%s{", options->name);
	if (!has_label(options, options->label_count, "host="))
		add_label(name, "host", strlen("host"), host);
	if (options->common.cgroup && !has_label(options, options->label_count, "cgroup="))
		add_label(name, "cgroup", strlen("cgroup"), options->common.cgroup);
	for (uint32_t i = 0; i < options->label_count; i++) {
		const char *label = options->labels[i];
		const size_t key = strcspn(label, "=");

		if (check_label(options, i, err) < 0)
			return -EINVAL;
		add_label(name, label, key, label + key + 1);
	}
	if (name->failed)
		return op_fail_memory(err);
	name->data[name->size - 1] = '}';
	return 0;
}

static void add_encoded(struct op_text *text, const char *value)
{
	for (; *value; value++) {
		if (strchr(OPFS_NAME_CHARACTERS, *value))
			op_text_char(text, *value);
		else
			op_text_printf(text, "%%%02X", (uint8_t)*value);
	}
}

static void add_ingest_path(struct op_text *address, const char *url)
{
	static const char path[] = "/ingest";
	const char *after_scheme = strstr(url, "://") + strlen("://");
	size_t length = strlen(after_scheme);

	while (length && after_scheme[length - 1] == '/')
		length--;
	if (length > strlen(path) &&
	    memcmp(after_scheme + length - strlen(path), path, strlen(path)) == 0)
		length -= strlen(path);
	op_text_printf(address, "%.*s%s", (int)(after_scheme + length - url), url, path);
}

int push_endpoint_parse(struct push_endpoint *endpoint, const struct push_options *options,
                        const char *host, struct op_error *err)
{
	CLEANUP(url_free) CURLU *url = curl_url();
	AUTO_TEXT struct op_text name = { 0 };

	if (!url)
		return op_fail_memory(err);
	if (strpbrk(options->url, "@?#"))
		return op_fail(err, EINVAL,
		               "the URL may hold no password or query, since anyone can read a "
		               "command line; use --token-file and --user");
	const bool encrypted = strncasecmp(options->url, "https://", strlen("https://")) == 0;
	const bool web = encrypted || strncasecmp(options->url, "http://", strlen("http://")) == 0;
	CLEANUP(part_free) char *server = NULL;

	if (!web || curl_url_set(url, CURLUPART_URL, options->url, 0) != CURLUE_OK ||
	    curl_url_get(url, CURLUPART_HOST, &server, 0) != CURLUE_OK)
		return op_fail(err, EINVAL,
		               "bad URL; write http://HOST[:PORT] or https://HOST[:PORT]");
	endpoint->loopback = is_loopback(server);
	if ((options->token || options->token_file) && !encrypted && !endpoint->loopback &&
	    !options->allow_http)
		return op_fail(err, EPERM,
		               "the token would cross the network in the clear; use https://, or "
		               "--allow-http");
	const int result = build_name(&name, options, host, err);

	if (result < 0)
		return result;
	add_ingest_path(&endpoint->address, options->url);
	op_text_add(&endpoint->address, "?format=pprof&spyName=oprofilefs&name=");
	add_encoded(&endpoint->address, op_text_string(&name));
	return endpoint->address.failed ? op_fail_memory(err) : 0;
}

int push_read_token(const struct push_options *options, struct op_text *token, struct op_error *err)
{
	const char *source = options->token_file ? options->token_file : "OPFS_TOKEN";
	AUTO_TEXT struct op_text raw = { 0 };

	token->size = 0;
	if (options->token_file) {
		const int result = op_read_file(AT_FDCWD, source, TOKEN_MAX, &raw);

		/* Its name is left out: it may be the token, given by mistake. */
		if (result < 0)
			return op_fail_system(err, -result, "cannot read the file of --token-file");
	} else if (options->token) {
		op_text_add(&raw, options->token);
	} else {
		return 0;
	}
	op_text_char(&raw, '\n');
	if (raw.failed)
		return op_fail_memory(err);
	bool plain = strlen(op_text_string(&raw)) == raw.size;
	const char *value = op_trim(raw.data);

	for (const char *at = value; *at; at++)
		plain &= *at >= ' ' && *at <= '~';
	if (!plain || !*value)
		return op_fail(err, EINVAL, "%s must hold the token as one line of ASCII", source);
	op_text_add(token, value);
	return token->failed ? op_fail_memory(err) : 0;
}

enum push_verdict push_judge(long status, bool delivered)
{
	if (status >= 200 && status < 300)
		return PUSH_STORED;
	/* 504 means that a gateway got no answer either. */
	if (status < 200 || status == 504)
		return delivered ? PUSH_MAYBE_STORED : PUSH_TRY_AGAIN;
	/* A token may be renewed while profiles wait. */
	if (status >= 500 || status == 401 || status == 403 || status == 408 || status == 429)
		return PUSH_TRY_AGAIN;
	return PUSH_NEVER;
}

bool push_may_be_about_profile(long status)
{
	return status == 408 || status == 429 || status == 500;
}

bool push_is_series_limit(long status, const char *answer)
{
	return status == 429 && strstr(answer, "active series limit");
}

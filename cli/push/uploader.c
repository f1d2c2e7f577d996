#include "cli/push/uploader.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <limits.h>

#include "base/table.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/signals.h"
#include "cli/push/request.h"
#include "cli/push/split.h"

#define QUEUE_BYTES (32 * MIB)
/* Pyroscope's default rate limit, in unpacked bytes. */
#define BYTES_PER_SEC (4 * MIB)
#define FIRST_PAUSE_NS (250 * NS_PER_MS)
#define LONGEST_PAUSE_NS (30 * NS_PER_SEC)
enum {
	/* Their pauses last about as long as the default queue takes to fill. */
	MAX_TRIES = 80,
	/* A profile that the server will not take holds up the rest: about one default interval. */
	MAX_REJECTIONS = 7,
	RETRY_AFTER_MAX = 300,   /* seconds */
	ANSWER_KEPT = 32 * 1024, /* more than any token, so that one that is shown is found */
	ANSWER_SHOWN = 200,
};

struct push_uploader {
	const struct push_options *options;
	struct push_counters *totals;
	struct push_endpoint endpoint;
	CURLM *multi;
	CURL *easy;

	/* Oldest first; totals->queued counts them. There is room for one beyond the limit. */
	struct push_profile *queue;
	uint64_t retry_at;
	uint64_t pause_ns; /* 0 while all is well */

	/*
	 * queue[0] is split when its turn comes, so that series are counted as the server sees
	 * them.
	 */
	struct push_splitter splitter;
	struct push_parts parts;
	size_t part;         /* the one to send next */
	size_t stored;       /* parts that the server has taken */
	uint32_t tries;      /* that have failed, for this part */
	uint32_t rejections; /* of those, the ones that may be about the part itself */
	enum push_fate fate; /* of the first part that was not stored */
	struct op_error why;
	bool told_of_series;

	/* The request under way, which is for that part. */
	bool sending;
	struct curl_slist *headers;
	struct op_text token;
	struct op_text answer;
	char trouble[CURL_ERROR_SIZE];
};

static size_t keep_answer(char *bytes, UNUSED size_t one, size_t size, void *context)
{
	struct op_text *answer = context;

	op_text_bytes(answer, bytes, MIN(size, ANSWER_KEPT - answer->size));
	return size;
}

#define SET(option, value) (curl_easy_setopt(uploader->easy, CURLOPT_##option, value) == CURLE_OK)

/* Redirects are not followed, and certificates are checked: libcurl's defaults. */
static bool set_lasting_options(struct push_uploader *uploader)
{
	const struct push_options *options = uploader->options;

	return SET(USERAGENT, "opfs/" OP_VERSION) && SET(NOSIGNAL, 1L) &&
	       SET(TIMEOUT_MS, (long)(options->timeout_ns / NS_PER_MS)) &&
	       SET(ERRORBUFFER, uploader->trouble) && SET(WRITEFUNCTION, keep_answer) &&
	       SET(WRITEDATA, &uploader->answer) &&
	       /* libcurl would send again, unasked, if a kept connection died without an answer. */
	       SET(FORBID_REUSE, 1L) && SET(SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
	       (!uploader->endpoint.loopback || SET(NOPROXY, "*")) &&
	       (!options->ca_file || (SET(CAINFO, options->ca_file) && SET(CAPATH, NULL))) &&
	       (!options->cert_file || SET(SSLCERT, options->cert_file)) &&
	       (!options->key_file || SET(SSLKEY, options->key_file));
}

static int prepare(struct push_uploader *uploader, struct op_error *err)
{
	const struct push_options *options = uploader->options;
	const char *const files[] = { options->ca_file, options->cert_file, options->key_file };
	char host[HOST_NAME_MAX + 1] = "";

	if (gethostname(host, sizeof(host)) < 0)
		return op_fail_errno(err, "cannot tell the host's name");
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (files[i] && access(files[i], R_OK) < 0)
			return op_fail_errno(err, "cannot read %s", files[i]);
	int result = push_endpoint_parse(&uploader->endpoint, options, host, err);

	if (result == 0)
		result = push_read_token(options, &uploader->token, err);
	if (result < 0)
		return result;
	uploader->queue = calloc(options->queue + 1, sizeof(*uploader->queue));
	uploader->easy = curl_easy_init();
	uploader->multi = curl_multi_init();
	if (!uploader->queue || !uploader->easy || !uploader->multi ||
	    !set_lasting_options(uploader))
		return op_fail(err, ENOMEM,
		               "cannot set up libcurl; memory or descriptors may be short");
	return 0;
}

struct push_uploader *push_uploader_new(const struct push_options *options,
                                        struct push_counters *totals, struct op_error *err)
{
	struct push_uploader *uploader = calloc(1, sizeof(*uploader));

	if (!uploader || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
		free(uploader);
		op_error_set(err, ENOMEM, "cannot start libcurl; memory may be short");
		return NULL;
	}
	uploader->options = options;
	uploader->totals = totals;
	uploader->splitter.series.limit = options->series;
	if (prepare(uploader, err) == 0)
		return uploader;
	push_uploader_free(uploader);
	return NULL;
}

static void settle(struct push_uploader *uploader, size_t index, enum push_fate fate,
                   const char *why)
{
	struct push_profile *profile = &uploader->queue[index];
	struct op_error told;

	if (index == 0 && uploader->stored && fate != PUSH_SENT) {
		op_error_set(&told, EIO, "%s; %zu of its %zu parts were stored", why,
		             uploader->stored, uploader->parts.list.count);
		why = told.text;
	}
	push_counters_add(uploader->totals, profile, fate, why);
	if (index == 0) {
		push_parts_free(&uploader->parts);
		uploader->part = uploader->stored = uploader->tries = uploader->rejections = 0;
		uploader->fate = PUSH_SENT;
	}
	op_text_free(&profile->pprof);
	memmove(profile, profile + 1, (--uploader->totals->queued - index) * sizeof(*profile));
}

static bool is_overfull(const struct push_uploader *uploader)
{
	size_t bytes = 0;

	for (size_t i = 0; i < uploader->totals->queued; i++)
		bytes += uploader->queue[i].pprof.capacity;
	return uploader->totals->queued > uploader->options->queue || bytes > QUEUE_BYTES;
}

void push_uploader_add(struct push_uploader *uploader, struct push_profile *profile)
{
	/* A profile that is on its way, or has partly gone, cannot be withdrawn. */
	const size_t oldest = uploader->sending || uploader->part;

	uploader->queue[uploader->totals->queued++] = *profile;
	profile->pprof = (struct op_text){ 0 };
	while (uploader->totals->queued > oldest && is_overfull(uploader))
		settle(uploader, oldest, PUSH_DROPPED, "the queue is full (--queue)");
}

static bool add_header(struct push_uploader *uploader, const char *start, const char *value)
{
	AUTO_TEXT struct op_text line = { 0 };

	op_text_printf(&line, "%s%s", start, value);
	struct curl_slist *longer =
		line.failed ? NULL : curl_slist_append(uploader->headers, op_text_string(&line));

	if (longer)
		uploader->headers = longer;
	return longer;
}

static bool set_headers(struct push_uploader *uploader)
{
	const struct push_options *options = uploader->options;
	const char *token = op_text_string(&uploader->token);

	curl_slist_free_all(TAKE(uploader->headers));
	if (options->user && !(SET(USERNAME, options->user) && SET(PASSWORD, token)))
		return false;
	if (!options->user && *token && !add_header(uploader, "Authorization: Bearer ", token))
		return false;
	return add_header(uploader, "Content-Type: ", "application/octet-stream") &&
	       add_header(uploader, "Expect:", "") &&
	       (!options->tenant || add_header(uploader, "X-Scope-OrgID: ", options->tenant)) &&
	       SET(HTTPHEADER, uploader->headers);
}

/* Each pause is up to twice the last, at random so that a fleet does not return all at once. */
static void back_off(struct push_uploader *uploader, uint64_t min_ns)
{
	const uint64_t now = op_now();

	uploader->pause_ns = MIN(MAX(2 * uploader->pause_ns, FIRST_PAUSE_NS), LONGEST_PAUSE_NS);
	const uint64_t half = uploader->pause_ns / 2;

	uploader->retry_at = now + MAX(min_ns, half + op_hash_mix(now, (uint64_t)getpid()) % half);
}

static void put_off(struct push_uploader *uploader, const char *why, uint64_t min_ns)
{
	back_off(uploader, min_ns);
	uploader->totals->retries++;
	opfs_say("%s; %" PRIu64 " queued, trying again in %.1f s", why, uploader->totals->queued,
	         (double)(int64_t)(uploader->retry_at - op_now()) / NS_PER_SEC);
}

/* Drops the oldest profile if it cannot be split. */
static bool split_oldest(struct push_uploader *uploader)
{
	struct op_error err;

	if (push_split(&uploader->splitter, &uploader->queue[0].pprof, uploader->queue[0].type,
	               op_now(), &uploader->parts, &err) < 0) {
		settle(uploader, 0, PUSH_DROPPED, err.text);
		return false;
	}
	if (uploader->parts.relabelled && !uploader->told_of_series) {
		opfs_say("some labels read " PUSH_OTHER
		         ", to stay within the server's limits and %" PRIu64
		         " series (--series); no sample is lost",
		         uploader->options->series);
		uploader->told_of_series = true;
	}
	return true;
}

static const struct push_part *current_part(const struct push_uploader *uploader)
{
	return &uploader->parts.list.items[uploader->part];
}

static void begin_request(struct push_uploader *uploader)
{
	if (!uploader->parts.list.count && !split_oldest(uploader))
		return;
	const struct push_profile *profile = &uploader->queue[0];
	const struct op_text *body = &current_part(uploader)->gzipped;
	AUTO_TEXT struct op_text url = { 0 };
	AUTO_TEXT struct op_text fresh = { 0 };

	/*
	 * A file that is being replaced, or a pipe that was read at the start, leaves the last
	 * token.
	 */
	if (push_read_token(uploader->options, &fresh, NULL) == 0) {
		op_text_free(&uploader->token);
		uploader->token = fresh;
		fresh = (struct op_text){ 0 };
	}
	op_text_printf(&url, "%s&from=%" PRIu64 "&until=%" PRIu64,
	               op_text_string(&uploader->endpoint.address), profile->from_ns / NS_PER_SEC,
	               profile->until_ns / NS_PER_SEC);
	op_text_free(&uploader->answer);
	uploader->trouble[0] = '\0';
	uploader->sending =
		!url.failed && SET(URL, op_text_string(&url)) && set_headers(uploader) &&
		SET(POSTFIELDSIZE_LARGE, (curl_off_t)body->size) && SET(POSTFIELDS, body->data) &&
		curl_multi_add_handle(uploader->multi, uploader->easy) == CURLM_OK;
	if (!uploader->sending)
		put_off(uploader, "out of memory for a request", 0);
}

/* The server's message is shown unless it might repeat the credentials. */
static void explain(struct push_uploader *uploader, long status, CURLcode code,
                    struct op_error *why)
{
	const char *token = op_text_string(&uploader->token);
	const char *answer = op_text_string(&uploader->answer);

	if (status < 200)
		op_error_set(why, EIO, "%s",
		             uploader->trouble[0] ? uploader->trouble : curl_easy_strerror(code));
	else if (status == 401 || status == 403)
		op_error_set(why, EACCES, "HTTP %ld: check the token, --user and --tenant", status);
	else if (push_is_series_limit(status, answer))
		op_error_set(
			why, EIO,
			"HTTP 429: the server is at its limit of active series, and may have "
			"stored only some samples; lower --series on each machine, or raise the "
			"server's -ingester.max-global-series-per-tenant");
	else if (!*answer || (*token && (strstr(answer, token) || strcasestr(answer, "basic "))))
		op_error_set(why, EIO, "HTTP %ld", status);
	else
		op_error_set(why, EIO, "HTTP %ld: %.*s", status,
		             (int)MIN(strcspn(answer, "\r\n"), ANSWER_SHOWN), answer);
}

/* Goes on to the next part. A profile has the fate of its first part that was not stored. */
static void end_part(struct push_uploader *uploader, enum push_fate fate,
                     const struct op_error *why)
{
	if (fate == PUSH_SENT) {
		uploader->stored++;
	} else if (uploader->fate == PUSH_SENT) {
		uploader->fate = fate;
		uploader->why = *why;
	}
	uploader->tries = uploader->rejections = 0;
	if (++uploader->part == uploader->parts.list.count)
		settle(uploader, 0, uploader->fate, uploader->why.text);
}

static void retry_or_give_up(struct push_uploader *uploader, long status, struct op_error *why,
                             uint64_t min_ns)
{
	uploader->tries++;
	uploader->rejections += push_may_be_about_profile(status);
	if (uploader->tries < MAX_TRIES && uploader->rejections < MAX_REJECTIONS) {
		put_off(uploader, why->text, min_ns);
		return;
	}
	op_error_prefix(why, "%" PRIu32 " tries failed", uploader->tries);
	/* The profile after a refused one starts afresh; an outage keeps its long pauses. */
	if (uploader->rejections == MAX_REJECTIONS)
		uploader->pause_ns = 0;
	settle(uploader, 0, uploader->rejections == MAX_REJECTIONS ? PUSH_REJECTED : PUSH_DROPPED,
	       why->text);
	back_off(uploader, min_ns);
}

static void end_request(struct push_uploader *uploader, CURLcode code)
{
	long status = 0;
	curl_off_t sent = 0;
	curl_off_t retry_after = 0;
	struct op_error why;

	curl_easy_getinfo(uploader->easy, CURLINFO_RESPONSE_CODE, &status);
	curl_easy_getinfo(uploader->easy, CURLINFO_SIZE_UPLOAD_T, &sent);
	curl_easy_getinfo(uploader->easy, CURLINFO_RETRY_AFTER, &retry_after);
	curl_multi_remove_handle(uploader->multi, uploader->easy);
	uploader->sending = false;
	explain(uploader, status, code, &why);
	const struct push_part *part = current_part(uploader);
	const enum push_verdict verdict =
		push_is_series_limit(status, op_text_string(&uploader->answer))
			? PUSH_NEVER
			: push_judge(status, (size_t)sent >= part->gzipped.size);

	if (verdict == PUSH_STORED || verdict == PUSH_NEVER) {
		if (verdict == PUSH_STORED && uploader->pause_ns)
			opfs_say("the server takes profiles again");
		uploader->pause_ns = 0;
		uploader->retry_at = op_now() + part->plain_bytes * NS_PER_SEC / BYTES_PER_SEC;
		end_part(uploader, verdict == PUSH_STORED ? PUSH_SENT : PUSH_REJECTED, &why);
	} else if (verdict == PUSH_MAYBE_STORED && !uploader->options->resend) {
		end_part(uploader, PUSH_UNCONFIRMED, &why);
		back_off(uploader, 0);
	} else {
		retry_or_give_up(uploader, status, &why,
		                 (uint64_t)MIN(MAX(retry_after, 0), RETRY_AFTER_MAX) * NS_PER_SEC);
	}
}

int push_uploader_poll(struct push_uploader *uploader, const int wake[static 2], uint64_t deadline,
                       struct op_error *err)
{
	struct curl_waitfd waits[] = { { wake[0], CURL_WAIT_POLLIN },
		                       { wake[1], CURL_WAIT_POLLIN } };
	int count;

	if (!uploader->sending && uploader->totals->queued && op_now() >= uploader->retry_at)
		begin_request(uploader);
	if (!uploader->sending && uploader->totals->queued)
		deadline = MIN(deadline, uploader->retry_at);
	CURLMcode code =
		curl_multi_poll(uploader->multi, waits, wake[0] < 0 ? 0 : ARRAY_SIZE(waits),
	                        opfs_ms_until(deadline), NULL);

	if (code == CURLM_OK)
		code = curl_multi_perform(uploader->multi, &count);
	if (code != CURLM_OK)
		return op_fail(err, EIO, "libcurl: %s", curl_multi_strerror(code));
	const CURLMsg *message = curl_multi_info_read(uploader->multi, &count);

	if (message && message->msg == CURLMSG_DONE)
		end_request(uploader, message->data.result);
	return 0;
}

void push_uploader_flush(struct push_uploader *uploader)
{
	const uint64_t deadline = op_now() + uploader->options->timeout_ns;

	/* A long pause must not use up the last chance. */
	uploader->retry_at = MIN(uploader->retry_at, deadline - uploader->options->timeout_ns / 2);
	while (uploader->totals->queued && op_now() < deadline &&
	       push_uploader_poll(uploader, (const int[]){ -1, -1 }, deadline, NULL) == 0)
		;
	if (uploader->sending) {
		curl_off_t sent = 0;

		curl_easy_getinfo(uploader->easy, CURLINFO_SIZE_UPLOAD_T, &sent);
		curl_multi_remove_handle(uploader->multi, uploader->easy);
		uploader->sending = false;
		if ((size_t)sent >= current_part(uploader)->gzipped.size)
			settle(uploader, 0, PUSH_UNCONFIRMED, "no answer came before the end");
	}
	while (uploader->totals->queued)
		settle(uploader, 0, PUSH_DROPPED, "it could not be sent before the end");
}

void push_uploader_free(struct push_uploader *uploader)
{
	if (!uploader)
		return;
	for (size_t i = 0; i < uploader->totals->queued; i++)
		op_text_free(&uploader->queue[i].pprof);
	push_parts_free(&uploader->parts);
	push_series_free(&uploader->splitter.series);
	curl_easy_cleanup(uploader->easy);
	curl_multi_cleanup(uploader->multi);
	curl_slist_free_all(uploader->headers);
	curl_global_cleanup();
	op_text_free(&uploader->endpoint.address);
	op_text_free(&uploader->token);
	op_text_free(&uploader->answer);
	free(uploader->queue);
	free(uploader);
}

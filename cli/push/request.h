/* The parts of a request to Pyroscope's ingest API, and the meaning of its answers. No traffic. */
#pragma once

#include "base/text.h"
#include "cli/push/options.h"

struct push_endpoint {
	struct op_text address; /* with all of the query but the times */
	bool loopback;
};

/* Start from { 0 }, and free `address`. No error repeats the URL, which may hold a secret. */
int push_endpoint_parse(struct push_endpoint *endpoint, const struct push_options *options,
                        const char *host, struct op_error *err);

/* Leaves `token` empty if there is none. A file is read anew each time, so that it may change. */
int push_read_token(const struct push_options *options, struct op_text *token,
                    struct op_error *err);

enum push_verdict {
	PUSH_STORED,
	PUSH_TRY_AGAIN,    /* it was not stored, and may yet be */
	PUSH_NEVER,        /* the same request would fail again */
	PUSH_MAYBE_STORED, /* sending it again might count it twice */
};

/* `status` is 0 if no answer came; `delivered` tells whether the whole body had gone out. */
enum push_verdict push_judge(long status, bool delivered);

/* Whether a request that is to be tried again may have failed for what it held. */
bool push_may_be_about_profile(long status);

/* Whether the server stopped at its limit of series, having stored the label sets before that. */
bool push_is_series_limit(long status, const char *answer);

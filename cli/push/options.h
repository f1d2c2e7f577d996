/* What opfs push was asked to do. Strings belong to argv, and are NULL where not given. */
#pragma once

#include "cli/opfs/options.h"

enum {
	PUSH_LABELS_MAX = 16,
};

struct push_options {
	struct opfs_options common;
	const char *url; /* one of these two is set */
	const char *directory;
	const char *name;
	const char *labels[PUSH_LABELS_MAX]; /* KEY=VALUE */
	uint32_t label_count;
	const char *metrics;
	uint64_t interval_ns;
	uint64_t keep; /* intervals in the directory */

	const char *token; /* from the environment */
	const char *token_file;
	const char *user;
	const char *tenant;
	const char *ca_file;
	const char *cert_file;
	const char *key_file;
	uint64_t timeout_ns;
	uint64_t queue;  /* profiles */
	uint64_t series; /* this machine's share of the server's active series */
	bool allow_http;
	bool resend;
};

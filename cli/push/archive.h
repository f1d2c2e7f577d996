/* A directory of the newest profiles, as NAME-TIME.pb.gz, or NAME-TIME.N.pb.gz for counter N. */
#pragma once

#include "cli/push/counters.h"
#include "cli/push/options.h"

/* Makes the directory if need be. */
int push_archive_prepare(const struct push_options *options, struct op_error *err);

/* Writes a profile, and removes this counter's oldest beyond the number to keep. */
int push_archive_add(const struct push_options *options, const struct push_profile *profile,
                     struct op_error *err);

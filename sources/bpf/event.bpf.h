/* The fields of a perf event and of its ring that our programs read. */
#pragma once

#include <linux/perf_event.h>

#include "sources/bpf/kernel.bpf.h"

typedef struct {
	__u64 value;
} local_t, local64_t;

struct perf_buffer {
	local_t head;
	struct perf_event_mmap_page *user_page;
} RELOCATED;

struct hrtimer {
	__u64 unused;
};

struct hw_perf_event {
	struct hrtimer hrtimer;
	__u64 interrupts_seq;
	__u64 interrupts;
} RELOCATED;

#define PERF_EV_CAP_SOFTWARE 1

struct perf_event {
	int event_caps;
	local64_t count;
	struct perf_event_attr attr;
	struct hw_perf_event hw;
	struct perf_event *parent;
	struct perf_buffer *rb;
} RELOCATED;

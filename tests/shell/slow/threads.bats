# A process with more threads than the daemon may have descriptors.
export TEST_TIMEOUT=300
load ../helpers
load ../thread_helpers

# They all wake at once, and keep every other process from the CPUs.
# bats test_tags=alone
@test "5,000 threads are sampled and counted under ulimit -n 4096" {
	counts_crowd 5000 4096
}

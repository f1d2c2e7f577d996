# Each layout of Go's table and of its stack switches, in each way of linking.

export TEST_TIMEOUT=600 # each version compiles its standard library twice
load ../helpers
load ../conda_helpers
load ../stack_helpers
load ../go_helpers

check_version() {
	local cgo=$GO_SOURCES/goroutines_cgo.go

	conda_prefix "go-nocgo=$1"
	export GO=$CONDA/bin/go
	mount_for_stacks "$PERIOD" 0/kernel=0 inline_frames=1
	export CGO_ENABLED=1 CC=cc
	build_go plain -ldflags='-s -w'
	check_go_names ./plain
	check_go_stacks ./plain
	build_go pie -buildmode=pie -ldflags='-s -w -linkmode=internal'
	check_go_names ./pie
	build_go external -buildmode=pie -ldflags='-w' "$cgo"
	check_go_foreign ./external
	check_go_copy ./external
	strip external
	check_go_names ./external
}

@test "Go 1.18" { check_version 1.18; }
@test "Go 1.20" { check_version 1.20; }
@test "Go 1.21" { check_version 1.21; }
@test "Go 1.24" { check_version 1.24; }
@test "Go 1.26" { check_version 1.26; }

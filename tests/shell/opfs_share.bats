# opfs share. What confinement promises is tested with the instances.
# shellcheck disable=SC2154 # bats sets $stderr
load helpers

setup() {
	common_setup
	mount_fs
	make_cgroup
}

share() {
	"$OPFS" share --mount "$MNT" "$@"
}

# start_in CGROUP [PREFIX...]
start_in() {
	spawn in_cgroup "$@" sleep 100
	wait_for runs "$PID" sleep
}

@test "share confines an instance, hands it over, and prints how to mount it" {
	run -0 --separate-stderr share web --cgroup "$CGROUP" --user nobody --max-rate 2000 --kernel
	assert_eq "$stderr" ""
	holds limits/web/cgroup "$CGROUP_PATH"
	holds limits/web/max_rate 2000
	holds limits/web/kernel 1
	assert_eq "$(stat -c %u "$MNT/instances/web/enable")" "$NOBODY"
	local rest="--cgroup-parent $CGROUP_PATH --user $NOBODY:$NOBODY"
	rest+=" --mount type=bind,source=$MNT/instances/web,target=/dev/oprofile"
	assert_contains "$output" "docker run $rest IMAGE"
	assert_contains "$output" "podman run $rest IMAGE"
	assert_contains "$output" "hostPath: {type: Directory, path: \"$MNT/instances/web\"}"
	share_build
	(in_cgroup "$CGROUP" "${AS_USER[@]}" "$OPFS" run --mount "$MNT/instances/web" --depth 0 -o - -- \
		"$WORKLOADS/split" 200) >seen
	assert_share hot "$(user_share hot seen)" 60 8
}

@test "an odd cgroup stays one word of the printed command" {
	mkdir "$CGROUP/it's \$(a) b"
	share web --cgroup "$CGROUP/it's \$(a) b" >seen
	eval "set -- $(grep '^docker' seen)"
	assert_eq "$4" "$CGROUP_PATH/it's \$(a) b"
}

@test "an odd mount point stays one field of the printed --mount" {
	MNT=$WORK/'a,"b" c'
	mount_fs
	share web --cgroup "$CGROUP" >seen
	eval "set -- $(grep '^docker' seen)"
	assert_eq "$5 $6" "--mount type=bind,\"source=$WORK/a,\"\"b\"\" c/instances/web\",target=/dev/oprofile"
}

@test "share takes every name that mkdir does" {
	share web@1.a_b-c --cgroup "$CGROUP" --config conf
	assert_eq "$(<conf)" "limits/web@1.a_b-c/cgroup=$CGROUP_PATH"
	mkdir "$MNT/instances/@2"
	share @2 --remove
	assert_eq "$(ls "$MNT/instances")" web@1.a_b-c
}

@test "share warns of processes more privileged than the user, and only of those" {
	start_in "$CGROUP" "${AS_USER[@]}"
	run -0 --separate-stderr share a --cgroup "$CGROUP_PATH" --user "$NOBODY"
	assert_eq "$stderr" ""
	mkdir "$CGROUP/below"
	start_in "$CGROUP/below"
	local root=$PID
	start_in "$CGROUP" "${AS_USER[@]}" --inh-caps +kill --ambient-caps +kill
	run -0 --separate-stderr share b --cgroup "$CGROUP_PATH" --user "$NOBODY"
	assert_contains "$stderr" "holds 2 processes more privileged than uid $NOBODY"
	assert_contains "$stderr" "sleep (pid $root, root)"
	assert_contains "$stderr" "sleep (pid $PID, has capabilities)"
}

@test "share for root warns of processes with CAP_SYS_ADMIN, and only of those" {
	start_in "$CGROUP" "${AS_USER[@]}"
	start_in "$CGROUP" setpriv --bounding-set -sys_admin --inh-caps -all
	run -0 --separate-stderr share a --cgroup "$CGROUP_PATH"
	assert_eq "$stderr" ""
	start_in "$CGROUP"
	run -0 --separate-stderr share b --cgroup "$CGROUP_PATH"
	assert_contains "$stderr" "holds 1 process more privileged than root in a container"
	assert_contains "$stderr" "sleep (pid $PID, has CAP_SYS_ADMIN)"
}

@test "a share that fails leaves no instance, and harms none" {
	run -1 share web --cgroup "$CGROUP_PATH/missing"
	assert_contains "$output" "$CGROUP_PATH/missing"
	run -1 share web --cgroup "$CGROUP_PATH" --events all
	run -1 share web --cgroup "$CGROUP_PATH" --user no-such-user
	echo junk >conf
	run -1 share web --cgroup "$CGROUP_PATH" --config conf
	assert_contains "$output" "conf: line 1"
	assert_eq "$(<conf)" junk
	run -2 share web --cgroup ' '
	run -2 share ../web --cgroup "$CGROUP_PATH"
	assert_eq "$(ls "$MNT/instances")" ""
	share web --cgroup "$CGROUP_PATH"
	run -1 share web --cgroup /
	assert_contains "$output" "instances/web exists"
	holds limits/web/cgroup "$CGROUP_PATH"
}

@test "its user cannot keep an instance by holding a file open" {
	share web --cgroup "$CGROUP" --user "$NOBODY"
	spawn "${AS_USER[@]}" cat "$MNT/instances/web/buffer"
	MNT=$MNT/instances/web wait_for is_reading "$PID"
	share web --remove
	assert_eq "$(ls "$MNT/instances")" ""
	wait_for has_ended "$PID"
}

@test "a recorded instance comes back after a restart, until it is removed" {
	printf '# mine\nbacktrace_depth=5' >conf
	chmod 640 conf
	share web --cgroup "$CGROUP" --user "$NOBODY:12" --max-rate 500 --config conf \
		--max-symbol-memory 2M
	share web2 --cgroup "$CGROUP" --config conf
	unmount_fs
	mount_fs "config=$WORK/conf"
	holds limits/web/cgroup "$CGROUP_PATH"
	holds limits/web/max_rate 500
	holds limits/web/max_symbol_memory 2097152
	assert_eq "$(stat -c %u:%g "$MNT/instances/web/enable")" "$NOBODY:12"
	echo instances/web/duration=1 >>conf
	share web --remove --config conf
	assert_eq "$(ls "$MNT/instances")" web2
	assert_eq "$(<conf)" $'# mine\nbacktrace_depth=5\nlimits/web2/cgroup='"$CGROUP_PATH"
	assert_eq "$(stat -c %a conf)" 640
}

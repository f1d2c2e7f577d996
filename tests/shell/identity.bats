# Names are those of the file that ran, whatever has become of its path.
# shellcheck disable=SC2016,SC2034 # inner shells expand these, and the helpers read those

load helpers
load name_helpers

# start_unseen HOW LIBRARY: profiles the loader up to its first pause, with the daemon stopped.
start_unseen() {
	spawn_held "$WORKLOADS/loader" "$@" >ready
	configure "pids=$PID" enable=1
	stop_process "$DAEMON"
	release "$PID"
	wait_for test -s ready
}

# finish_unseen: the daemon first looks at the loader in its second pause.
finish_unseen() {
	kill -USR1 "$PID"
	wait_for awk 'END { exit NR < 2 }' ready
	kill -CONT "$DAEMON"
	configure dump=1
	finish_paused "$PID"
}

@test "a build that is moved over the one that ran does not lend it names" {
	cp "$WORKLOADS/alpha" v
	cp "$WORKLOADS/omega" next
	profile sh -c './v && mv next v && ./v 100'
	ran v "$WORK/v" in_alpha
	ran v "$WORK/v" in_omega
	assert_eq "$(samples | awk -F '\t' '$10 ~ /^in_(alpha|omega)$/ { print $4, $10 }' | uniq |
		cut -d ' ' -f 2 | xargs)" "in_alpha in_omega"
}

@test "a build that is copied into the file that ran does not lend it names" {
	cp "$WORKLOADS/alpha" v
	profile sh -c './v & echo $! >first; wait; cp "$0" v && ./v' "$WORKLOADS/omega"
	ran v "$WORK/v" in_omega
	assert_eq "$(samples | awk -F '\t' -v pid="$(<first)" '$4 == pid && $10 == "in_omega"')" ""
}

@test "nor does a library that is rewritten and loaded again before the first is looked at" {
	local preserve

	for preserve in mode timestamps; do
		cp "$WORKLOADS/libalpha.so" lib.so
		start_unseen twice ./lib.so
		cp "--preserve=$preserve" "$WORKLOADS/libomega.so" lib.so
		finish_unseen
		ran loader "$WORK/lib.so" '\[unknown\]'
		never_ran '.*' '.*' in_omega
	done
}

@test "a library that is renamed before it is looked at, or sampled, keeps its names" {
	cp "$WORKLOADS/libalpha.so" .
	start_unseen lasting ./libalpha.so
	mv libalpha.so old.so
	finish_unseen
	ran loader "$WORK/libalpha.so" in_alpha
}

@test "a program that is deleted while it runs keeps its names and lines" {
	cp "$WORKLOADS/alpha" v
	profile sh -c './v 200 & until [ "$(cat /proc/$!/comm)" = v ]; do :; done; rm v; wait'
	ran v "$WORK/v" in_alpha
	assert_contains "$(get profile/lines)" named.c:
}

@test "a program and a library that were deleted before the run keep their names" {
	cp "$WORKLOADS/loader" "$WORKLOADS/libalpha.so" .
	spawn_ready ./loader later ./libalpha.so
	rm loader
	cp "$WORKLOADS/libomega.so" next
	mv next libalpha.so
	profile_paused "$PID"
	ran loader "$WORK/libalpha.so" in_alpha
	never_ran '.*' '.*' in_omega
}

@test "a short process in its own mount namespace gets its own names" {
	mkdir bin
	cp "$WORKLOADS/omega" bin/v
	profile unshare --mount sh -c 'mount -t tmpfs none bin && cp "$0" bin/v && exec bin/v' \
		"$WORKLOADS/alpha"
	ran v "$WORK/bin/v" in_alpha
	never_ran '.*' '.*' in_omega
}

@test "so does one that comes right after a storm of forks, and one in the quiet that follows" {
	local short='mount -t tmpfs none bin && cp "$0" bin/v && exec bin/v $1'

	mkdir bin
	# Without a buffer, a quiet run looks at its rings only twice a second unless it is woken. The
	# second process fits between two looks, and outlasts a pause by the hypervisor.
	configure buffer_size=0
	profile sh -c '"$1/shortlived" 200 0 >seconds
		unshare --mount sh -c "$0" "$1/alpha" && sleep 0.7 &&
		unshare --mount sh -c "$0" "$1/omega" 300 && sleep 0.1' "$short" "$WORKLOADS"
	assert_contains "$(get profile/top)" in_alpha
	assert_contains "$(get profile/top)" in_omega
}

@test "paths are those inside a chroot, for new and older processes" {
	make_root root
	cp "$WORKLOADS"/{alpha,loader,libomega.so} root
	profile chroot root /alpha
	ran alpha /alpha in_alpha

	configure start_on_exec=0
	spawn_ready chroot root /loader later /libomega.so
	profile_paused "$PID"
	ran loader /libomega.so in_omega
	never_ran '.*' ".*$WORK.*" '.*'
}

@test "a file outside the root that a process has moved into shows no path" {
	mkdir root
	spawn_ready "$WORKLOADS/loader" later "$WORKLOADS/libalpha.so" root
	profile_paused "$PID"
	ran loader libalpha.so in_alpha
}

@test "a file on an overlay has its names, also where layers repeat inode numbers" {
	local layer

	for layer in one two; do
		mkdir "$layer"
		mount -t tmpfs none "$layer"
	done
	cp "$WORKLOADS/alpha" one
	cp "$WORKLOADS/omega" two
	mkdir merged
	mount -t overlay -o lowerdir=one:two,xino=off none merged || skip "needs overlayfs"
	profile sh -c 'merged/alpha && merged/omega'
	ran alpha "$WORK/merged/alpha" in_alpha
	ran omega "$WORK/merged/omega" in_omega
}

@test "a program on an overlay that runs again and again has the names of each of its versions" {
	local upper

	mkdir lower same other merged
	mount -t tmpfs none other
	cp "$WORKLOADS/alpha" lower/v
	# With layers on two filesystems, MMAP records and stat give different devices.
	for upper in same other; do
		mkdir "$upper"/{upper,work}
		mount -t overlay -o "lowerdir=lower,upperdir=$upper/upper,workdir=$upper/work,xino=off" \
			none merged || skip "needs overlayfs"
		# Each version runs under a name of its own, and is indexed before it is overwritten.
		profile sh -ec 'for version in alpha omega alpha; do
				cmp -s "$0/$version" merged/v || cp -p "$0/$version" merged/v
				ln -sf merged/v "$version"
				"./$version" 50; "./$version" 50
				echo 1 >"$1/dump"; cat "$1/profile/top" >top
			done' "$WORKLOADS" "$MNT"
		ran alpha "$WORK/merged/v" in_alpha
		ran omega "$WORK/merged/v" in_omega
		never_ran alpha '.*' in_omega
		never_ran omega '.*' in_alpha
		umount -l merged
	done
}

# overlay_with_alpha: merged/lib.so, which lies in the lower layer.
overlay_with_alpha() {
	mkdir lower upper work merged
	cp "$WORKLOADS/libalpha.so" lower/lib.so
	mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged || skip "needs overlayfs"
}

@test "a library that an overlay has copied up and rewritten names only those who loaded it since" {
	local old

	overlay_with_alpha
	cp "$WORKLOADS/loader" old
	spawn_ready ./old later merged/lib.so
	old=$PID
	cp "$WORKLOADS/libomega.so" merged/lib.so
	rm ready
	spawn_ready "$WORKLOADS/loader" later merged/lib.so
	configure "pids=$old $PID" enable=1
	kill -USR1 "$old"
	reap "$old"
	finish_paused "$PID"
	ran loader "$WORK/merged/lib.so" in_omega
	ran old "$WORK/merged/lib.so" '\[unknown\]'
	never_ran old '.*' in_omega
}

@test "a chmod on an overlay costs no process its names" {
	local first

	overlay_with_alpha
	cp "$WORKLOADS/loader" first
	spawn_ready ./first lasting merged/lib.so
	first=$PID
	mv ready other
	spawn_ready "$WORKLOADS/loader" lasting merged/lib.so
	configure "pids=$PID $first" enable=1
	chmod 700 merged/lib.so
	kill -USR1 "$PID" "$first"
	wait_for awk 'END { exit NR < 4 }' ready other
	configure dump=1
	finish_paused "$PID"
	ran first "$WORK/merged/lib.so" in_alpha
	ran loader "$WORK/merged/lib.so" in_alpha
}

@test "a copy that an overlay makes before its library is looked at lends it no names" {
	overlay_with_alpha
	start_unseen lasting merged/lib.so
	cp "$WORKLOADS/libomega.so" merged/lib.so
	finish_unseen
	ran loader "$WORK/merged/lib.so" '\[unknown\]'
	never_ran '.*' '.*' in_omega
}

@test "a library that takes the place of an unloaded one has its own names" {
	profile "$WORKLOADS/loader" by-turns "$WORKLOADS"/lib{alpha,omega}.so 2>addresses
	assert_eq "$(sort -u addresses | wc -l)" 1
	ran loader '.*/libalpha.so' in_alpha
	ran loader '.*/libomega.so' in_omega
}

@test "a child of vfork leaves its parent's mappings alone" {
	profile "$WORKLOADS/loader" vfork "$WORKLOADS/alpha"
	ran alpha '.*/alpha' in_alpha
	ran loader '.*/loader' in_loader
}

@test "a thread that calls exec goes on as the new program" {
	profile "$WORKLOADS/loader" from-thread "$WORKLOADS/alpha"
	ran loader '.*/loader' in_loader
	ran alpha '.*/alpha' in_alpha
}

@test "a process whose leader has exited has its names" {
	cp "$WORKLOADS/libalpha.so" .
	spawn_ready "$WORKLOADS/loader" without-leader ./libalpha.so
	rm libalpha.so
	profile_paused "$PID"
	ran loader "$WORK/libalpha.so" in_alpha
}

@test "a program that runs from a memfd has its names" {
	profile "$WORKLOADS/loader" from-memory "$WORKLOADS/alpha"
	ran '.*' /memfd:payload in_alpha
}

@test "code that mremap has moved has its names" {
	spawn_held "$WORKLOADS/loader" moved >ready
	configure "pids=$PID" enable=1
	release "$PID"
	wait_for test -s ready
	configure dump=1
	finish_paused "$PID"
	ran loader '.*/loader' portable
}

@test "a pid that is used again is another process" {
	profile "$WORKLOADS/loader" one-pid "$WORKLOADS"/{alpha,omega}
	ran alpha '.*/alpha' in_alpha
	ran omega '.*/omega' in_omega
	assert_eq "$(samples | awk -F '\t' '$10 ~ /^in_(alpha|omega)$/ { print $4 }' | sort -u | wc -l)" 1
}

@test "a process that is moved into the cgroup has its names, and a removed cgroup its path" {
	make_cgroup
	mkdir "$CGROUP/older"
	configure "cgroup=$CGROUP_PATH" enable=1
	mkdir "$CGROUP/newer"
	spawn_ready "$WORKLOADS/loader" jit pause - pause
	echo "$PID" >"$CGROUP/newer/cgroup.procs"
	kill -USR1 "$PID"
	wait_for has_run loader '\[anon\]' '.*'
	end_process "$PID"
	(in_cgroup "$CGROUP/older" "$WORKLOADS/alpha")
	rmdir "$CGROUP/older" "$CGROUP/newer"
	configure enable=0
	ran alpha '.*/alpha' in_alpha
	assert_contains "$(get profile/cgroups)" "$CGROUP_PATH/older"
	assert_contains "$(get profile/cgroups)" "$CGROUP_PATH/newer"
}

@test "a process that comes back to the cgroup is read again" {
	local outside

	make_cgroup
	outside=$CGROUP
	make_cgroup
	configure "cgroup=$CGROUP_PATH" enable=1
	spawn in_cgroup "$CGROUP" sh -c 'echo $$ >"$0/cgroup.procs"; printf renamed >/proc/self/comm
		echo $$ >"$1/cgroup.procs"; while :; do :; done' "$outside" "$CGROUP"
	wait_for has_run renamed '.*' '.*'
}

@test "pins are let go with the run's data" {
	mkdir disk
	mount -t tmpfs none disk
	cp "$WORKLOADS/alpha" disk
	profile disk/alpha
	is_pinned "$WORK/disk/alpha"
	configure reset=1
	wait_for umount disk
}

@test "without privileges, a deleted program and a replaced library still have their names" {
	unmount_fs
	allow_user_mounts
	mkdir own
	MNT=$WORK/own/mnt
	cp "$WORKLOADS"/{alpha,loader,libomega.so} own
	chown -R "$NOBODY" own
	MOUNT_WITH=("${AS_USER[@]}")
	mount_fs
	"${AS_USER[@]}" sh -ec 'cd own
		echo cpu-clock >mnt/0/event; echo 1 >mnt/0/enabled; echo $$ >mnt/pids; echo 1 >mnt/enable
		./alpha 400 & until [ "$(cat /proc/$!/comm)" = alpha ]; do :; done; rm alpha; wait
		./loader by-turns ./libomega.so ./libomega.so; mv loader libomega.so
		echo 0 >mnt/enable; cat mnt/profile/top >top'
	assert_between "$(user_share in_alpha own/top)" 40 80
	assert_between "$(user_share in_omega own/top)" 20 45
}

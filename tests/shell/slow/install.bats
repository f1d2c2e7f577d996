# A clone, `meson install` and the .deb each profile a program outside the checkout. Whatever is
# installed goes into overlays of this test's own mount namespace.
# shellcheck disable=SC2034 # helpers reads it
TEST_TIMEOUT=900
load ../helpers

setup() {
	common_setup
	need_root
	need_command git
	git -c safe.directory='*' -C "$ROOT" rev-parse -q --verify HEAD >/dev/null || skip "needs a git checkout"
	git -c safe.directory='*' clone -q "file://$ROOT" clone
	cp "$WORKLOADS/split" program
}

scratch_system() {
	local dir

	mkdir layers
	mount -t tmpfs none layers
	for dir in /usr /etc /var/lib /var/log /var/cache; do
		mkdir -p "layers/$dir"/{upper,work}
		mount -t overlay -o "lowerdir=$dir,upperdir=$WORK/layers$dir/upper,workdir=$WORK/layers$dir/work" none "$dir"
	done
	# The package's scripts must not reach this machine's systemd.
	mount -t tmpfs none /run
	[[ -L /sbin ]] || skip "needs a merged /usr"
}

# profiles OPFS
profiles() {
	"$1" run -q -o top.txt -o stacks.folded -- ./program 300
	assert_near "$(user_share hot top.txt)" 60 5
	grep -q ';main;hot ' stacks.folded
	"$1" push -p $$ -d 0.1 pushed
}

installed_parts_work() {
	profiles opfs
	echo "oprofilefs $MNT oprofilefs defaults 0 0" >>/etc/fstab
	mount "$MNT" 3>&-
	opfs run --mount "$MNT" -o - -- ./program 50 | grep ' hot$'
	umount "$MNT"
}

# A user's manager, run as root, applies a unit's restrictions, and changes nothing else.
run_manager() {
	mount -t cgroup2 none /sys/fs/cgroup
	XDG_RUNTIME_DIR=/run SYSTEMD_UNIT_PATH=$PWD/units exec /lib/systemd/systemd --user \
		--unit=oprofilefs.service --log-target=console
}

service_profiles_python() {
	local manager

	make_cgroup
	mkdir -p /run/systemd/system units
	sed "s| /dev/oprofile$| $MNT|; /^Wants=/c DefaultDependencies=no" \
		/lib/systemd/system/oprofilefs.service >units/oprofilefs.service
	spawn in_cgroup "$CGROUP" unshare --cgroup bash -c "$(declare -f run_manager); run_manager"
	manager=$PID
	wait_for test -e "$MNT/enable"
	grep -qE '^Seccomp:\s2' "/proc/$(pgrep -P "$manager" -x oprofilefs)/status"
	spawn "${AS_USER[@]}" python3 -c $'def spin():\n print(flush=True)\n while True: pass\nspin()' >ready
	wait_for test -s ready
	opfs run --mount "$MNT" -p "$PID" -d 1 -o - --report folded | grep -F '<module> (<string>);spin (<string>) '
	end_process "$PID"
	end_process "$manager"
	umount --lazy "$MNT"
	umount --lazy /sys/fs/cgroup # the manager's, which hides the path of ours
	remove_cgroup "$CGROUP"
}

@test "a clone profiles a program, and so does what meson installs from it" {
	meson setup -Dtests=false -Doptimization=0 -Ddebug=false clone/build clone
	ninja -C clone/build
	profiles clone/build/cli/opfs
	scratch_system
	meson install -C clone/build
	rm -rf clone
	PATH=/usr/local/bin:$PATH
	installed_parts_work
	ls /usr/local/share/man/man1/opfs.1 /usr/local/lib/systemd/system/oprofilefs.service
}

@test "the .deb is clean under lintian, installs, profiles, also as a service, enables nothing, and purges" {
	need_command dh
	need_command lintian
	clone/packaging/build-deb out
	assert_eq "$(git -C clone status --porcelain --ignored)" ""
	rm -rf clone
	lintian --allow-root --fail-on error,warning,info --display-info out/oprofilefs_*.deb
	scratch_system
	dpkg --no-triggers --path-include='/*' -i out/oprofilefs_*.deb
	PATH=/usr/bin:/usr/sbin
	installed_parts_work
	ls /usr/share/man/man{1/opfs.1,1/oprofilefs.1,5/oprofilefs.conf.5,8/mount.oprofilefs.8}.gz \
		/usr/share/bash-completion/completions/opfs /lib/systemd/system/oprofilefs.service
	assert_eq "$(find /etc/systemd -name 'oprofilefs*')" ""
	oprofilefs -o config=/etc/oprofilefs.conf "$MNT" 3>&-
	umount "$MNT"
	service_profiles_python
	dpkg --no-triggers --purge oprofilefs
	[[ ! -e /usr/bin/opfs && ! -e /etc/oprofilefs.conf ]]
}

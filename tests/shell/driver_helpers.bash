# Constructed sysfs files, and tests/workloads/fakepmu.c in place of the driver.
# shellcheck disable=SC2034 # the tests use these

DEVICES=/sys/bus/event_source/devices
GENERIC=(cpu-cycles=event=0x3c instructions=event=0xc0 branch-instructions=event=0xc4
	branch-misses=event=0xc5 "ref-cycles=event=0x00,umask=0x03")

# use_fake_driver [VARIABLE=VALUE...]
use_fake_driver() {
	need_root
	need_x86_64
	echo cpu:type:x86,ven0000fam0006mod0097:feature:,0000 >modalias
	mount --bind modalias /sys/devices/system/cpu/modalias
	mount -t tmpfs none "$DEVICES"
	MOUNT_WITH=(env "LD_PRELOAD=$WORKLOADS/libfakepmu.so" "$@")
	ASAN_OPTIONS+=:verify_asan_link_order=0
}

# add_pmu NAME TYPE [EVENT=TERMS...]
add_pmu() {
	local pmu=$DEVICES/$1 file

	mkdir -p "$pmu"/{format,events,caps}
	for file in "type=$2" caps/max_precise=3 format/{event=config:0-7,umask=config:8-15} \
		format/{cmask=config:24-31,ldlat=config1:0-15}; do
		echo "${file#*=}" >"$pmu/${file%%=*}"
	done
	for file in "${@:3}"; do
		echo "${file#*=}" >"$pmu/events/${file%%=*}"
	done
}

opfs() {
	"${MOUNT_WITH[@]}" "$OPFS" "$@"
}

# shellcheck shell=sh
# Checks that POWER9's own driver programs the MMCR1 and MMCRA that were written:
#
#   tests/guest/run ppc64el tests/guest/ppc64el.sh

# check MMCR1 MMCRA COUNTER...: the registers, as the profiled program reads them.
check() {
	wanted="$1 $2"
	echo 1 >reset
	echo "$1" >mmcr1
	echo "$2" >mmcra
	shift 2
	for counter; do
		echo 0 >"$counter/count"
		echo 1 >"$counter/enabled"
	done
	profile bystander mmcr >/tmp/read
	say "wrote $wanted, read $(cat /tmp/read)"
	[ "$(cat /tmp/read)" = "$wanted" ]
}

say "cpu_type $(cat cpu_type), valid $(cat [0-7]/valid | xargs)"
[ "$(cat cpu_type [0-7]/valid | xargs)" = "ppc64/power9 1 1 1 1 1 1 0 0" ]

check 0x1e000000 0x80000000000 0
check 0xe0000000005400 0x80000000000 2
check 0xe0 0x1 3
check 0xe0 0x13451 3
check 0xe000001e025402 0x80000000000 0 1 2 3 4 5
# Every field at once: units, the qualifier, combine, SDAR mode, and a threshold.
check 0x1234c09c1e025402 0x40000000000 0 1 2 3
check 0xe0 0x1c200000013453 3

echo 1 >reset
echo PM_LD_MISS_L1 >0/event
say "PM_LD_MISS_L1 $(grep ^config= 0/attr)"
grep -qx config=0x3e054 0/attr

# What attr and valid answer for CPUs that this machine need not have.
load helpers

# attr_has COUNTER LINE...: the counter is valid, and its attr has each line.
attr_has() {
	local attr line

	attr=$(get "$1/attr")
	[[ $(get "$1/valid") == 1 ]] || fail "$1 is not valid: $attr" || return
	for line in "${@:2}"; do
		[[ $'\n'$attr$'\n' == *$'\n'$line$'\n'* ]] || fail "no line '$line' in: $attr" || return
	done
}

# invalid COUNTER PART
invalid() {
	assert_eq "$(get "$1/valid")" 0 && assert_contains "$(grep ^problem= "$MNT/$1/attr")" "$2"
}

mount_model() {
	[[ -z ${DAEMON-} ]] || unmount_fs
	mount_fs "pmu=$1"
}

need_x86_names() {
	[[ $(uname -m) == x86_64 ]] || skip "needs libpfm4's x86 tables"
}

@test "five spellings give 0x108000c0, and attr decodes it" {
	local event fields=(type=4 config=0x108000c0 event=0xc0 umask=0x00 inv=1 cmask=16 edge=0)

	need_x86_names
	mount_model hsw
	for event in 0x108000c0 r108000c0 cpu/event=0xc0,inv,cmask=16/ INST_RETIRED:ANY_P:c=16:i=1 \
		inst_retired:any_p:c=16:i=1; do
		configure "0/event=$event"
		attr_has 0 "${fields[@]}"
	done
	configure 1/event=0xc0 1/extra=0x10800000 1/precise=2
	attr_has 1 "${fields[@]}" precise_ip=2
}

@test "stalled cycles are each model's own select" {
	local row model umask config

	for row in "nhm 0x3f 0x1803fb1" "wsm 0x3f 0x1803fb1" "snb 0x01 0x18001b1"; do
		read -r model umask config <<<"$row"
		mount_model "$model"
		configure 0/event=stalled-cycles-frontend 1/event=stalled-cycles-backend \
			2/event=0xb1 "2/unit_mask=$umask" 2/extra=0x1800000
		attr_has 0 config=0x180010e event=0x0e umask=0x01 inv=1 cmask=1
		attr_has 1 "config=$config" event=0xb1 "umask=$umask" inv=1 cmask=1
		attr_has 2 "config=$config"
	done
	mount_model hsw
	configure 0/event=stalled-cycles-backend
	invalid 0 "hsw has no stalled-cycles-backend"
}

@test "bits that are set twice, or that the kernel owns, are mapped or refused" {
	mount_model hsw
	configure 0/event=0x5100c0
	attr_has 0 config=0xc0 usr=1 os=0 exclude_kernel=1
	configure 0/event=0x800c0
	invalid 0 "pc (bit 19)"
	configure 0/event=0x82d0 0/unit_mask=1
	invalid 0 "write 0 to unit_mask"
	configure 0/event=cycles
	invalid 0 "write 0 to unit_mask"
	configure 1/event=0x108000c0 1/extra=0x1000000
	invalid 1 "write 0 to extra"
	configure 1/event=0xc0 1/extra=0x100
	invalid 1 "only edge"
	refused 0/event cpu/event=0x1d0/ "at most 0xff"
	refused 0/event cpu/cmsak=1/ "did you mean 'cmask'?"
}

@test "Haswell: load latency on one counter, stores with a source, addresses for 0x01c2" {
	mount_model hsw
	counter 0 0x01cd 2003
	configure 0/config1=64 0/precise=2
	attr_has 0 config=0x1cd config1=0x40 precise_ip=2 sample_fields=addr,weight,data_src
	counter 1 mem-loads
	invalid 1 "one counter only"
	refused enable 1 "one counter only"
	configure 0/enabled=0
	attr_has 1 config=0x1cd config1=0x3 precise_ip=3
	configure 1/config1=65536
	invalid 1 "at most 65535"
	configure 2/event=0x82d0 2/count=2003 2/precise=1 3/event=mem-stores 3/count=2003
	attr_has 2 config=0x82d0 sample_fields=addr,data_src
	attr_has 3 config=0x82d0 sample_fields=addr,data_src
	configure 4/event=0xc2 4/unit_mask=1 4/count=2003 4/precise=max
	attr_has 4 config=0x1c2 precise_ip=3 sample_fields=addr
	configure 4/count=0 4/precise=1
	invalid 4 "no samples"
}

@test "Sapphire Rapids: two load counters, each behind the auxiliary leader" {
	mount_model spr
	counter 0 mem-loads
	counter 1 cpu/mem-loads,ldlat=30/
	configure 2/event=mem-stores
	attr_has 0 config=0x1cd leader=0x8203
	attr_has 1 config1=0x1e leader=0x8203
	attr_has 2 config=0x2cd
	[[ $(get 2/attr) != *leader* ]]
}

@test "AMD: twelve bits of event, and IBS with the original files" {
	need_x86_names
	mount_model amd64_fam19h_zen3
	configure 0/event=0x1d0 1/event=RETIRED_FUSED_INSTRUCTIONS
	attr_has 0 config=0x1000000d0 event=0x1d0 event2=0x1
	attr_has 1 config=0x1000000d0
	assert_eq "$(cd "$MNT" && cat ibs_fetch/{enable,max_count,rand_enable} \
		ibs_op/{enable,max_count,dispatched_ops,branch_target} | xargs)" "0 250000 0 0 250000 0 0"
	configure ibs_fetch/rand_enable=1 ibs_op/dispatched_ops=1 ibs_op/max_count=65536
	attr_has ibs_fetch config=0x200000000000000 sample_period=250000 rand_en=1
	attr_has ibs_op config=0x80000 sample_period=65536 cnt_ctl=1
	configure ibs_op/max_count=100001
	invalid ibs_op "write 100000 to max_count"
	[[ ! -e $MNT/mmcr0 ]]
}

@test "POWER9: six of the eight counters, with events from mmcr1 and mmcra" {
	mount_model power9
	assert_eq "$(cat "$MNT"/[0-7]/valid | xargs)" "1 1 1 1 1 1 0 0"
	configure mmcr1=0xe000001e005400 mmcra=0x80000000000
	attr_has 0 config=0x1001e pmc=0x1 pmcxsel=0x1e
	attr_has 2 config=0x3e054 unit=0xe
	attr_has 4 config=0x500fa
	attr_has 5 config=0x600f4
	invalid 6 "6 counters"
	configure 6/event=page-faults 1/event=0x10002
	attr_has 6 type=1
	invalid 1 "mmcr1 selects"
	configure mmcr1=0xe0 mmcra=0x13451
	attr_has 3 config=0x34340401e0 mark=1
	configure mmcr1=0 mmcra=0
	attr_has 1 config=0x10002
	configure 1/event=0x7001e
	invalid 1 PMC7
	configure 1/event=0x30401e0
	invalid 1 "sampling mode"
	configure 1/event=0x8000000001001e
	invalid 1 "bit 55"
	[[ ! -e $MNT/ibs_op ]]
}

@test "POWER9: freeze bits become modes, and other bits are refused by name" {
	mount_model power9
	configure mmcr0=0x40000000
	attr_has 0 exclude_kernel=1 exclude_user=0
	configure mmcr0=0x20000003
	attr_has 0 exclude_kernel=0 exclude_user=1 exclude_hv=1 exclude_idle=1
	configure mmcr0=0x10
	invalid 5 FC56
	refused mmcr0 0x2000 TRIGGER
	refused mmcr0 0x10000000 FCM1
	refused mmcr1 0x200000000000 RADIX_SCOPE_QUAL
	refused mmcra 0x40000000 IFM
	assert_eq "$(($(get mmcr0)))" 16
}

@test "Arm: raw codes and the architecture's names, with no unit mask" {
	mount_model arm_n1
	assert_eq "$(get cpu_type)" arm/armv8-pmuv3
	configure 0/event=CPU_CYCLES 1/event=0x8
	attr_has 0 config=0x11
	attr_has 1 config=0x8
	configure 1/unit_mask=1
	invalid 1 "write 0 to unit_mask"
}

@test "a named model lists its events and cannot start them, but software events run" {
	need_x86_names
	mount_model HSW
	assert_eq "$(get cpu_type) $(get 0/event)" "i386/haswell cycles"
	grep -qP '^MEM_UOPS_RETIRED:ALL_STORES\t.' "$MNT/events"
	refused 0/event MEM_UOPS_RETIRED:ALL_STORE "did you mean 'MEM_UOPS_RETIRED:ALL_STORES'?"
	configure 0/enabled=1
	refused enable 1 "pmu=hsw"
	counter 0 page-faults 1
	profile "$WORKLOADS/faulter" 1000 0
	assert_between "$(get 0/value)" 1000 1500
}

@test "an unknown model fails the mount, and names the nearest" {
	need_root
	run ! "$OPROFILEFS" -f -o pmu=amd64_fam19h_zen "$MNT"
	assert_contains "$output" "did you mean 'amd64_fam19h_zen3'?"
}

# play KIND: replays one of the constructed recordings.
play() {
	python3 "$BATS_TEST_DIRNAME/constructed.py" "$1" >recording
	mount_fs "replay=$WORK/recording"
	configure enable=1
}

# words: the last recording again, as the original words in short hex.
words() {
	configure enable=0 buffer_format=oprofile enable=1
	od -An -v -tx8 "$MNT/buffer" | xargs | sed -E 's/\b0+([0-9a-f])/\1/g; s/f{16}/ESC/g'
}

@test "IBS records are decoded in text, and keep the original order as words" {
	local text

	play ibs
	text=$(samples | cut -f 11- | tr '\t' ' ')
	assert_contains "$text" "ibs=completed,icache-miss,phys-valid ibs_fetch_latency=37"
	assert_contains "$text" "addr=0x7ffd00001008 weight=211 ibs=load,dcache-miss"
	assert_contains "$text" "ibs_tag_to_retire=250 ibs_completion_to_retire=5"
	text=$(words)
	assert_contains "$text" "ESC d 1000 401000 5 0 1e0025 7001000 6 ESC"
	assert_eq "${text##*ESC}" " e 2000 402000 5 fa0005 0 3 0 60081 d3 1008 7ffd 9000008 8"
}

@test "a Haswell store tells L1 or not, and no more" {
	play stores
	assert_eq "$(samples | cut -f 11,12,14- | xargs)" \
		"addr=0x601000 data_src=store,L1-hit exact=1 addr=0x602000 data_src=store,L1-miss exact=1"
}

@test "the stream ends although the word format has no place for any of its samples" {
	play stores
	assert_eq "$(words)" ""
	assert_eq "$(get stats/sample_buffered)" 0
}

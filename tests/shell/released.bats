# What each release has written, in ../shared/released/COMMIT/, opens with the same content.
# The run.* files of a release are one run of gzip, in every format.
load helpers

setup() {
	common_setup
	need_shared released
	need_command python3
}

# each_release CHECK: runs it with RELEASE set, on a mount of its own.
each_release() {
	for RELEASE in "$SHARED"/released/*/; do
		"$1"
		unmount_fs
	done
}

pprof_rows() {
	python3 "$ROOT/tests/shell/pprof_reader.py" rows "$1"
}

play() {
	mount_fs "replay=${RELEASE}run.data"
	configure backtrace_depth=64 "$@" enable=1
	cat "$MNT/buffer" >played
	books_balance
}

# Names come only from the very files that were profiled. The libraries seldom outlast a release, so
# their frames are compared by position alone, and gzip's too unless this machine has the same build.
mask_names() {
	local id named='\[gzip\+0x[0-9a-f]+\]'

	id=$(readelf -n /usr/bin/gzip | sed -n 's/.*Build ID: //p')
	zgrep -qa "${id:-none}" "${RELEASE}run.pb.gz" || named=none
	NAMED=$named awk -F '\t' -v OFS='\t' -v columns="$1" '{
		for (count = split(columns, column, ","); count; count--) {
			at = column[count] == "last" ? NF : column[count]
			frames = split($at, frame, ";")
			sub(/^stack=/, "", frame[1])
			$at = ""
			for (i = 1; i <= frames; i++)
				$at = $at (frame[i] ~ ENVIRON["NAMED"] ? frame[i] : "?") ";"
		}
		print
	}'
}

# sum_rows: adds up the last column of the lines that agree in the others.
sum_rows() {
	awk -F '\t' -v OFS='\t' '{ value = $NF; $NF = ""; sum[$0] += value }
		END { for (key in sum) printf "%s%.0f\n", key, sum[key] }' | sort
}

folded_rows() {
	sed -E '/^#/d; s/;/\t/; s/ ([0-9]+)$/\t\1/' "$1" | mask_names 2 | sum_rows
}

# has_settings FILE: each of its paths holds its value.
has_settings() {
	local path value

	while IFS='=' read -r path value; do
		assert_eq "$path=$(get "$path")" "$path=$value"
	done <"$1"
}

@test "every released file has a test here" {
	assert_eq "$(find "$SHARED/released/" -type f -printf '%f\n' | LC_ALL=C sort -u | xargs)" \
		"instances.conf run.data run.folded run.pb.gz run.tsv run.words settings.conf"
}

check_text() {
	play
	assert_between "$(grep -vc '^#' played)" 100 1e6
	diff <(grep '^#' "${RELEASE}run.tsv") <(grep '^#' played | grep -v '^# run ')
	diff <(grep -v '^#' "${RELEASE}run.tsv" | mask_names 10,last) \
		<(grep -v '^#' played | mask_names 10,last)
}

@test "run.data replays as the samples of run.tsv" {
	each_release check_text
}

check_profiles() {
	local column

	play
	assert_eq "$(folded_sum . "${RELEASE}run.folded")" "$(cut -f 3 played | grep -cx 0)"
	diff <(folded_rows "${RELEASE}run.folded") <(folded_rows "$MNT/0/profile/folded")
	# A recording has no cgroups. The last two columns are samples and nanoseconds.
	pprof_rows "${RELEASE}run.pb.gz" | mask_names 4 >released.rows
	pprof_rows "$MNT/0/profile/pprof" | mask_names 4 >played.rows
	[[ -s released.rows ]]
	for column in 5 6; do
		diff <(cut -f "1,2,4,$column" released.rows | sum_rows) \
			<(cut -f "1,2,4,$column" played.rows | sum_rows)
	done
}

@test "run.data gives the profiles of run.folded and run.pb.gz" {
	each_release check_profiles
}

# Cookies are numbers of one run, so each is replaced by its rank of first appearance.
rank_cookies() {
	awk '{
		while (match($0, /cookie [0-9a-f]+/)) {
			cookie = substr($0, RSTART, RLENGTH)
			if (!(cookie in rank))
				rank[cookie] = ++count
			$0 = substr($0, 1, RSTART - 1) "file " rank[cookie] substr($0, RSTART + RLENGTH)
		}
		print
	}'
}

check_words() {
	"$OPFS" decode <"${RELEASE}run.words" >decoded
	# The cpu, counter, pid, tid and mode of each sample, its offset in a page, and its depth.
	diff <(awk -F '\t' '!/^#/ { print $2, $3, $4, $5, $6, substr($7, length($7) - 2), split($NF, _, ";") }' \
		"${RELEASE}run.tsv") \
		<(awk -F '\t' '!/^#/ { print $1, $2, $3, $4, $5, substr($6, length($6) - 2), split($NF, _, ";") }' \
			decoded)
	play buffer_format=oprofile
	unmount_fs
	mount_fs
	"$OPFS" decode --mount "$MNT" <played >again
	diff <(cut -f 1-6,8- decoded | rank_cookies) <(cut -f 1-6,8- again | rank_cookies)
	# run.data has no mapping of the program until its first sample there.
	diff <(tail -n +6 decoded | rank_cookies) <(tail -n +6 again | rank_cookies)
}

@test "run.words decodes as the samples of run.tsv, and as today's words of run.data do" {
	each_release check_words
}

check_settings() {
	mount_fs
	"$OPFS" load --mount "$MNT" "${RELEASE}settings.conf"
	has_settings "${RELEASE}settings.conf"
	unmount_fs
	mount_fs "config=${RELEASE}settings.conf"
	has_settings "${RELEASE}settings.conf"
	configure "pids=$$" enable=1 enable=0
}

@test "settings.conf loads, by opfs load and by config=, and its run starts" {
	each_release check_settings
}

check_instances() {
	mount_fs "config=${RELEASE}instances.conf"
	has_settings "${RELEASE}instances.conf"
	assert_eq "$(stat -c %u:%g "$MNT/instances/web")" "$(get limits/web/owner)"
}

@test "instances.conf brings back its instance, confined and handed over" {
	each_release check_instances
}

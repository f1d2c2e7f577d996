# Profiles that Go's runtime wrote, against what go tool pprof says of them.
load ../helpers

# same_shares FILE [TYPE]: each function's flat and cumulative share is that of go tool pprof.
same_shares() {
	go tool pprof -symbolize=none -top -nodefraction=0 ${2:+"-sample_index=$2"} "$1" |
		awk '$2 ~ /[0-9]%$/ && $5 ~ /%$/ { print $6, $2 + 0, $5 + 0 }' >theirs
	"$OPFS" report ${2:+--sample-type "$2"} "$1" | awk '!/^#/ { print $5, $1 + 0, $2 + 0 }' >ours
	assert_eq "$(wc -l <ours)" "$(wc -l <theirs)"
	assert_eq "$(awk 'function far(a, b) { return (a - b) ^ 2 > 0.06 ^ 2 }
		NR == FNR { self[$1] = $2; total[$1] = $3; next }
		!($1 in self) || far(self[$1], $2) || far(total[$1], $3)' theirs ours)" ""
}

@test "CPU and heap profiles of Go's runtime have go tool pprof's shares" {
	need_command go
	cat >main.go <<'GO'
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
)

var kept [][]byte
var sink uint64

func step(x uint64) uint64 { return x*6364136223846793005 + 1 }

func spin(rounds, depth int) {
	if depth > 0 {
		spin(rounds/2, depth-1)
	}
	for i := 0; i < rounds; i++ {
		sink = step(sink)
	}
}

//go:noinline
func keep() { kept = append(kept, make([]byte, 1<<20)) }

//go:noinline
func drop() []byte { return make([]byte, 3<<20) }

func main() {
	cpu, _ := os.Create("cpu.pb.gz")
	heap, _ := os.Create("heap.pb.gz")
	pprof.StartCPUProfile(cpu)
	spin(150000000, 2)
	for i := 0; i < 20; i++ {
		keep()
		drop()
	}
	pprof.StopCPUProfile()
	runtime.GC()
	pprof.WriteHeapProfile(heap)
}
GO
	go build -o program main.go
	./program
	same_shares cpu.pb.gz
	grep -q '^main.spin ' ours
	same_shares heap.pb.gz
	same_shares heap.pb.gz alloc_space
	grep -q '^main.drop ' ours
	# A heap profile counts no samples, also once it has been saved again.
	"$OPFS" report -q --sample-type alloc_space -o again.pb.gz -o heap.folded heap.pb.gz
	assert_between "$(folded_sum ';main.drop ' heap.folded)" '50 * 2^20' '70 * 2^20'
	"$OPFS" report --report folded again.pb.gz | diff - heap.folded
	assert_eq "$("$OPFS" diff again.pb.gz again.pb.gz | awk '!/^#/ { print $3 }' | sort -u)" "?"
	assert_contains "$("$OPFS" report --report source cpu.pb.gz)" "sink = step(sink)"
	mount_fs replay=cpu.pb.gz
	"$OPFS" report cpu.pb.gz | diff - "$MNT/profile/top"
}

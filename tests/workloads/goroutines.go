// goroutines MODE MS: does one kind of work, in function MODE, for that much CPU time.
package main

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

type tree struct{ left, right *tree }

var (
	sink  int
	kept  [64]*tree
	modes = map[string]func(){"compute": compute, "allocate": allocate, "trace": trace,
		"grow": grow, "clock": clock, "fault": fault}
)

func mix(x int) int {
	return (x*31 + x>>7) * (x | 3) % 1000003 // the line of mix
}

func twice(x int) int {
	return mix(mix(x)) // the line of twice
}

//go:noinline
func compute() {
	x := sink
	for i := 0; i < 100000; i++ {
		x = twice(x + i) // the line of compute
	}
	sink = x
}

func plant(depth int) *tree {
	if depth == 0 {
		return &tree{}
	}
	return &tree{plant(depth - 1), plant(depth - 1)}
}

//go:noinline
func allocate() {
	sink++
	kept[sink%len(kept)] = plant(10)
}

//go:noinline
func trace() {
	var callers [16]uintptr
	for i := 0; i < 1000; i++ {
		sink += runtime.Callers(0, callers[:])
	}
}

//go:noinline
func descend(depth int) byte {
	var frame [256]byte
	if depth > 0 {
		frame[depth] = descend(depth - 1)
	}
	return frame[sink&0xff]
}

//go:noinline
func grow() {
	for i := 0; i < 20; i++ {
		done := make(chan byte)
		go func() { done <- descend(50) }()
		<-done
	}
}

//go:noinline
func clock() {
	for i := 0; i < 10000; i++ {
		sink += time.Now().Nanosecond()
	}
}

// It has no frame, and faults at its first instruction.
//
//go:noinline
func load(from *int) int { return *from }

//go:noinline
func survive() {
	defer func() { recover() }()
	sink += load(nil)
}

//go:noinline
func fault() {
	for i := 0; i < 100; i++ {
		survive()
	}
}

func main() {
	ms, _ := strconv.ParseInt(os.Args[2], 10, 64)
	for used := (syscall.Rusage{}); used.Utime.Nano()+used.Stime.Nano() < ms*1e6; {
		modes[os.Args[1]]()
		syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	}
}

// Adds the mode `foreign` to goroutines.go: work in C.
package main

/*
#cgo CFLAGS: -O1 -fno-omit-frame-pointer
__attribute__((noinline)) void c_inner(void) { for (volatile int i = 0; i < 100000; i++); }
void c_outer(void) { c_inner(); __asm__ volatile(""); }
*/
import "C"

//go:noinline
func foreign() { C.c_outer() }

func init() { modes["foreign"] = foreign }

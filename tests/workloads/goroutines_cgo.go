// Adds two modes to goroutines.go: work in C that keeps its frame pointer, and that does not.
package main

/*
#cgo CFLAGS: -O1 -fno-omit-frame-pointer
__attribute__((noinline)) void c_inner(void) { for (volatile int i = 0; i < 100000; i++); }
void c_outer(void) { c_inner(); __asm__ volatile(""); }
void c_clobber(void);
__thread volatile char c_locals[3000]; // they move the runtime's own from its usual place
#ifdef __x86_64__
__asm__(".text; .globl c_clobber; .type c_clobber, @function; c_clobber: push %rbp;"
	"mov $200000, %ebp; 1: dec %ebp; jnz 1b; pop %rbp; ret; .size c_clobber, . - c_clobber");
#else
void c_clobber(void) {}
#endif
*/
import "C"

//go:noinline
func foreign() { C.c_outer() }

//go:noinline
func clobber() { C.c_clobber() }

func init() { modes["foreign"], modes["clobber"] = foreign, clobber }

// The C code of goroutines_callback.go, since a file that exports a function may define none.
package main

/*
#include <pthread.h>
void exported(int);
#ifdef __x86_64__
#define USE_FRAME_POINTER() __asm__ volatile("mov $1, %%ebp" ::: "rbp")
#else
#define USE_FRAME_POINTER()
#endif
__attribute__((noinline, optimize("omit-frame-pointer"))) void c_bare(int kind)
{
	USE_FRAME_POINTER();
	exported(kind);
	__asm__ volatile("");
}
__attribute__((noinline)) void c_calls_back(int kind) { c_bare(kind); __asm__ volatile(""); }
void c_framed(void) { exported(0); __asm__ volatile(""); }
void *c_thread(void *unused) { for (int i = 0; i < 20; i++) c_calls_back(0); return 0; }
void c_starts_thread(void) { pthread_t t; pthread_create(&t, 0, c_thread, 0); pthread_join(t, 0); }
*/
import "C"

// Adds modes to goroutines.go in which C calls Go. goroutines_caller.go has that C code.
package main

/*
void c_calls_back(int);
void c_framed(void);
void c_starts_thread(void);
*/
import "C"

//export exported
func exported(kind C.int) {
	switch kind {
	case 0:
		compute()
	case 1:
		C.c_calls_back(0)
	case 2:
		trace()
	case 3:
		clock()
	}
}

func init() {
	modes["callback"] = func() { C.c_calls_back(0) }
	modes["nested"] = func() {
		for kind := C.int(1); kind <= 3; kind++ {
			C.c_calls_back(kind)
		}
	}
	modes["framed"] = func() { C.c_framed() }
	modes["thread"] = func() { C.c_starts_thread() }
}

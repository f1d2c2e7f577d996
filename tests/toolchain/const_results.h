/* C23 makes the result of a search const if what is searched is. glibc does so from 2.43. */
#pragma once

#define KEEP_CONST(searched, type, call)                                                           \
	_Generic(1 ? (searched) : (void *)"", const void * : (const type *)(call), default : (call))

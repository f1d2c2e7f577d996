/* A program or a script that the command of opfs run names. */
#include "cli/opfs/foresee.h"

#include "tests/fuzz/fuzz.h"

void fuzz_make_seeds(void)
{
	static const char program[] = "\177ELF\0libc.so.6\0libpython3.so\0lib";

	fuzz_seed(program, sizeof(program) - 1);
	fuzz_seed_text("#!/usr/bin/env sh\n\texec \"${TOOL:-tool}\" $dir/name $HOME\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(opfs_foreseen_unmap) struct opfs_foreseen foreseen = { 0 };

	/* The machine's own programs would only make it slow. */
	setenv("PATH", "/dev/null", 1);
	opfs_foresee(&foreseen, (char *const[]){ (char *)fuzz_file(data, size), NULL });
	FUZZ_CHECK(foreseen.count >= (size > 0) && foreseen.count <= OPFS_FORESEEN_MAX);
	return 0;
}

/* A symbol's name, through the skim that finds its namesakes. */
#include "elf/worker/demangle.h"
#include "tests/fuzz/fuzz.h"

void fuzz_make_seeds(void)
{
	fuzz_seed_text("_ZNKSt6vectorIiSaIiEE4sizeB5cxx11Ev.cold");
	fuzz_seed_text("_ZZ4mainENKUliE0_clEi");
	fuzz_seed_text("_ZThn8_N3FooILb1EED1Ev@@V1");
	fuzz_seed_text("_ZN1r1f17h0123456789abcdefE.llvm.1");
	fuzz_seed_text("_Z1fPZ1fP8._anon_1E20_Z1fP8._anon_1.Frame.actor");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *name = fuzz_string(data, size);
	const struct op_name_hashes whole = op_name_hashes_of(name);

	FUZZ_CHECK(op_mangled_length(name) <= strlen(name));
	FUZZ_CHECK(op_coroutine_as_clone(name) <= name + strlen(name));
	if (op_mangling_of(name) != OP_MANGLING_ITANIUM)
		return 0;
	/* A suffix does not count. */
	name[op_mangled_length(name)] = '\0';
	FUZZ_CHECK(op_name_hashes_of(name).signature == whole.signature);
	return 0;
}

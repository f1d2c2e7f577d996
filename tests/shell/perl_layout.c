/* Compares runtimes/perl/layouts.c with the headers of the Perl that this is compiled against. */
#define PERL_NO_INLINE_FUNCTIONS
#include <EXTERN.h>
/* perl.h needs the one above. */
#include <perl.h>

#include "runtimes/perl/offsets.h"
#include "tests/shell/layout_check.h"

#define AT(name, type, field) [OP_PERL_##name] = offsetof(type, field)

static const size_t offsets[OP_PERL_OFFSETS] = {
	AT(INTERPRETER_COP, PerlInterpreter, Icurcop),
	AT(INTERPRETER_STACK, PerlInterpreter, Icurstackinfo),
	[OP_PERL_STACK_BYTES] = THROUGH(PERL_SI, si_type),
	AT(STACK_CONTEXTS, PERL_SI, si_cxstack),
	AT(STACK_PREVIOUS, PERL_SI, si_prev),
	AT(STACK_TOP, PERL_SI, si_cxix),
	AT(STACK_TOP_CALL, PERL_SI, si_cxsubix),
	AT(STACK_TYPE, PERL_SI, si_type),
	[OP_PERL_CONTEXT_BYTES] = sizeof(PERL_CONTEXT),
	AT(CONTEXT_COP, PERL_CONTEXT, blk_oldcop),
	AT(CONTEXT_RETURN, PERL_CONTEXT, blk_sub.retop),
	AT(CONTEXT_OUTER_CALL, PERL_CONTEXT, blk_sub.old_cxsubix),
	AT(CONTEXT_SUB, PERL_CONTEXT, blk_sub.cv),
	AT(CONTEXT_EVAL_SUB, PERL_CONTEXT, blk_eval.cv),
	[OP_PERL_OP_TYPE] = THROUGH(OP, op_targ),
	[OP_PERL_NEXTSTATE] = OP_NEXTSTATE,
	AT(COP_LINE, COP, cop_line),
	AT(COP_FILE, COP, cop_file),
	[OP_PERL_SUB_BYTES] = THROUGH(XPVCV, xcv_flags),
	AT(SUB_STASH, XPVCV, xcv_stash),
	AT(SUB_START, XPVCV, xcv_start_u),
	AT(SUB_NAME, XPVCV, xcv_gv_u),
	AT(SUB_FILE, XPVCV, xcv_file),
	AT(SUB_FLAGS, XPVCV, xcv_flags),
	AT(GLOB_NAME, XPVGV, xiv_u.xivu_namehek),
	AT(GLOB_STASH, XPVGV, xnv_u.xgv_stash),
	AT(HASH_MAX, XPVHV, xhv_max),
#if PERL_VERSION >= 36
	AT(HASH_AUX, struct xpvhv_with_aux, xhv_aux),
#endif
	AT(AUX_NAME_COUNT, struct xpvhv_aux, xhv_name_count),
};

#define SAME(theirs, ours) _Static_assert((int)(theirs) == (int)OP_PERL_##ours, #ours)

SAME(offsetof(PerlInterpreter, Iop), INTERPRETER_OP);
SAME(offsetof(OP, op_sibparent), OP_SIBLING_OR_PARENT);
SAME(offsetof(OP, op_targ), OP_WAS);
SAME(OP_LEAVELOOP - OP_NEXTSTATE, TO_LEAVELOOP);
SAME(CXt_LOOP_PLAIN, IN_WHILE);
SAME(offsetof(SV, sv_flags), VALUE_FLAGS);
SAME(offsetof(SV, sv_u.svu_hash), VALUE_BUCKETS);
SAME(offsetof(GP, gp_cv), SLOTS_SUB);
SAME(sizeof(SV), VALUE_BYTES);
SAME(offsetof(HEK, hek_len), KEY_SIZE);
SAME(offsetof(HEK, hek_key), KEY_DATA);
SAME(HVhek_UTF8, KEY_UTF8);
SAME(SVt_PVGV, IS_GLOB);
SAME(SVt_PVHV, IS_HASH);
SAME(SVt_PVCV, IS_SUB);
SAME(SVf_OOK, HAS_AUX);
SAME(CVf_NAMED, NAMED);
SAME(CVf_LEXICAL, LEXICAL);
SAME(CXt_NULL, IN_SORT_BLOCK);
SAME(CXt_BLOCK, IN_BLOCK);
SAME(CXt_SUB, IN_SUB);
SAME(CXt_FORMAT, IN_FORMAT);
SAME(CXt_EVAL, IN_EVAL);
SAME(CXp_SUB_RE_FAKE, IN_OWN_PATTERN);
SAME(PERLSI_MAIN, MAIN_STACK);
SAME(PERLSI_SORT, SORT_STACK);
_Static_assert(offsetof(struct xpvhv_aux, xhv_name_u) == 0 && CXTYPEMASK == 0xf, "");
_Static_assert(offsetof(PerlInterpreter, Icurstack) + 8 == offsetof(PerlInterpreter, Icurstackinfo),
               "");
_Static_assert(offsetof(PERL_SI, si_stack) == 0, "");
/* A jmp_buf's size differs between machines. */
_Static_assert(offsetof(PerlInterpreter, Icurstackinfo) < offsetof(PerlInterpreter, Istart_env),
               "");

int main(void)
{
	return compare_layout(op_perl_layout(PERL_VERSION), offsets, OP_PERL_OFFSETS, PERL_REVISION,
	                      PERL_VERSION);
}

# Large programs with deep stacks.

load ../helpers
load ../stack_helpers

@test "clang++ -O2 reaches its entry point" {
	need_command clang++
	mount_for_stacks 1000000
	profile clang++ -O2 -std=c++17 -c -o /dev/null "$BATS_TEST_DIRNAME/../../bench/compile.cc"
	stacks_match 98 "$(entry_pattern "$(command -v clang++)")"
	stacks_match 100 ';main;.*;cc1_main;clang::ExecuteCompilerInvocation.*;clang::ParseAST' 'clang::ParseAST.*;clang::Parser::'
}

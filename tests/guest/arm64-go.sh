# shellcheck shell=sh
# Go's stacks on arm64, and assembly without rules. tests/shell/matrix/go.bats gives the programs.
counter 0 cycles 50000
echo 0 >0/kernel
echo 256 >backtrace_depth
for mode in compute allocate trace clock grow; do
	profile stripped "$mode" 60
	show "$mode" profile/folded
done
profile goroutines foreign 50
show foreign profile/folded
profile bare
show bare profile/folded

# report.html in headless Chromium. The checks are in page_checks.py, so that they share one browser.
load ../helpers

@test "the page agrees with the text reports, keeps its view in the URL, and runs no name" {
	need_command chromium
	export HOME=$WORK
	mount_fs
	cat "$MNT/profile/report.html" >empty.html
	printf '%s\n' '#include <time.h>' 'void spin(void) {' \
		'	while (clock() < 50000) for (volatile int i = 0; i < 99999; i++); // </script>\t<b>' '}' \
		'int main(void) { spin(); }' >'<i>.c'
	cc -g -o odd '<i>.c'
	objcopy --redefine-sym 'spin=</script><!--<script>"\<img/src/onerror=alert(1)>'$'\x01' \
		--redefine-sym main=__proto__ odd
	counter 0 wall
	configure backtrace_depth=64
	profile "$WORKLOADS/sleeper" >/dev/null
	cat "$MNT/profile/report.html" >wall.html
	cat "$MNT/profile/top" >wall.txt
	counter 0 cpu-clock 1999hz
	profile sh -c "'$WORKLOADS/split' 300; '$WORKLOADS/oddnames' 15; ./odd"
	cat "$MNT/profile/report.html" >page.html
	cat "$MNT/profile/detail=source/report.html" >source.html
	head -c -100 page.html >cut.html
	python3 -B "$BATS_TEST_DIRNAME/page_checks.py" "$MNT/profile"
}

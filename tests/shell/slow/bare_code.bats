# Real libraries that lack unwind rules, or have unusual ones.

load ../helpers
load ../stack_helpers

@test "stacks through musl are whole, however the program is linked" {
	local flags

	need_command musl-gcc
	need_x86_64
	cat >main.c <<-'END'
		#include <pthread.h>
		#include <stdio.h>
		#include <stdlib.h>
		#include <string.h>
		#include <time.h>
		static char words[500][32];
		static int compare(const void *a, const void *b) { return strcmp(a, b); }
		/* Without BPF, a stack's copy ends at a page that was never touched. */
		__attribute__((noinline)) void touch(void) { volatile char a[32768]; for (int i = 0; i < 32768; i += 512) a[i] = 0; }
		__attribute__((noinline)) void *work(void *until)
		{
			touch();
			while (clock() < (long)until) {
				for (int i = 0; i < 500; i++) snprintf(words[i], 32, "%g %d", rand() / 7.0, i);
				qsort(words, 500, 32, compare);
				free(strdup(words[0]));
			}
			return NULL;
		}
		int main(void)
		{
			pthread_t thread;

			work((void *)100000);
			pthread_create(&thread, NULL, work, (void *)200000);
			return pthread_join(thread, NULL);
		}
	END
	mount_for_stacks "$PERIOD" 0/kernel=0
	for flags in -static -pie; do
		musl-gcc -O2 "$flags" -o "program$flags" main.c
		profile "./program$flags"
		stacks_match 98 '^(_start|__clone|\[[^c][^;]*);'
		stacks_match 100 '(;main|^[^;]+;[^;]+);work;(qsort;)?(__)?qsort_r(;|$)' 'qsort_r'
		stacks_match 100 ';work;snprintf;vsnprintf;vfprintf(;|$)' ';vfprintf'
	done
	strip program-pie
	profile ./program-pie
	run -1 grep -F '[unknown]' "$MNT/profile/folded"
	nm program-static | awk '$2 ~ /^[TtWw]$/ { sub(/^0*4/, "", $1); sub(/^0*/, "", $1); print $1 }' >starts
	strip program-static
	profile ./program-static
	stacks_match 98 '^\[program'
	# Each function that is found in the instructions had a symbol.
	grep -oP 'static\+0x\K\w+' "$MNT/profile/folded" | sort -u >found
	assert_between "$(wc -l <found)" 8 200
	assert_eq "$(grep -vxFf starts found)" ""
}

@test "stacks through OpenSSL's AES-GCM are whole" {
	need_command openssl
	mount_for_stacks "$PERIOD" 0/kernel=0
	profile openssl speed -seconds 1 -bytes 16384 -evp aes-128-gcm
	stacks_match 98 "$(entry_pattern "$(command -v openssl)")"
}

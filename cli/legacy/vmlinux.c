#include "cli/legacy/vmlinux.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "cli/legacy/kernel.h"
#include "cli/legacy/paths.h"

#define KALLSYMS_MAX_BYTES (256 * MIB)
#define PARTIAL "vmlinux.new"

static int read_kernel(struct op_legacy_kernel *kernel, struct op_text *kallsyms,
                       struct op_error *err)
{
	const int result = op_read_file(AT_FDCWD, "/proc/kallsyms", KALLSYMS_MAX_BYTES, kallsyms);

	if (result < 0)
		return op_fail_system(err, -result, "cannot read /proc/kallsyms");
	op_text_char(kallsyms, '\0');
	return kallsyms->failed ? op_fail_memory(err)
	                        : op_kernel_parse(kernel, kallsyms->data, err);
}

static int write_image(int dir, const char *name, struct op_error *err)
{
	AUTO_TEXT struct op_text kallsyms = { 0 };
	AUTO_TEXT struct op_text image = { 0 };
	CLEANUP(op_kernel_free) struct op_legacy_kernel kernel = { 0 };
	int result = read_kernel(&kernel, &kallsyms, err);

	if (result < 0 || (result = op_kernel_image(&kernel, &image, err)) < 0)
		return result;
	/* Its addresses are as secret as those of /proc/kallsyms. */
	AUTO_CLOSE int fd =
		openat(dir, PARTIAL, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	result = fd < 0 ? op_negative(errno) : op_write_all(fd, image.data, image.size);
	if (result == 0 && renameat(dir, PARTIAL, dir, name) < 0)
		result = op_negative(errno);
	if (result < 0) {
		unlinkat(dir, PARTIAL, 0);
		return op_fail_system(err, -result, "cannot write " OP_LEGACY_RUN_DIR "/%s", name);
	}
	return 0;
}

/*
 * Samples record the path behind the link. That names the boot, so that those of another kernel
 * get no names instead of wrong ones.
 */
int opfs_provide_vmlinux(int dir, struct op_error *err)
{
	char boot[40];
	char name[32];
	char linked[sizeof(name)] = "";
	int result = op_read_line(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof(boot));

	if (result < 0)
		return op_fail_system(err, -result, "cannot read the boot's id");
	snprintf(name, sizeof(name), "vmlinux-%.8s", boot);
	if (faccessat(dir, name, F_OK, 0) < 0 && (result = write_image(dir, name, err)) < 0)
		return result;
	if (readlink(OP_LEGACY_VMLINUX, linked, sizeof(linked) - 1) > 0 &&
	    strcmp(linked, name) == 0)
		return 0;
	unlink(OP_LEGACY_VMLINUX);
	if (symlink(name, OP_LEGACY_VMLINUX) < 0)
		return op_fail_errno(err, "cannot make " OP_LEGACY_VMLINUX);
	return 0;
}

int opfs_relocate_range(const char *range, struct op_text *running, struct op_error *err)
{
	AUTO_TEXT struct op_text kallsyms = { 0 };
	CLEANUP(op_kernel_free) struct op_legacy_kernel kernel = { 0 };
	char *rest;
	uint64_t start = strtoull(range, &rest, 16);
	uint64_t end = *rest == ',' ? strtoull(rest + 1, &rest, 16) : 0;

	if (*rest || end <= start)
		return op_fail(err, EINVAL, "the kernel range '%s' is not START,END in hex", range);
	const int result = read_kernel(&kernel, &kallsyms, err);

	if (result < 0)
		return result;
	if (!op_kernel_relocate(&kernel, &start, &end))
		return op_fail(err, EINVAL,
		               "the range %s is not the size of the running kernel's code; if the "
		               "vmlinux is another kernel's, use --vmlinux=" OP_LEGACY_VMLINUX,
		               range);
	op_text_printf(running, "%" PRIx64 ",%" PRIx64, start, end);
	return running->failed ? op_fail_memory(err) : 0;
}

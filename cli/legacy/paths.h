/* Where OProfile's tools find things. */
#pragma once

/* Fixed in their sources. */
#define OP_LEGACY_MOUNT "/dev/oprofile"

/* What `opfs legacy` makes for them. */
#define OP_LEGACY_RUN_DIR "/run/opfs"
#define OP_LEGACY_VMLINUX OP_LEGACY_RUN_DIR "/vmlinux"

/* The values of the setting runtime_frames. */
#pragma once

enum op_runtime_frames {
	OP_RUNTIME_FRAMES_AUTO, /* a language's functions replace its interpreter's own frames */
	OP_RUNTIME_FRAMES_ALL,  /* both */
	OP_RUNTIME_FRAMES_OFF,  /* native frames only */
};

#include "base/worker_socket.h"

#include <string.h>
#include <sys/socket.h>

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(OP_WORKER_FDS_MAX * sizeof(int))];
};

int op_worker_send(int socket, const void *bytes, size_t size, const int *fds, size_t count)
{
	union rights rights = { .bytes = { 0 } };
	struct iovec part = { (void *)bytes, size };
	const struct msghdr message = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = CMSG_SPACE(count * sizeof(int)),
	};

	rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
	rights.header.cmsg_level = SOL_SOCKET;
	rights.header.cmsg_type = SCM_RIGHTS;
	memcpy(rights.bytes + CMSG_LEN(0), fds, count * sizeof(int));
	return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? op_negative(errno) : 0;
}

int op_worker_receive(int socket, void *bytes, size_t size, int fds[OP_WORKER_FDS_MAX])
{
	union rights rights = { .bytes = { 0 } };
	struct iovec part = { bytes, size };
	struct msghdr message = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof(rights),
	};
	const ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

	if (got <= 0)
		return got ? op_negative(errno) : -EPIPE;
	if ((size_t)got != size || message.msg_flags & (MSG_TRUNC | MSG_CTRUNC) ||
	    !message.msg_controllen)
		return -EPROTO;
	const size_t fd_bytes = rights.header.cmsg_len - CMSG_LEN(0);

	memcpy(fds, rights.bytes + CMSG_LEN(0), fd_bytes);
	return (int)(fd_bytes / sizeof(int));
}

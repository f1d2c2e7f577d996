/*
 * Each call that can fail for the daemon: its symbol, what it then gives, and its errno. The build
 * reads these lines too. Left out are calls that fail only when misused, such as munmap.
 */

/* Allocations */
CALL(calloc, 0, ENOMEM)
CALL(malloc, 0, ENOMEM)
CALL(mmap64, -1, ENOMEM)
CALL(realloc, 0, ENOMEM)
CALL(reallocarray, 0, ENOMEM)
CALL(realpath, 0, ENOMEM)
CALL(setenv, -1, ENOMEM)
CALL(strdup, 0, ENOMEM)
CALL(strndup, 0, ENOMEM)

/* New descriptors */
CALL(dup2, -1, EMFILE)
CALL(dup3, -1, EMFILE)
CALL(epoll_create1, -1, EMFILE)
CALL(eventfd, -1, EMFILE)
CALL(fcntl64, -1, EMFILE)
CALL(fdopendir, 0, EMFILE)
CALL(memfd_create, -1, EMFILE)
CALL(open64, -1, EMFILE)
CALL(openat64, -1, EMFILE)
CALL(opendir, 0, EMFILE)
CALL(pipe2, -1, EMFILE)
CALL(scandirat64, -1, EMFILE)
CALL(setmntent, 0, EMFILE)
CALL(signalfd, -1, EMFILE)
CALL(socket, -1, EMFILE)
CALL(socketpair, -1, EMFILE)

/* perf_event_open, openat2, bpf and the mount calls */
CALL(syscall, -1, EMFILE)

/* Threads and processes */
CALL(fork, -1, EAGAIN)
CALL(nanosleep, -1, EINTR)
CALL(posix_spawn, EAGAIN, EAGAIN)
CALL(posix_spawn_file_actions_adddup2, ENOMEM, ENOMEM)
CALL(posix_spawnp, EAGAIN, EAGAIN)
CALL(prctl, -1, EPERM)
CALL(pthread_create, EAGAIN, EAGAIN)
CALL(sem_wait, -1, EINTR)
CALL(setpriority, -1, EACCES)
CALL(setrlimit64, -1, EPERM)
CALL(unshare, -1, ENOMEM)
CALL(waitpid, -1, EINTR)

/* Files and sockets */
CALL(access, -1, EIO)
CALL(chdir, -1, EIO)
CALL(epoll_ctl, -1, ENOMEM)
CALL(faccessat, -1, EIO)
CALL(flock, -1, ENOLCK)
CALL(fstat64, -1, EIO)
CALL(fstatat64, -1, EIO)
CALL(fstatfs64, -1, EIO)
CALL(getrandom, -1, EAGAIN)
CALL(ioctl, -1, EIO)
CALL(mkdir, -1, EIO)
CALL(poll, -1, ENOMEM)
CALL(ppoll, -1, ENOMEM)
CALL(pread64, -1, EIO)
CALL(read, -1, EIO)
CALL(readdir64, 0, EIO)
CALL(readlink, -1, EIO)
CALL(readlinkat, -1, EIO)
CALL(recv, -1, ENOMEM)
CALL(recvmsg, -1, ENOMEM)
CALL(sendmsg, -1, ENOMEM)
CALL(sendto, -1, ENOMEM)
CALL(stat64, -1, EIO)
CALL(write, -1, EIO)

/* Libraries, which allocate and call the kernel for us */
CALL(deflateInit2_, -4, ENOMEM)
CALL(dlopen, 0, ENOMEM)
CALL(fuse_session_mount, -1, ENOMEM)
CALL(fuse_session_new, 0, ENOMEM)
CALL(fuse_session_receive_buf, -ENOMEM, ENOMEM)

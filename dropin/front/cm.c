// /dev/infiniband/rdma_cm, for the system's librdmacm. A descriptor of that file is a
// mailbox of the core's, and what is written to it goes to the core as a command.
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "front.h"

// Linux's default for fs.nr_open. Only the pages of the table that are written cost memory.
#define MAX_DESCRIPTORS (1 << 20)

static atomic_bool channels[MAX_DESCRIPTORS];
static atomic_int highest = -1;
static atomic_int closing = -1; // the channel that is being closed
static atomic_bool closed_any;
// A child of vfork shares the table, but not the descriptors.
static _Atomic pid_t owner;

static bool is_channel(int fd) {
	return fd >= 0 && fd <= atomic_load_explicit(&highest, memory_order_relaxed) && channels[fd] && getpid() == owner;
}

int weft_cm_open(int flags) {
	int fd, err = weft_load();

	if (err || (err = CALL(core_cm_open, &fd)))
		return weft_minus(err);
	if (fd >= MAX_DESCRIPTORS) {
		CALL(core_cm_close, fd);
		return weft_minus(EMFILE);
	}
	fcntl(fd, F_SETFL, flags & O_NONBLOCK);
	owner = getpid();
	channels[fd] = true;
	for (int seen = highest; seen < fd && !atomic_compare_exchange_weak(&highest, &seen, fd);)
		;
	return fd;
}

// The IDs stay with the parent. The child keeps each number, as a file that refuses writes.
void weft_cm_forked(void) {
	for (int fd = 0; fd <= highest; fd++) {
		if (!channels[fd])
			continue;
		channels[fd] = false;
		int dead = NEXT(open)("/dev/null", O_RDONLY | O_CLOEXEC);
		if (dead >= 0 && dead != fd) {
			dup3(dead, fd, O_CLOEXEC);
			NEXT(close)(dead);
		}
	}
	highest = -1;
}

static bool asks_for_event(const void *data, size_t size) {
	const struct rdma_ucm_cmd_hdr *header = data;
	const size_t body = sizeof(struct rdma_ucm_get_event);
	return data && size == sizeof *header + body && header->cmd == RDMA_USER_CM_CMD_GET_EVENT && header->in == body;
}

// rping frees its channel and exits while a thread still asks it for events, and that thread
// takes an error for fatal. Exit takes longer here than on Linux, so the error is held back.
static ssize_t write_other(int fd, const void *data, size_t size) {
	ssize_t written = fd == closing && asks_for_event(data, size) ? weft_minus(EBADF) : NEXT(write)(fd, data, size);
	if (written >= 0 || errno != EBADF || !asks_for_event(data, size))
		return written;
	sleep(1);
	return weft_minus(EBADF);
}

EXPORT ssize_t write(int fd, const void *data, size_t size) {
	if (!is_channel(fd))
		return closed_any ? write_other(fd, data, size) : NEXT(write)(fd, data, size);
	int err;
	while ((err = CALL(core_cm_write, fd, (uintptr_t)data, size)) == EAGAIN) {
		if (weft_await(fd)) {
			err = errno;
			break;
		}
	}
	// If another thread closes the channel, Linux leaves this one waiting.
	if (err && !channels[fd] && asks_for_event(data, size))
		return pause();
	return err ? weft_minus(err) : (ssize_t)size;
}

EXPORT int close(int fd) {
	if (weft_keeps(fd))
		return weft_minus(EBADF);
	if (!is_channel(fd))
		return NEXT(close)(fd);
	closed_any = true;
	closing = fd;
	channels[fd] = false;
	int err = CALL(core_cm_close, fd);
	atomic_compare_exchange_strong(&closing, &fd, -1);
	return weft_minus(err);
}

// If the kernel has the device, librdmacm knows its number, and goes looking for the
// kernel's file unless this one has the same.
static dev_t device_number(void) {
	unsigned int high, low;
	dev_t number = 0;
	struct statx real;
	FILE *file = fopen("/sys/class/misc/rdma_cm/dev", "re");

	if (file && fscanf(file, "%u:%u", &high, &low) == 2)
		number = makedev(high, low);
	else if (!statx(AT_FDCWD, "/dev/infiniband/rdma_cm", 0, STATX_TYPE, &real))
		number = makedev(real.stx_rdev_major, real.stx_rdev_minor);
	if (file)
		fclose(file);
	return number;
}

static int disguise(int result, int fd, mode_t *mode, dev_t *number) {
	if (!result && is_channel(fd)) {
		*mode = S_IFCHR | 0666;
		*number = device_number();
	}
	return result;
}

EXPORT int fstat(int fd, struct stat *st) {
	return disguise(NEXT(fstat)(fd, st), fd, &st->st_mode, &st->st_rdev);
}

EXPORT int fstat64(int fd, struct stat64 *st) {
	return disguise(NEXT(fstat64)(fd, st), fd, &st->st_mode, &st->st_rdev);
}

// A librdmacm that was built for a glibc before 2.33 calls these. On 64-bit machines
// there is one layout, whatever the version.

EXPORT int __fxstat(int version, int fd, struct stat *st) {
	(void)version;
	return fstat(fd, st);
}

EXPORT int __fxstat64(int version, int fd, struct stat64 *st) {
	(void)version;
	return fstat64(fd, st);
}

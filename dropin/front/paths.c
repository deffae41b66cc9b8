// Shows Weft's devices under /sys/class/infiniband and /dev/infiniband. The core writes their
// files into a folder, and these calls look there.
#undef _FILE_OFFSET_BITS
#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "front.h"

#define STARTS(path, prefix) (strncmp(path, prefix, sizeof prefix - 1) == 0)

// Programs do pass NULL, which the headers say that they cannot.
static bool may_be_ours(const char *volatile path) { return path && strstr(path, "infiniband"); }

// start_of writes the folder in which a path begins, without a last slash, and returns its length or -1.
static ssize_t start_of(int dir, const char *path, char to[PATH_MAX]) {
	if (path[0] == '/')
		return 0;
	char link[32];
	snprintf(link, sizeof link, "/proc/self/fd/%d", dir);
	ssize_t n = dir == AT_FDCWD ? syscall(SYS_getcwd, to, PATH_MAX) - 1 : syscall(SYS_readlinkat, AT_FDCWD, link, to, PATH_MAX - 1);
	return n < 1 ? -1 : n == 1 ? 0 : n;
}

// is_ours writes a path from the root on, without dots or doubled slashes, and looks at how it begins.
static bool is_ours(int dir, const char *path, char whole[PATH_MAX]) {
	int saved = errno;
	ssize_t end = start_of(dir, path, whole);
	errno = saved;
	if (end < 0 || end + strlen(path) + 2 > PATH_MAX)
		return false;
	bool names_folder = path[strlen(path) - 1] == '/';
	for (size_t n; *(path += strspn(path, "/")); path += n) {
		n = strcspn(path, "/");
		if (n == 2 && STARTS(path, "..")) {
			while (end > 0 && whole[--end] != '/') {
			}
		} else if (n != 1 || path[0] != '.') {
			whole[end++] = '/';
			memcpy(whole + end, path, n);
			end += n;
		}
	}
	if (names_folder)
		whole[end++] = '/';
	whole[end] = 0;
	return STARTS(whole, "/sys/class/infiniband") || STARTS(whole, "/dev/infiniband");
}

// moved returns where a path is to be found. No file has the name that it gives on a failure.
static const char *moved(int dir, const char *path, char room[PATH_MAX]) {
	char whole[PATH_MAX];
	if (!is_ours(dir, path, whole))
		return path;
	if (weft_load() || CALL(core_sysfs, whole, room, PATH_MAX) || strlen(room) + strlen(whole) >= PATH_MAX)
		return "";
	return strcat(room, whole);
}

// These take their room only when they need it, since the caller may be on a small stack.
#define MOVED(dir, path) (may_be_ours(path) ? moved(dir, path, __builtin_alloca(PATH_MAX)) : (path))
#define IS(dir, path, wanted) (may_be_ours(path) && is(dir, path, wanted))

__attribute__((noinline)) static bool is(int dir, const char *path, const char *wanted) {
	char whole[PATH_MAX];
	return is_ours(dir, path, whole) && strcmp(whole, wanted) == 0;
}

#define REDIRECT_AT(dir, type, name, parameters, ...) \
	EXPORT type name parameters {                 \
		path = MOVED(dir, path);              \
		return NEXT(name)(__VA_ARGS__);       \
	}
#define REDIRECT(...) REDIRECT_AT(AT_FDCWD, __VA_ARGS__)

#define OPEN(dir, name, parameters, ...)                                                                      \
	EXPORT int name parameters {                                                                          \
		va_list rest;                                                                                 \
		va_start(rest, flags);                                                                        \
		mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0; \
		va_end(rest);                                                                                 \
		if (IS(dir, path, "/dev/infiniband/rdma_cm"))                                                 \
			return weft_cm_open(flags);                                                           \
		path = MOVED(dir, path);                                                                      \
		return NEXT(name)(__VA_ARGS__, mode);                                                         \
	}

OPEN(AT_FDCWD, open, (const char *path, int flags, ...), path, flags)
OPEN(AT_FDCWD, open64, (const char *path, int flags, ...), path, flags)
OPEN(dir, openat, (int dir, const char *path, int flags, ...), dir, path, flags)
OPEN(dir, openat64, (int dir, const char *path, int flags, ...), dir, path, flags)

// A fortified program calls these.
EXPORT int __open_2(const char *path, int flags) { return open(path, flags); }
EXPORT int __open64_2(const char *path, int flags) { return open64(path, flags); }
EXPORT int __openat_2(int dir, const char *path, int flags) { return openat(dir, path, flags); }
EXPORT int __openat64_2(int dir, const char *path, int flags) { return openat64(dir, path, flags); }
char *__realpath_chk(const char *path, char *to, size_t room);
ssize_t __readlink_chk(const char *path, char *to, size_t most, size_t room);
ssize_t __readlinkat_chk(int dir, const char *path, char *to, size_t most, size_t room);
REDIRECT(char *, __realpath_chk, (const char *path, char *to, size_t room), path, to, room)
REDIRECT(ssize_t, __readlink_chk, (const char *path, char *to, size_t most, size_t room), path, to, most, room)
REDIRECT_AT(dir, ssize_t, __readlinkat_chk, (int dir, const char *path, char *to, size_t most, size_t room), dir, path, to, most, room)

EXPORT DIR *opendir(const char *path) {
	if (IS(AT_FDCWD, path, "/sys/class/infiniband_verbs"))
		weft_warn_if_static(__builtin_return_address(0));
	path = MOVED(AT_FDCWD, path);
	return NEXT(opendir)(path);
}

REDIRECT(int, chdir, (const char *path), path)
REDIRECT(int, access, (const char *path, int mode), path, mode)
REDIRECT(int, eaccess, (const char *path, int mode), path, mode)
REDIRECT(int, euidaccess, (const char *path, int mode), path, mode)
REDIRECT_AT(dir, int, faccessat, (int dir, const char *path, int mode, int flags), dir, path, mode, flags)
REDIRECT(ssize_t, readlink, (const char *path, char *to, size_t room), path, to, room)
REDIRECT_AT(dir, ssize_t, readlinkat, (int dir, const char *path, char *to, size_t room), dir, path, to, room)
REDIRECT(char *, realpath, (const char *path, char *to), path, to)
REDIRECT(char *, canonicalize_file_name, (const char *path), path)
REDIRECT(long, pathconf, (const char *path, int name), path, name)
REDIRECT(int, inotify_add_watch, (int fd, const char *path, uint32_t mask), fd, path, mask)
REDIRECT(ssize_t, getxattr, (const char *path, const char *name, void *to, size_t room), path, name, to, room)
REDIRECT(ssize_t, lgetxattr, (const char *path, const char *name, void *to, size_t room), path, name, to, room)
REDIRECT(ssize_t, listxattr, (const char *path, char *to, size_t room), path, to, room)
REDIRECT(ssize_t, llistxattr, (const char *path, char *to, size_t room), path, to, room)
REDIRECT_AT(dir, int, statx, (int dir, const char *path, int flags, unsigned mask, struct statx *to), dir, path, flags, mask, to)

// stat_at serves the calls of a program that was built for a glibc before 2.33. Later ones hide
// theirs from dlsym. On 64-bit machines there is one layout, whatever the version.
static int stat_at(int dir, const char *path, void *to, int flags) {
	return syscall(SYS_newfstatat, dir, MOVED(dir, path), to, flags);
}

// unmove takes the folder of the files off what glob has found in it.
static void unmove(const char *pattern, const char *found_by, char **paths, size_t count) {
	char whole[PATH_MAX];
	if (found_by == pattern || !found_by[0] || !is_ours(AT_FDCWD, pattern, whole))
		return;
	size_t root = strlen(found_by) - strlen(whole);
	for (size_t i = 0; i < count; i++)
		if (strncmp(paths[i], found_by, root) == 0)
			memmove(paths[i], paths[i] + root, strlen(paths[i] + root) + 1);
}

// Each of these has a twin for large files, whose names have 64 for N.
#define TWINS(N)                                                                                                                   \
	typedef int filter##N(const struct dirent##N *), order##N(const struct dirent##N **, const struct dirent##N **);           \
	REDIRECT(FILE *, fopen##N, (const char *path, const char *mode), path, mode)                                               \
	REDIRECT(FILE *, freopen##N, (const char *path, const char *mode, FILE *file), path, mode, file)                           \
	REDIRECT(int, scandir##N, (const char *path, struct dirent##N ***list, filter##N *f, order##N *o), path, list, f, o)       \
	REDIRECT_AT(dir, int, scandirat##N, (int dir, const char *path, struct dirent##N ***list, filter##N *f, order##N *o), dir, \
		    path, list, f, o)                                                                                              \
	REDIRECT(int, ftw##N, (const char *path, __ftw##N##_func_t visit, int most), path, visit, most)                            \
	REDIRECT(int, nftw##N, (const char *path, __nftw##N##_func_t visit, int most, int flags), path, visit, most, flags)        \
	REDIRECT(int, statfs##N, (const char *path, struct statfs##N *to), path, to)                                               \
	REDIRECT(int, statvfs##N, (const char *path, struct statvfs##N *to), path, to)                                             \
	EXPORT int __xstat##N(UNUSED int version, const char *path, struct stat##N *to) { return stat_at(AT_FDCWD, path, to, 0); } \
	EXPORT int __lxstat##N(UNUSED int version, const char *path, struct stat##N *to) {                                         \
		return stat_at(AT_FDCWD, path, to, AT_SYMLINK_NOFOLLOW);                                                           \
	}                                                                                                                          \
	EXPORT int __fxstatat##N(UNUSED int version, int dir, const char *path, struct stat##N *to, int flags) {                   \
		return stat_at(dir, path, to, flags);                                                                              \
	}                                                                                                                          \
	EXPORT int glob##N(const char *pattern, int flags, int (*failed)(const char *, int), glob##N##_t *found) {                 \
		const char *found_by = MOVED(AT_FDCWD, pattern);                                                                   \
		int err = NEXT(glob##N)(found_by, flags, failed, found);                                                           \
		if (!err)                                                                                                          \
			unmove(pattern, found_by, found->gl_pathv + (flags & GLOB_DOOFFS ? found->gl_offs : 0), found->gl_pathc);  \
		return err;                                                                                                        \
	}                                                                                                                          \
	EXPORT FTS##N *fts##N##_open(char *const *paths, int options, int (*order)(const FTSENT##N **, const FTSENT##N **)) {      \
		if (!paths[0] || paths[1]) /* a walk of several folders is not one of devices */                                   \
			return NEXT(fts##N##_open)(paths, options, order);                                                         \
		char *only[] = {(char *)MOVED(AT_FDCWD, paths[0]), NULL};                                                          \
		return NEXT(fts##N##_open)(only, options, order);                                                                  \
	}

TWINS()
TWINS(64)

#if __GLIBC_PREREQ(2, 33)
REDIRECT(int, stat, (const char *path, struct stat *to), path, to)
REDIRECT(int, stat64, (const char *path, struct stat64 *to), path, to)
REDIRECT(int, lstat, (const char *path, struct stat *to), path, to)
REDIRECT(int, lstat64, (const char *path, struct stat64 *to), path, to)
REDIRECT_AT(dir, int, fstatat, (int dir, const char *path, struct stat *to, int flags), dir, path, to, flags)
REDIRECT_AT(dir, int, fstatat64, (int dir, const char *path, struct stat64 *to, int flags), dir, path, to, flags)
#endif

EXPORT const char *ibv_get_sysfs_path(void) { return "/sys"; }

EXPORT int ibv_read_sysfs_file(const char *dir, const char *file, char *to, size_t room) {
	char path[PATH_MAX];
	if (snprintf(path, sizeof path, "%s/%s", dir, file) >= (int)sizeof path)
		return weft_minus(ENAMETOOLONG);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	ssize_t n = read(fd, to, room);
	close(fd);
	if (n > 0 && to[n - 1] == '\n')
		n--;
	if (n < 0 || (size_t)n == room)
		return -1;
	to[n] = 0;
	return n;
}

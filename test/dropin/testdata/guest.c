// guest CASE checks that the process finds what it would with Linux's libibverbs.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "loop.h"

static const char *first_device(void) {
	struct ibv_device **list = ibv_get_device_list(NULL);
	WANT(list && list[0]);
	const char *name = ibv_get_device_name(list[0]);
	ibv_free_device_list(list);
	return name;
}

static void live_environment(void) {
	WANT(!strcmp(first_device(), "roce_lo"));
	setenv("WEFT_DEVICE", "iwarp", 1);
	WANT(!strcmp(first_device(), "iwarp_lo"));
	unsetenv("WEFT_DEVICE");
	setenv("WEFT_SHM", "neither", 1);
	WANT(!ibv_open_device(ibv_get_device_list(NULL)[0]) && errno == EINVAL);
}

// A title takes the place of the first environment.
static void title(void) {
	char **first = environ;
	setenv("WEFT_DEVICE", "iwarp", 1); // moves the array
	for (int i = 0; first[i]; i++) {
		environ[i] = strdup(first[i]);
		memset(first[i], 'x', strlen(first[i]));
	}
	first[0] = NULL;
	WANT(!strcmp(first_device(), "iwarp_lo"));
}

static void *use_verbs(void *unused) {
	struct end e = looped();
	for (int i = 0; i < 200; i++)
		round_trip(&e, i);
	sigset_t now;
	pthread_sigmask(SIG_BLOCK, NULL, &now);
	WANT(sigismember(&now, SIGCHLD) && sigismember(&now, SIGPROF) && sigismember(&now, SIGURG));
	return unused;
}

// The first of each signal is pending while the core loads.
static void blocked_signals(void) {
	const int signals[] = {SIGCHLD, SIGPROF, SIGURG, SIGRTMIN, SIGSYS, SIGTRAP, SIGILL, SIGFPE, SIGPIPE, SIGSTKFLT, SIGTERM};
	enum { count = sizeof signals / sizeof *signals };
	sigset_t set;
	sigemptyset(&set);
	for (int i = 0; i < count; i++)
		sigaddset(&set, signals[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	int fd = signalfd(-1, &set, SFD_NONBLOCK);
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < count; i++)
			kill(getpid(), signals[i]);
		pthread_t thread;
		WANT(!pthread_create(&thread, NULL, use_verbs, NULL) && !pthread_join(thread, NULL));
		use_verbs(NULL);
		struct signalfd_siginfo got[2 * count];
		WANT(read(fd, got, sizeof got) == count * sizeof *got);
	}
}

// Blocking every signal, after the thread's first call, does not make a bad buffer fatal.
static void all_blocked(void) {
	int (*const setters[])(int, const sigset_t *, sigset_t *) = {sigprocmask, pthread_sigmask};
	for (int i = 0; i < 2; i++) {
		struct end e = looped();
		sigset_t all;
		sigfillset(&all);
		WANT(!setters[i](i ? SIG_SETMASK : SIG_BLOCK, &all, NULL));
		take_away(e.memory, size);
		WANT(!post_write(&e, e.memory, 100, 0) && completion(&e) != IBV_WC_SUCCESS);
		WANT(!setters[i](SIG_BLOCK, NULL, &all) && sigismember(&all, SIGTERM));
	}
}

static void close_all(void) {
	first_device();
	int last = open("/dev/null", O_RDONLY);
	closefrom(3);
	WANT(fcntl(last, F_GETFD) == -1 && (last = open("/dev/null", O_RDONLY)) > 0);
	WANT(!close_range(3, ~0u, 0) && fcntl(last, F_GETFD) == -1);
	for (int fd = 3; fd < 100; fd++)
		close(fd);
	struct end e = looped();
	round_trip(&e, 1);
}

static struct end late;

static void use_late(void) { round_trip(&late, 7); }

static void close_late(void) {
	round_trip(&late, 8);
	WANT(!ibv_destroy_qp(late.qp) && !ibv_close_device(late.context));
	puts("closed");
}

extern void (*at_unloading)(void); // of destructor.c

static void at_exit(void) {
	at_unloading = close_late;
	atexit(use_late);
	late = looped();
}

static void notify(struct end *e) {
	WANT(!ibv_req_notify_cq(e->cq, 0));
	round_trip(e, 1);
}

static void *wait_for_event(void *context) {
	struct ibv_async_event event;
	ibv_get_async_event(context, &event);
	WANT(!"still waiting");
	return NULL;
}

static void descriptors(void) {
	struct end e = looped();
	struct pollfd both[] = {{e.channel->fd, POLLIN | POLLOUT | POLLPRI, 0}, {e.context->async_fd, POLLIN | POLLOUT | POLLPRI, 0}};
	WANT(poll(both, 2, 0) == 0);

	int edges = epoll_create1(0);
	struct epoll_event got;
	WANT(!epoll_ctl(edges, EPOLL_CTL_ADD, e.channel->fd, &(struct epoll_event){.events = EPOLLIN | EPOLLOUT | EPOLLET}));
	enum { unread = 1000 };
	for (int i = 0; i < unread; i++) {
		notify(&e);
		WANT(epoll_wait(edges, &got, 1, 10000) == 1 && got.events == EPOLLIN && epoll_wait(edges, &got, 1, 0) == 0);
	}
	for (int i = 0; i < unread; i++) {
		struct ibv_cq *cq;
		void *context;
		WANT(poll(both, 2, 0) == 1 && both[0].revents == POLLIN && !ibv_get_cq_event(e.channel, &cq, &context));
	}
	ibv_ack_cq_events(e.cq, unread);
	WANT(poll(both, 2, 0) == 0);

	sigset_t io;
	sigemptyset(&io);
	sigaddset(&io, SIGIO);
	sigprocmask(SIG_BLOCK, &io, NULL);
	WANT(!fcntl(e.channel->fd, F_SETOWN, getpid()) && !fcntl(e.channel->fd, F_SETFL, O_ASYNC));
	notify(&e);
	WANT(sigtimedwait(&io, NULL, &(struct timespec){10, 0}) == SIGIO);

	// A copy of a closed descriptor is quiet, and a thread that waits on it can be cancelled.
	pthread_t thread;
	int copy = dup(e.context->async_fd);
	WANT(!pthread_create(&thread, NULL, wait_for_event, e.context) && !readable(copy, 100));
	WANT(!pthread_cancel(thread) && !pthread_join(thread, NULL));
	WANT(!ibv_close_device(e.context) && !readable(copy, 100));
}

#if defined(__x86_64__)
__asm__(".symver old_stat, __xstat@GLIBC_2.2.5\n.symver old_lstat, __lxstat64@GLIBC_2.2.5\n.symver old_stat_at, __fxstatat@GLIBC_2.4");
#else
__asm__(".symver old_stat, __xstat@GLIBC_2.17\n.symver old_lstat, __lxstat64@GLIBC_2.17\n.symver old_stat_at, __fxstatat@GLIBC_2.17");
#endif
int old_stat(int, const char *, struct stat *), old_lstat(int, const char *, struct stat *);
int old_stat_at(int, int, const char *, struct stat *, int);

#define DEVICE "/sys/class/infiniband/roce_lo"

static int seen;
static int count_file(const char *path, const struct stat *info, int kind, struct FTW *place) {
	(void)info, (void)kind;
	seen += !strcmp(path + place->base, "link_layer");
	return 0;
}

static void files(void) {
	struct stat info;
	WANT(!old_stat(1, "/dev/infiniband/uverbs0", &info) && S_ISCHR(info.st_mode));
	WANT(!old_lstat(1, DEVICE, &info) && !old_stat_at(1, AT_FDCWD, DEVICE "/fw_ver", &info, 0));
	WANT(!stat("//sys/./class/net/../infiniband//roce_lo/", &info) && stat(DEVICE "/absent", &info) && errno == ENOENT);
	WANT(!fstatat(open("/sys/class", O_RDONLY), "infiniband/roce_lo", &info, 0));
	WANT(!chdir("/dev") && !access("infiniband/rdma_cm", R_OK | W_OK) && !euidaccess("infiniband/uverbs0", W_OK));
	WANT(!chdir(DEVICE "/ports/1") && fopen("state", "r") && freopen(DEVICE "/node_guid", "r", stdin));
	WANT(!chdir("/") && canonicalize_file_name(DEVICE) && !statfs(DEVICE, &(struct statfs){}));
	struct dirent64 **entries;
	WANT(scandir64("/sys/class/infiniband", &entries, NULL, NULL) == 3);
	glob_t found;
	WANT(!glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &found) && found.gl_pathc == 1);
	WANT(!strcmp(found.gl_pathv[0], DEVICE "/ports/1/state"));
	WANT(!glob(DEVICE "/p*/", 0, NULL, &found) && !strcmp(found.gl_pathv[0], DEVICE "/ports/"));
	WANT(!nftw(DEVICE, count_file, 8, 0) && seen == 1);
	WANT(fts_read(fts_open((char *[]){DEVICE, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL))->fts_info == FTS_D);

	// A cleaner takes one file, and then all.
	char real[PATH_MAX];
	WANT(realpath(DEVICE "/ports/1/state", real) && !unlink(real) && !access(DEVICE "/ports/1/state", R_OK));
	WANT(!system("rm -r \"$TMPDIR\"/weft-sysfs-*") && !access("/dev/infiniband/uverbs0", R_OK) && !access(real, R_OK));
}

static void by_path(void) {
	glob_t found;
	WANT(!glob("/usr/lib/*/libibverbs.so.1.*", 0, NULL, &found));
	void *library = dlopen(found.gl_pathv[0], RTLD_NOW);
	WANT(library);
	struct ibv_device **(*list)(int *) = (__typeof__(list))dlsym(library, "ibv_get_device_list");
	WANT(list && !strcmp(list(NULL)[0]->name, "roce_lo"));
	WANT(dlopen("libbeside.so", RTLD_NOW)); // which only this program's own search path has
	void *binding = dlopen("libibverbs-jni.so", RTLD_NOW);
	WANT(binding && binding != library && dlopen("/wheel/libibverbs-0a1b2c3d.so.1.14", RTLD_NOW) == library);
}

// correct leaves the padding of its messages uninitialised, and looks at all that it is given.
static void correct(void) {
	struct end e = looped();
	char *memory = malloc(size);
	WANT(!ibv_dereg_mr(e.mr) && (e.mr = ibv_reg_mr(e.pd, memory, size, rights)));
	e.memory = memory;
	for (int i = 0; i < 50; i++) {
		memory[0] = i;
		WANT(!post_write(&e, memory, size / 2, 0) && completion(&e) == IBV_WC_SUCCESS && memory[size / 2] == i);
	}
	WANT(!ibv_destroy_qp(e.qp) && !ibv_dereg_mr(e.mr) && !ibv_destroy_cq(e.cq) && !ibv_destroy_comp_channel(e.channel));
	WANT(!ibv_dealloc_pd(e.pd) && !ibv_close_device(e.context));
	free(memory);
}

static void wrong(void) {
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	WANT(!ibv_close_device(context));
	seen = *(volatile int *)&context->async_fd;
	printf("%d\n", seen);
}

int main(int count, char **words) {
	const struct test_case cases[] = {
		{"live-environment", live_environment}, {"title", title}, {"close-all", close_all}, {"blocked-signals", blocked_signals}, {"at-exit", at_exit},
		{"descriptors", descriptors}, {"files", files}, {"by-path", by_path}, {"correct", correct}, {"wrong", wrong},
		{"all-blocked", all_blocked}, {},
	};
	return run_case(count, words, cases);
}

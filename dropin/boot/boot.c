// Starts Go's runtime as a guest. Left to itself it would read the program's first environment, which a
// process title may have overwritten, and whose GOGC or GODEBUG is not meant for it. It would also unblock
// SIGCHLD and others in every thread that it meets, and take SIGURG, which a Go program needs for itself.
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>

// A row of the runtime's table of signals. The build makes the table visible.
struct go_signal {
	int32_t flags; // none: Go leaves the signal alone
	const char *name;
	size_t name_length;
};
extern struct go_signal go_signals[] __asm__("runtime.sigtable") __attribute__((weak));

// The build moves the runtime's constructor into this section.
extern void (*const __start_weft_go_start[])(int argc, char **argv);

// leave_signals keeps only the faults, which the core turns into completions, and the two that
// glibc sends to every thread.
static void leave_signals(void) {
	enum { glibc_cancel = 32, glibc_setxid = 33 };
	if (!go_signals || strncmp(go_signals[SIGCHLD].name, "SIGCHLD", strlen("SIGCHLD")) != 0)
		return; // a Go that has changed the table still works, as a worse guest
	for (int s = 1; s < NSIG; s++)
		if (s != SIGSEGV && s != SIGBUS && s != glibc_cancel && s != glibc_setxid)
			go_signals[s].flags = 0;
}

__attribute__((visibility("default"))) void core_boot(void) {
	static const unsigned long wanted[] = {AT_PAGESZ, AT_HWCAP, AT_HWCAP2, AT_SYSINFO_EHDR};
	enum { count = sizeof wanted / sizeof *wanted };
	// This is laid out as a process's first stack. The core has no loop without a call, so it needs no
	// signal to preempt it, which would also interrupt the program's system calls.
	static struct {
		char *arguments[2], *environment[2];
		struct {
			unsigned long type, value;
		} auxiliary[count + 1];
	} start = {.arguments = {"weft"}, .environment = {"GODEBUG=asyncpreemptoff=1"}};
	for (int i = 0; i < count; i++) {
		start.auxiliary[i].type = wanted[i];
		start.auxiliary[i].value = getauxval(wanted[i]);
	}
	leave_signals();
	__start_weft_go_start[0](1, start.arguments);
}

// The descriptors of the runtime's poller. The build makes them visible too.
extern int32_t go_epoll __asm__("runtime.epfd") __attribute__((weak));
extern uintptr_t go_event __asm__("runtime.netpollEventFd") __attribute__((weak));

__attribute__((visibility("default"))) void core_descriptors(int to[2]) {
	to[0] = &go_epoll ? go_epoll : -1;
	to[1] = &go_event ? (int)go_event : -1;
}

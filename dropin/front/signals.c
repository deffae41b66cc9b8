// Keeps the program's signal handlers working beside Go's. A handler must run on the signal
// stack, since Go's own stacks are small. And Go must see the faults, and
// pass on those that are not its own.
#include <ucontext.h>
#include <unistd.h>

#include "front.h"

static const int shared[] = {SIGSEGV, SIGBUS};

static struct sigaction programs[NSIG], gos[NSIG];
static _Atomic bool diverted;
static _Thread_local bool loading;
_Thread_local struct weft_rescue *weft_rescue;
static void *runtime; // where Go calls sigaction from

#define EACH(signal, list) for (const int *signal = list; signal < list + sizeof list / sizeof *list; signal++)

static bool handles(const struct sigaction *a) { return a->sa_handler != SIG_DFL && a->sa_handler != SIG_IGN; }

static int install(int signal, struct sigaction action, struct sigaction *old) {
	if (handles(&action))
		action.sa_flags |= SA_ONSTACK;
	return NEXT(sigaction)(signal, &action, old);
}

// pass_on is what Go takes for the program's handler.
static void pass_on(int signal, siginfo_t *info, void *context) {
	struct sigaction action = programs[signal];
	bool sent = info->si_code <= 0;
	if (!handles(&action)) {
		if (sent && action.sa_handler == SIG_IGN)
			return;
		install(signal, (struct sigaction){.sa_handler = SIG_DFL}, NULL);
		if (sent) // a fault happens again by itself
			raise(signal);
		return;
	}
	if (action.sa_flags & SA_RESETHAND)
		programs[signal].sa_handler = SIG_DFL;
	sigset_t mask, before;
	sigorset(&mask, &action.sa_mask, &((ucontext_t *)context)->uc_sigmask);
	if (!(action.sa_flags & SA_NODEFER))
		sigaddset(&mask, signal);
	NEXT(pthread_sigmask)(SIG_SETMASK, &mask, &before);
	if (action.sa_flags & SA_SIGINFO)
		action.sa_sigaction(signal, info, context);
	else
		action.sa_handler(signal);
	NEXT(pthread_sigmask)(SIG_SETMASK, &before, NULL);
}

// sort stands in front of Go's handler, which passes on only faults.
static void sort(int signal, siginfo_t *info, void *context) {
	struct weft_rescue *rescue = weft_rescue;
	if (info->si_code > 0 && rescue && (uintptr_t)info->si_addr - (uintptr_t)rescue->from < rescue->length) {
		weft_rescue = NULL;
		NEXT(pthread_sigmask)(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
		siglongjmp(rescue->point, 1);
	}
	if (info->si_code > 0)
		gos[signal].sa_sigaction(signal, info, context);
	else
		pass_on(signal, info, context);
}

void weft_signals_before_load(void) {
	for (int s = 1; s < NSIG; s++) {
		struct sigaction action;
		if (!NEXT(sigaction)(s, NULL, &action) && handles(&action) && !(action.sa_flags & SA_ONSTACK))
			install(s, action, NULL);
	}
	EACH (s, shared)
		install(*s, (struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART}, &programs[*s]);
	diverted = loading = true;
	runtime = NULL;
}

void weft_signals_after_load(bool loaded) {
	loading = false;
	EACH (s, shared) {
		NEXT(sigaction)(*s, NULL, &gos[*s]);
		struct sigaction sorter = gos[*s];
		sorter.sa_sigaction = sort;
		install(*s, sorter, NULL);
	}
	if (!loaded)
		weft_signals_forked();
}

void weft_signals_forked(void) {
	diverted = false;
	EACH (s, shared)
		NEXT(sigaction)(*s, &programs[*s], NULL);
}

static int divert(int signal, const struct sigaction *action, struct sigaction *old) {
	EACH (s, shared) {
		if (*s != signal)
			continue;
		struct sigaction was = programs[signal];
		if (action)
			programs[signal] = *action;
		if (old)
			*old = was;
		return 0;
	}
	return action ? install(signal, *action, old) : NEXT(sigaction)(signal, NULL, old);
}

EXPORT int sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
	if (diverted && loading)
		runtime = __builtin_return_address(0);
	if (!diverted || runtime == __builtin_return_address(0))
		return NEXT(sigaction)(signal, action, old);
	return divert(signal, action, old);
}

// without_faults keeps a thread that calls verbs from blocking a fault, which would end the process.
static const sigset_t *without_faults(int how, const sigset_t *set, sigset_t *room) {
	if (!set || how == SIG_UNBLOCK || !weft_stacked || !weft_core)
		return set;
	*room = *set;
	EACH (s, shared)
		sigdelset(room, *s);
	return room;
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old) {
	sigset_t room;
	return NEXT(sigprocmask)(how, without_faults(how, set, &room), old);
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
	sigset_t room;
	return NEXT(pthread_sigmask)(how, without_faults(how, set, &room), old);
}

static sighandler_t set(int signal, sighandler_t handler, int flags) {
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
	return divert(signal, &action, &old) ? SIG_ERR : old.sa_handler;
}

EXPORT sighandler_t signal(int number, sighandler_t handler) {
	return diverted ? set(number, handler, SA_RESTART) : NEXT(signal)(number, handler);
}

// This is signal in a program that was built as strict C.
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) {
	return diverted ? set(number, handler, SA_RESETHAND | SA_NODEFER) : NEXT(__sysv_signal)(number, handler);
}

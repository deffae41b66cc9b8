/* What it costs to get from CPU 0 to CPU 1 with no RDMA stack in the way, in nanoseconds.
 *
 *   cores line    for one cache line to reach the other core
 *   cores wake    to wake a process that sleeps in read(2)
 *   cores vm_lat  for 8 bytes of process_vm_writev to reach a process that spins on its memory
 */
#define _GNU_SOURCE
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static struct { _Alignas(4096) atomic_long n; } *cell; /* a page each, away from prefetchers */

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

static void check(int ok, const char *what)
{
	if (!ok)
		perror(what), exit(1);
}

/* Returns 1 in the child, on CPU 1, and 0 in the parent, on CPU 0. */
static int split(void)
{
	pid_t pid = fork();
	check(pid >= 0, "fork");
	int child = pid == 0;
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(child, &set);
	check(!sched_setaffinity(0, sizeof set, &set), "affinity");
	alarm(20);
	return child;
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* This is the median of short batches over 20 ms, so that an interrupt does not look like a move. */
static double line(void)
{
	enum { ROUNDS = 200, MOST = 4096, STOP = -1 };
	static double batches[MOST];
	if (split()) {
		for (long last = 0, n; last != STOP; last = n) {
			while ((n = atomic_load_explicit(&cell[0].n, memory_order_acquire)) == last) {}
			atomic_store_explicit(&cell[1].n, n, memory_order_release);
		}
		exit(0);
	}
	int count = 0;
	long n = 1;
	for (cell[0].n = n; cell[1].n != n;) {}
	for (double end = now() + 0.02; count == 0 || (count < MOST && now() < end); count++) {
		double start = now();
		for (int i = 0; i < ROUNDS; i++) {
			atomic_store_explicit(&cell[0].n, ++n, memory_order_release);
			while (atomic_load_explicit(&cell[1].n, memory_order_acquire) != n) {}
		}
		batches[count] = (now() - start) / ROUNDS / 2 * 1e9;
	}
	cell[0].n = STOP;
	qsort(batches, count, sizeof *batches, ascending);
	return batches[count / 2];
}

static double wake(void)
{
	enum { ROUNDS = 20000 };
	int pipes[2][2];
	char byte = 0;
	check(!pipe(pipes[0]) && !pipe(pipes[1]), "pipe");
	int child = split();
	double start = now();
	for (int i = 0; i < ROUNDS; i++) {
		if (!child)
			check(write(pipes[1][1], &byte, 1) == 1, "write");
		check(read(pipes[child][0], &byte, 1) == 1, "read");
		if (child)
			check(write(pipes[0][1], &byte, 1) == 1, "write");
	}
	if (child)
		exit(0);
	return (now() - start) / ROUNDS / 2 * 1e9;
}

static double vm_lat(void)
{
	enum { ROUNDS = 80000 };
	static _Alignas(4096) volatile long seen;
	int child = split();
	if (child) /* Yama lets a process reach only its descendants, unless it is invited. */
		cell[1].n = getpid();
	else
		prctl(PR_SET_PTRACER, getpid()), cell[0].n = getpid();
	while (!cell[!child].n) {}
	pid_t other = cell[!child].n;
	double start = now();
	for (long i = 1; i <= ROUNDS; i++) {
		struct iovec from = { &i, sizeof i }, to = { (void *)&seen, sizeof seen };
		while (child && seen != i) {}
		check(process_vm_writev(other, &from, 1, &to, 1, 0) == sizeof i, "process_vm_writev");
		while (!child && seen != i) {}
	}
	if (child)
		exit(0);
	return (now() - start) / ROUNDS / 2 * 1e9;
}

int main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "";
	cell = mmap(NULL, 2 * sizeof *cell, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	check(cell != MAP_FAILED, "mmap");
	if (!strcmp(what, "line"))
		printf("%.1f\n", line());
	else if (!strcmp(what, "wake"))
		printf("%.0f\n", wake());
	else if (!strcmp(what, "vm_lat"))
		printf("%.0f\n", vm_lat());
	else
		return fputs("usage: cores line | wake | vm_lat\n", stderr), 2;
	wait(NULL);
}

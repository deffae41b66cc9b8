/* allreduce SIZE prints the nanoseconds that one MPI_Allreduce of SIZE bytes takes.
 *
 * The first and the last number change in each call, and their sums are checked at once. All the
 * others are checked after each batch, outside the time.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static int rank, ranks, count;
static int64_t *terms, *sums;

static void fail(const char *why)
{
	fprintf(stderr, "allreduce: rank %d: %s\n", rank, why);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void set(int i, int64_t turn)
{
	terms[i] = (rank + 1) * (turn + i);
}

static void check(int i, int64_t turn)
{
	if (sums[i] != ranks * (ranks + 1) / 2 * (turn + i))
		fail("a sum is wrong");
}

/* Returns the seconds that the slowest rank took for so many calls. */
static double batch(int calls)
{
	static int64_t turn;
	int64_t first = ++turn;
	for (int i = 0; i < count; i++)
		set(i, first);
	MPI_Barrier(MPI_COMM_WORLD);
	double start = MPI_Wtime();
	for (int call = 0; call < calls; call++) {
		turn++;
		set(0, turn);
		set(count - 1, turn);
		MPI_Allreduce(terms, sums, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
		check(0, turn);
		check(count - 1, turn);
	}
	double seconds = MPI_Wtime() - start;
	MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	for (int i = 1; i < count - 1; i++)
		check(i, first);
	return seconds;
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	count = argc == 2 ? atoi(argv[1]) / (int)sizeof *terms : 0;
	if (count < 1)
		fail("give a size of at least 8 bytes");
	terms = calloc(count, sizeof *terms);
	sums = calloc(count, sizeof *sums);
	if (!terms || !sums)
		fail("out of memory");

	/* The first batch makes the connections. The others grow until one is long enough to count. */
	batch(2);
	int calls = 4;
	double seconds;
	while ((seconds = batch(calls)) < 0.2)
		calls *= 2;
	if (rank == 0)
		printf("%.0f\n", seconds / calls * 1e9);
	MPI_Finalize();
}

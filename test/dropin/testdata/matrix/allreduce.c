// Each rank adds up 1 to 262,144 numbers with the others, and checks every sum.
#include <mpi.h>
#include <stdio.h>

enum { most = 1 << 18 };

int main(int count, char **words) {
	static int own[most], sums[most];
	int rank, ranks, wrong = 0;
	MPI_Init(&count, &words);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (int round = 0; round < 50; round++) {
		int n = round < 18 ? 1 << round : most - round;
		for (int i = 0; i < n; i++)
			own[i] = i + n + rank;
		MPI_Allreduce(own, sums, n, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
		for (int i = 0; i < n; i++)
			wrong += sums[i] != ranks * (i + n) + ranks * (ranks - 1) / 2;
	}
	printf("rank %d of %d: %d wrong\n", rank, ranks, wrong);
	MPI_Finalize();
	return wrong != 0;
}

"""Each rank adds up 262,144 numbers with the others, and checks every sum."""
from array import array

from mpi4py import MPI

COUNT = 1 << 18
world = MPI.COMM_WORLD
sums = array("i", [0] * COUNT)
wrong = 0
for first in range(32):
    world.Allreduce(array("i", range(first + world.rank, first + world.rank + COUNT)), sums)
    least = world.size * first + sum(range(world.size))
    wrong += sums != array("i", range(least, least + world.size * COUNT, world.size))
print(f"rank {world.rank} of {world.size}: {wrong} wrong")
raise SystemExit(wrong != 0)

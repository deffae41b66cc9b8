"""nccl.py RANK adds up 262,144 numbers on the GPU with the other rank, and checks every sum."""
import os
import sys

import torch
from torch import distributed

if not torch.cuda.is_available():
    sys.exit("this test needs an NVIDIA GPU that the user nobody may open")
rank = int(sys.argv[1])
torch.cuda.set_device(0)
distributed.init_process_group("nccl", init_method=f"tcp://{os.environ['A']}:29500", rank=rank, world_size=2)
wrong = 0
for first in range(32):
    numbers = torch.arange(first, first + (1 << 18), dtype=torch.int32, device="cuda")
    sums = numbers + rank
    distributed.all_reduce(sums)
    wrong += int((sums != 2 * numbers + 1).sum())
distributed.destroy_process_group()
print(f"rank {rank} of 2: {wrong} wrong")
sys.exit(wrong != 0)

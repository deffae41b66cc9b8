"""rpc.py RANK: rank 1 has rank 0 double tensors of 1 MiB, and checks them."""
import os
import sys

import torch
from torch.distributed import rpc

rank = int(sys.argv[1])
options = rpc.TensorPipeRpcBackendOptions(
    init_method=f"tcp://{os.environ['A']}:29500",
    _transports=os.environ.get("TRANSPORTS", "").split() or None,
    _channels=os.environ.get("CHANNELS", "").split() or None,
)
rpc.init_rpc(f"worker{rank}", rank=rank, world_size=2, rpc_backend_options=options)
if rank == 1:
    for _ in range(32):
        tensor = torch.rand(1 << 18)
        assert torch.equal(rpc.rpc_sync("worker0", torch.add, args=(tensor, tensor)), 2 * tensor)
    print("32 tensors came back doubled")
rpc.shutdown()

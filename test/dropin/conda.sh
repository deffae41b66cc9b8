#!/bin/sh
# conda.sh STACK... installs conda-forge's programs for the tests, unless they are there.
# The user nobody must be able to read the folder.
set -eu
umask 022
root=${WEFT_TEST_CONDA:-/var/cache/weft-conda}
for stack; do
	case $stack in
	openmpi) packages='rdma-core=65 ucx=1.22 libfabric=2.6 openmpi=5.0' ;;
	mpich) packages='rdma-core=65 ucx=1.22 mpich=5.0 mpi4py=4.1' ;;
	pytorch) packages='rdma-core=65 pytorch-cpu=2.14' ;;
	nccl) packages='rdma-core=65 pytorch-gpu=2.14' ;;
	*) echo "conda.sh: the stacks are openmpi, mpich, pytorch and nccl, not $stack" >&2; exit 2 ;;
	esac
	record=$root/$stack/weft-packages
	if [ "$(cat "$record" 2>/dev/null)" = "$packages" ]; then
		continue
	fi
	command -v micromamba >/dev/null || { echo "conda.sh: install micromamba, which fetches $packages" >&2; exit 1; }
	rm -rf "${root:?}/$stack"
	micromamba create -q -y -p "$root/$stack" -c conda-forge $packages
	echo "$packages" >"$record"
done

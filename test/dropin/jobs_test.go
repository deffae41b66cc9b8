//go:build interop && linux

package dropin

import (
	"slices"
	"strings"
)

const (
	mebibyte = 1 << 20

	// On one host UCX prefers its own shared memory, as it does beside a NIC.
	ucxWithoutSharedMemory = "UCX_TLS=^sm"
)

func jobs() []job {
	return slices.Concat(toolJobs(debian), toolJobs(openMPI), mpiJobs(), learningJobs(), storageJobs())
}

// toolJobs are the programs of rdma-core, UCX and libfabric.
func toolJobs(s stack) []job {
	var list []job
	add := func(j job) {
		j.stack = s
		j.server = "weft run " + j.server
		j.client = "weft run " + j.client
		list = append(list, j)
	}
	for _, kind := range []string{"rc", "uc", "ud", "srq"} {
		command := "ibv_" + kind + "_pingpong -g 0 -n 200 -s 1024 -c"
		add(job{name: kind + " pingpong", server: command, client: command + " $A", want: "200 iters in", messages: 400, bytes: 200 * 1024, sample: kind == "rc"})
	}
	add(job{name: "devinfo and rping", server: "rping -s -a $A -C 10 -S 1024 -V", client: "sh -c 'ibv_devinfo -v && rping -c -a $A -C 10 -S 1024 -V -v'",
		want: `(?s)hca_id:\s+roce_eth0.*PORT_ACTIVE.*rdma-ping-9:`, messages: 60, bytes: 10 * 1024, sample: true})
	const stream = " $A -S 4096 -C 100 -I 2 -T verify"
	add(job{name: "rstream", server: "rstream -b" + stream, client: "rstream -s" + stream, want: `custom +4k +100 `, messages: 200, bytes: 200 * 4096})
	add(job{name: "udpong", server: "udpong -b $A", client: "udpong -s $A -C 1000 -S 64 -T e", want: `custom +64 +2k `, messages: 500, bytes: 500 * 64, stays: true})
	for _, test := range []string{"tag_bw", "tag_lat", "ucp_get", "ucp_put_bw"} {
		command := "ucx_perftest -n 50 -w 5 -s 262144 -t " + test
		if s != debian && strings.HasPrefix(test, "ucp_") {
			// UCX 1.22's default fence reads with the invalid key 0xff, on any device that is not mlx5.
			command = "env UCX_FENCE_MODE=ep_based " + command
		}
		add(job{name: "ucx " + test, server: command, client: command + " $A",
			oneHostSetting: ucxWithoutSharedMemory, want: `Final: +50 `, messages: 50, bytes: 50 * 262144, sample: test == "tag_bw"})
	}
	for _, endpoint := range []string{"msg", "rdm", "dgram"} {
		command := "fi_pingpong -I 50 -S 1024 -c -e " + endpoint
		add(job{name: "libfabric " + endpoint, server: command, client: command + " $A", want: `1k +50 +=50`, messages: 100, bytes: 50 * 1024, sample: endpoint == "rdm"})
	}
	return list
}

// mpiJobs have a rank on each host. The server stands in for sshd, so the ranks bring their own weft run.
func mpiJobs() []job {
	const (
		cc    = " -Wall -Wextra -Werror -o allreduce allreduce.c"
		ompi  = " --mca plm_rsh_agent $PWD/rsh -H $C,$A --bind-to none"
		hydra = " -launcher rsh -launcher-exec $PWD/rsh -hosts $C,$A"
	)
	mpi := func(j job, launcher, twoHosts, program string) job {
		j.alone = "weft run " + launcher + " -n 2 " + program
		j.client = launcher + twoHosts + " -n 2 weft run " + program
		j.server, j.ready = "./rshd", "ready"
		j.want = `(?s)(rank \d of 2: 0 wrong.*){2}`
		j.messages, j.bytes = 64, 32*mebibyte
		return j
	}
	return []job{
		mpi(job{name: "Open MPI", stack: debian, build: "mpicc.openmpi" + cc, setting: "OMPI_MCA_pml=ucx", sample: true}, "mpirun.openmpi --oversubscribe", ompi, "./allreduce"),
		mpi(job{name: "MPICH", stack: debian, build: "mpicc.mpich" + cc}, "mpiexec.mpich", hydra, "./allreduce"),
		mpi(job{name: "Open MPI", stack: openMPI, build: "OMPI_CC=cc mpicc" + cc, sample: true}, "mpirun --oversubscribe", ompi, "./allreduce"),
		mpi(job{name: "mpi4py", stack: mpich, oneHostSetting: "MPIR_CVAR_NOLOCAL=1", sample: true}, "mpiexec", hydra, "python allreduce.py"),
	}
}

func learningJobs() []job {
	const doubled = "32 tensors came back doubled"
	return []job{
		{
			name: "RPC", stack: pytorch, server: "weft run python rpc.py 0", client: "weft run python rpc.py 1",
			oneHostSetting: "TRANSPORTS=ibv", want: doubled, messages: 64, // the tensors go by another channel
		},
		{
			name: "RPC's tensors", stack: pytorch, server: "weft run python rpc.py 0", client: "weft run python rpc.py 1",
			setting: "CHANNELS=basic", oneHostSetting: "CHANNELS=basic TRANSPORTS=ibv", want: doubled, messages: 64, bytes: 64 * mebibyte,
		},
		{
			name: "Gloo", stack: debian, build: "c++ -Wall -Wextra -Werror -o gloo gloo.cc -lgloo -pthread",
			server: "echo ready; weft run ./gloo 0", ready: "ready", client: "weft run ./gloo 1", want: "rank 1 of 2: 0 wrong", messages: 64, bytes: 32 * mebibyte,
		},
	}
}

func storageJobs() []job {
	ceph := func(name, options string) job {
		return job{
			name: name, stack: debian, server: "weft run ./ceph-cluster " + options, ready: "the pool is ready", stays: true,
			client: "weft run ./ceph-copy", want: "the object came back", messages: 128, bytes: 16 * mebibyte,
		}
	}
	return []job{
		ceph("Ceph", "ms_type=async+rdma"),
		ceph("Ceph with rdma_cm", "ms_type=async+rdma ms_async_rdma_cm=true ms_async_rdma_type=iwarp"),
		{
			name: "iSER", stack: debian, build: "cc -Wall -Wextra -Werror -o iser iser.c -liscsi",
			server: "weft run ./iser-target", ready: "the target is ready", stays: true,
			client: "weft run ./iser iser://$A/iqn.2001-04.com.example:disk/1 && cmp written disk", want: "0 blocks wrong", messages: 128, bytes: 8 * mebibyte,
		},
	}
}

//go:build interop && gpu && linux

package dropin

import "testing"

// TestNCCL has two ranks share one GPU. Their NCCL_HOSTIDs differ, so NCCL takes them for two hosts, and uses verbs.
func TestNCCL(t *testing.T) {
	for shm, path := range map[string]string{"on": "shm", "off": "roce"} {
		t.Run(path, func(t *testing.T) {
			h, _ := containers(t)
			job{
				stack: "nccl", setting: "WEFT_SHM=" + shm,
				server: "NCCL_HOSTID=first weft run python nccl.py 0", client: "NCCL_HOSTID=second weft run python nccl.py 1",
				want: "rank 1 of 2: 0 wrong", messages: 64, bytes: 32 * mebibyte,
			}.run(t, h, h, path)
		})
	}
}

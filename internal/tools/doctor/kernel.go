package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/weft/weft/internal/hw"
	"github.com/weft/weft/internal/hw/ibv"
)

const (
	sysDevices = "/sys/class/infiniband"
	sysVerbs   = "/sys/class/infiniband_verbs"
	sysCM      = "/sys/class/misc/rdma_cm"
	nodes      = "/dev/infiniband"
)

// checkKernel compares the devices that the kernel has with those that programs get.
func (h *host) checkKernel() {
	entries, _ := os.ReadDir(sysDevices)
	present := len(entries) > 0
	loaded := h.checkLibrary(LibIBVerbs, ibv.LoadVerbs(), present, "libibverbs1 ibverbs-providers")
	if !present {
		h.add(OK, KernelDevices, "", "the kernel has no RDMA device, and software devices need none")
		return
	}
	for _, entry := range entries {
		if name := entry.Name(); h.has(name) {
			h.add(OK, KernelDevices, name, "opens through libibverbs")
		} else if h.checkVerbsNode(name) && loaded {
			h.explainAbsence(name)
		}
	}
	if loaded {
		h.checkLibrary(LibRDMACM, ibv.LoadCM(), true, "librdmacm1")
	}
	h.checkNode("rdma_cm", sysCM, "rdma_ucm", "package cm on kernel devices")
}

// Absent says why each device that the kernel has is not listed, where libibverbs loads.
func Absent() (reasons []string) {
	var h host
	if h.devices, _ = hw.List(false); ibv.LoadVerbs() != nil {
		return nil
	}
	entries, _ := os.ReadDir(sysDevices)
	for _, entry := range entries {
		if name := entry.Name(); !h.has(name) {
			if h.checkVerbsNode(name) {
				h.explainAbsence(name)
			}
			f := h.Report[len(h.Report)-1]
			reasons = append(reasons, f.Subject+": "+f.Seen)
		}
	}
	return reasons
}

func (h *host) checkLibrary(id ID, err error, needed bool, debianPackages string) bool {
	switch {
	case err == nil:
		h.add(OK, id, "", "the library loads")
	case errors.Is(err, ibv.ErrNoCgo):
		h.add(brokenIf(needed), KernelCgo, "", "this binary cannot load libibverbs, so it cannot use kernel devices").
			cure("build it, and your own programs, for 64-bit Linux with cgo").run("CGO_ENABLED=1 go build ./cmd/weft")
	default:
		h.add(brokenIf(needed), id, "", "%v", err).
			cure("kernel devices need it, from rdma-core 32 or later; on Debian and Ubuntu").run("sudo apt-get install %s", debianPackages)
	}
	return err == nil
}

func (h *host) checkVerbsNode(name string) bool {
	folders, _ := filepath.Glob(sysVerbs + "/uverbs*")
	for _, folder := range folders {
		if readText(folder+"/ibdev") == name {
			return h.checkNode(filepath.Base(folder), folder, "ib_uverbs", name)
		}
	}
	h.add(Broken, KernelNode, name, "the kernel offers programs no verbs for it").cure("load the module").run("sudo modprobe ib_uverbs")
	return false
}

// checkNode opens a device node, since its mode does not show what a container forbids.
func (h *host) checkNode(name, sysFolder, module, user string) bool {
	path := nodes + "/" + name
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err == nil {
		file.Close()
		h.add(OK, KernelNode, path, "opens")
		return true
	}
	f := h.add(Broken, KernelNode, path, "%s needs it: %v", user, errors.Unwrap(err))
	major, minor, known := strings.Cut(readText(sysFolder+"/dev"), ":")
	const container = "give a container the devices (docker run --device " + nodes + "); on a host, "
	switch {
	case errors.Is(err, os.ErrPermission):
		f.cure(container+"let every user open it, as rdma-core's udev rules do").run("sudo chmod 666 %s", path)
	case !known:
		f.cure("load the module").run("sudo modprobe %s", module)
	default:
		f.cure(container+"make the node").run("sudo sh -c 'mkdir -p %s && rm -f %s && mknod -m 666 %[2]s c %s %s'", nodes, path, major, minor)
	}
	return false
}

// explainAbsence is for a device whose node opens. libibverbs silently leaves out one
// that no provider claims, so that is the cause if there is no other.
func (h *host) explainAbsence(name string) {
	_, err := hw.List(false)
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			if reason, ok := strings.CutPrefix(line, name+": "); ok {
				h.add(Broken, KernelOpen, name, "%s", strings.TrimSpace(reason)).
					cure("raise hca_handle in the cgroup's rdma.max, if it has a limit; else see what the driver says").run("sudo dmesg")
				return
			}
		}
	}
	driver := ""
	if target, err := os.Readlink(filepath.Join(sysDevices, name, "device/driver")); err == nil {
		driver = ", whose driver is " + filepath.Base(target)
	}
	h.add(Broken, Provider, name, "libibverbs has no provider library for this device%s", driver).
		cure("install rdma-core's providers or the vendor's, and check that /etc/libibverbs.d names it; on Debian and Ubuntu").
		run("sudo apt-get install --reinstall ibverbs-providers")
}

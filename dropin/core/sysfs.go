//go:build dropin_core

package main

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/provider"
)

// deviceFiles describes devices as Linux does in /sys and /dev. It has no counters, which would read as zero.
func deviceFiles(list []provider.DeviceInfo) tree {
	files := tree{
		"dev/infiniband/rdma_cm":                 node,
		"sys/class/infiniband":                   folder,
		"sys/class/infiniband_verbs/abi_version": "6",
		"sys/class/infiniband_mad/abi_version":   "5",
	}
	for _, d := range list {
		verbs := verbsName(d.Name)
		files.add("sys/class/infiniband/"+d.Name, nodeFiles(d))
		files.add("sys/class/infiniband_verbs/"+verbs, tree{"ibdev": d.Name, "abi_version": "1"})
		files["dev/infiniband/"+verbs] = node
	}
	return files
}

func nodeFiles(d provider.DeviceInfo) tree {
	files := tree{
		"node_type": "1: CA", "node_desc": "Weft", "hca_type": "Weft", "board_id": "Weft", "fw_ver": firmware, "hw_rev": "1",
		"node_guid": guid(d.Name).text(), "sys_image_guid": hostGUID().text(),
		"device/numa_node": "-1",
	}
	if d.Transport == provider.TransportIWARP {
		files["node_type"] = "4: RNIC"
	}
	files["device/infiniband/"+d.Name] = folder
	files.add("device/net/"+d.Interface, tree{"dev_id": "0x0", "dev_port": "0"})
	files.add("device/infiniband_verbs/"+verbsName(d.Name), tree{"ibdev": d.Name})
	for _, p := range d.Ports {
		files.add(fmt.Sprint("ports/", p.Number), portFiles(d, p))
	}
	return files
}

func portFiles(d provider.DeviceInfo, p provider.PortInfo) tree {
	files := tree{
		"state": "1: DOWN", "phys_state": "3: Disabled", "link_layer": "Ethernet", "rate": rateText,
		"lid": "0x0", "lid_mask_count": "0", "sm_lid": "0x0", "sm_sl": "0",
		"cap_mask": fmt.Sprintf("%#08x", portCapabilities), "pkeys/0": "0xffff",
	}
	if p.Active {
		files["state"], files["phys_state"] = "4: ACTIVE", "5: LinkUp"
	}
	gidType := "RoCE v2"
	if d.Transport == provider.TransportIWARP {
		gidType = "IB/RoCE v1"
	}
	for i, g := range shownGIDs(p) {
		files[fmt.Sprint("gids/", i)] = grouped(g[:])
		if g != (provider.GID{}) {
			files[fmt.Sprint("gid_attrs/types/", i)] = gidType
			files[fmt.Sprint("gid_attrs/ndevs/", i)] = d.Interface
		}
	}
	return files
}

func (g GUID) text() string { return grouped(binary.NativeEndian.AppendUint64(nil, uint64(g))) }

func grouped(bytes []byte) string {
	var groups []string
	for group := range slices.Chunk(bytes, 2) {
		groups = append(groups, hex.EncodeToString(group))
	}
	return strings.Join(groups, ":")
}

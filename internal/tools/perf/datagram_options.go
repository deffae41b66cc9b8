package perf

import (
	"cmp"
	"errors"
	"fmt"
)

const (
	// A frame's size has its header, and not its CRC. A NIC would pad one below leastFrame.
	frameHeader = 14
	leastFrame  = 60
	usualFrame  = 64

	largestDatagram = 65507
	defaultBatch    = 32
	maxBatch        = 1024 // the most that sendmmsg takes
)

// checkDatagrams finds what is wrong with the options of a raw or UDP test.
func (o *Options) checkDatagrams() error {
	switch {
	case !o.Test.Datagrams():
		return nil
	case o.Test.Verb == Raw:
		return autoOrInRange("-s", o.Size, leastFrame, 1<<16)
	case o.Kernel && (o.Device != "" || o.DevicePort != 1 || o.Address.IsValid() || o.Gateway.IsValid()):
		return errors.New("--kernel takes the addresses and the route of the TCP connection: drop -d, -i, --address and --gateway")
	case !o.Kernel && !o.Address.IsValid():
		return fmt.Errorf("%v needs an address that the kernel does not hold: give a free one, as in --address 10.0.0.5/24, or use --local", o.Test)
	}
	return cmp.Or(autoOrInRange("-s", o.Size, 1, largestDatagram), inRange("-l", o.batch(), 1, maxBatch))
}

// batch returns -l or its default.
func (o *Options) batch() int {
	switch {
	case o.PostList != Auto:
		return o.PostList
	case o.Kernel:
		return 1
	}
	return min(defaultBatch, o.TxDepth)
}

// leastSize is where -a starts.
func (o *Options) leastSize() int {
	if o.Test.Verb == Raw {
		return usualFrame
	}
	return 2
}

// datagramSizes returns the sizes to measure, the largest last. A message of size full fills the MTU.
func (o *Options) datagramSizes(full int) ([]int, error) {
	size, largest := o.size(), largestDatagram
	if o.Test.Verb == Raw {
		largest = full
	}
	switch {
	case size > largest:
		return nil, fmt.Errorf("-s %d does not fit a frame: give at most %d, or raise the MTU at both ends", size, largest)
	case o.AllSizes:
		var sizes []int
		for size := o.leastSize(); size <= largest; size *= 2 {
			sizes = append(sizes, size)
		}
		return sizes, nil
	case size == Auto:
		size = full
	}
	return []int{size}, nil
}

// service names what carries the messages.
func (o *Options) service() string {
	if o.Test.Datagrams() {
		return verbTraits[o.Test.Verb].title
	}
	return o.Connection.String()
}

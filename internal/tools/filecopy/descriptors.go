package filecopy

// descriptors is how many files and folders one copy may have open. With fewer than seven it
// still takes up to seven.
type descriptors int

const (
	// processDescriptors are kept for the devices, the listener and the runtime.
	processDescriptors = 48
	// connectionDescriptors are kept for each client: up to six for a peer in shared memory, and
	// one for a stranger.
	connectionDescriptors = 7
)

// shareOf divides the process's limit among the copies that may run at once.
func shareOf(copies int) descriptors {
	return descriptors((descriptorLimit()-processDescriptors)/copies - connectionDescriptors)
}

// receiverDepth is how many folders stay open above the one that is filled.
func (d descriptors) receiverDepth() int { return max(int(d)-3, 0) / 4 }

// batch is the size of a batch. Two are open at a time, beside the folders, the current one,
// and two files.
func (d descriptors) batch() int { return min(max((int(d)-d.receiverDepth()-3)/2, 1), batchSize) }

// senderDepth is how many folders stay open above the one that is read. Each takes two
// descriptors, in each of two walks, which take up to seven by themselves.
func (d descriptors) senderDepth() int { return (int(d) - 7) / 4 }

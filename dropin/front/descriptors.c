// Keeps the two descriptors of Go's runtime open. A program that has only listed devices holds none with
// Linux's libibverbs, and so may close all that it does not know.
#include <unistd.h>

#include "front.h"

static int kept[2]; // in order, and valid while there is a core

void weft_keep_descriptors(void *core) {
	int found[2];
	((void (*)(int[2]))dlsym(core, "core_descriptors"))(found);
	bool swapped = found[0] > found[1];
	kept[0] = found[swapped];
	kept[1] = found[!swapped];
}

bool weft_keeps(int fd) { return weft_core && fd >= 0 && (fd == kept[0] || fd == kept[1]); }

#if __GLIBC_PREREQ(2, 34)
EXPORT int close_range(unsigned first, unsigned last, int flags) {
	for (int i = 0; i < 2 && first <= last; i++) {
		unsigned fd = kept[i];
		if (!weft_keeps(kept[i]) || fd < first || fd > last)
			continue;
		if (fd > first && NEXT(close_range)(first, fd - 1, flags))
			return -1;
		if (fd == last)
			return 0;
		first = fd + 1;
	}
	return NEXT(close_range)(first, last, flags);
}

EXPORT void closefrom(int first) {
	for (; weft_core && first <= kept[1]; first++)
		close(first);
	NEXT(closefrom)(first);
}
#endif

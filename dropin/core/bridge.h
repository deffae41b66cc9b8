// What the front and the core both know. The front allocates every structure.
#pragma once
#include <infiniband/verbs.h>

struct weft_device {
	struct ibv_device device;
	__be64 guid;
};

// The events of an object that the program has been given, and must acknowledge.
struct weft_delivered {
	uint32_t async, completions;
};

// An ibv_buf, which programs cannot look into.
struct weft_buf {
	void *memory;
};

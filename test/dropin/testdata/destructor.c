// A library that calls back as it is unloaded. It has no link to libibverbs, so its turn comes after that one's.
void (*at_unloading)(void);

__attribute__((destructor)) static void stop(void) {
	if (at_unloading)
		at_unloading();
}

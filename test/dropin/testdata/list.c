// Prints the devices of libibverbs on one line, and those of librdmacm on the next.
#include <rdma/rdma_cma.h>
#include <stdio.h>

int main(void) {
	struct ibv_device **devices = ibv_get_device_list(NULL);
	if (!devices)
		return 1;
	for (; *devices; devices++)
		printf("%s ", ibv_get_device_name(*devices));
	puts("");
	for (struct ibv_context **contexts = rdma_get_devices(NULL); contexts && *contexts; contexts++)
		printf("%s ", ibv_get_device_name((*contexts)->device));
	puts("");
}

// change COMMAND connects to itself on 127.0.0.1, before and after a command that changes the interfaces.
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "loop.h"

static struct rdma_cm_id *expect(struct rdma_event_channel *channel, enum rdma_cm_event_type kind) {
	struct rdma_cm_event *event;
	WANT(!rdma_get_cm_event(channel, &event) && event->event == kind);
	struct rdma_cm_id *id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static void connect_to_self(void) {
	struct rdma_event_channel *passive = rdma_create_event_channel(), *active = rdma_create_event_channel();
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	struct ibv_qp_init_attr init = {.qp_type = IBV_QPT_RC, .cap = {1, 1, 1, 1, 0}}, same = init;
	struct rdma_cm_id *listener, *client;
	WANT(!rdma_create_id(passive, &listener, NULL, RDMA_PS_TCP) && !rdma_create_id(active, &client, NULL, RDMA_PS_TCP));
	WANT(!rdma_bind_addr(listener, (struct sockaddr *)&address) && !rdma_listen(listener, 1));
	address.sin_port = rdma_get_src_port(listener);
	WANT(!rdma_resolve_addr(client, NULL, (struct sockaddr *)&address, 10000));
	WANT(!rdma_resolve_route(expect(active, RDMA_CM_EVENT_ADDR_RESOLVED), 10000));
	WANT(!rdma_create_qp(expect(active, RDMA_CM_EVENT_ROUTE_RESOLVED), NULL, &init) && !rdma_connect(client, NULL));
	struct rdma_cm_id *server = expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST);
	WANT(!rdma_create_qp(server, NULL, &same) && !rdma_accept(server, NULL));
	expect(active, RDMA_CM_EVENT_ESTABLISHED);
}

int main(int count, char **words) {
	connect_to_self();
	WANT(count == 2 && !system(words[1]));
	connect_to_self();
}

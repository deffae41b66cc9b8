// newer CASE uses what rdma-core 65 has. It is built with that release's headers and libraries.
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "loop.h"

static void queries(void) {
	struct end e = open_end();
	struct ibv_port_attr port;
	uint64_t speed;
	WANT(!ibv_query_port(e.context, 1, &port) && port.lid == 0 && port.active_speed_ex == port.active_speed);
	WANT(!ibv_query_port_speed(e.context, 1, &speed) && speed == 1000 && ibv_query_port_speed(e.context, 2, &speed) == EINVAL);
	WANT(!strcmp(ibv_wr_opcode_str(IBV_WR_ATOMIC_WRITE), "atomic-write") && !strcmp(ibv_wr_opcode_str(12), "unknown"));
	struct ibv_device_attr_ex device;
	WANT(!ibv_query_device_ex(e.context, NULL, &device) && device.phys_port_cnt_ex == 1 && ibv_is_fork_initialized() == IBV_FORK_UNNEEDED);
	WANT(ibv_rate_to_mbps(IBV_RATE_1200_GBPS) == 1275000);
}

// Each fails in the way that its type has.
static void lacking(void) {
	struct end e = open_end();
	WANT(!ibv_alloc_dmah(e.context, &(struct ibv_dmah_init_attr){}) && errno == EOPNOTSUPP);
	WANT(!ibv_reg_dmabuf_mr(e.pd, 0, size, 0, 0, 0) && errno == EOPNOTSUPP);
	WANT(!ibv_import_dm(e.context, 0) && !ibv_import_device(0));
	WANT(ibv_query_ece(e.qp, &(struct ibv_ece){}) == EOPNOTSUPP && ibv_dm_export_dmabuf_fd(NULL) == -1);
	WANT(ibv_resolve_eth_l2_from_gid(e.context, &(struct ibv_ah_attr){}, (uint8_t[6]){}, NULL) == -EOPNOTSUPP);
	WANT(!ibv_reg_mr_ex(e.pd, &(struct ibv_mr_init_attr){.length = size, .comp_mask = IBV_REG_MR_MASK_FD}) && errno == EOPNOTSUPP);
	WANT(!ibv_reg_mr_ex(e.pd, &(struct ibv_mr_init_attr){.length = size}) && errno == EINVAL);

	struct ibv_qp_init_attr_ex init = {
		.send_cq = e.cq, .recv_cq = e.cq, .qp_type = IBV_QPT_RC, .cap = {4, 4, 1, 1, 0}, .pd = e.pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .send_ops_flags = IBV_QP_EX_WITH_TSO,
	};
	WANT(!ibv_create_qp_ex(e.context, &init) && errno == EOPNOTSUPP);
	init.send_ops_flags = IBV_QP_EX_WITH_SEND;
	WANT(e.qp = ibv_create_qp_ex(e.context, &init));
	connect_to(&e, e.qp->qp_num);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(e.qp);
	ibv_wr_start(qp);
	ibv_wr_send_tso(qp, e.memory, 64, 1000);
	WANT(ibv_wr_complete(qp) == EOPNOTSUPP);
}

static void buffers(void) {
	struct end e = looped();
	struct ibv_buf *buf;
	char *memory = ibv_alloc_buf(e.pd, 2 * size, &buf);
	WANT(memory && (uintptr_t)memory % 4096 == 0 && ibv_export_buf_dmabuf_fd(buf) == -1 && errno == ENODATA);
	WANT(!ibv_reg_buf_mr(e.pd, buf, memory + size + 1, size, rights) && errno == EINVAL);
	WANT(!ibv_reg_buf_mr(e.pd, buf, e.memory, size, rights) && errno == EINVAL);
	WANT(!ibv_reg_buf_mr(ibv_alloc_pd(e.context), buf, memory, size, rights) && errno == EINVAL);
	for (int offset = 0; offset <= size; offset += size / 2) {
		e.memory = memory + offset;
		WANT((e.mr = ibv_reg_buf_mr(e.pd, buf, e.memory, size, rights)));
		round_trip(&e, 5);
		WANT(!ibv_dereg_mr(e.mr) && e.memory[size - 1] == 5);
	}
	struct ibv_mr_init_attr attr = {
		.length = size, .access = rights, .addr = e.memory, .buf = buf, .comp_mask = IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_BUF,
	};
	WANT((e.mr = ibv_reg_mr_ex(e.pd, &attr)) && e.mr->addr == e.memory);
	round_trip(&e, 6);
	ibv_free_buf(buf);
	WANT(!ibv_dereg_mr(e.mr));
}

struct target {
	uint32_t qpn, key;
	uint64_t addr;
};

static struct target trade(pid_t child, int pipes[2][2], struct target own) {
	struct target other;
	WANT(write(pipes[!child][1], &own, sizeof own) == sizeof own && read(pipes[!!child][0], &other, sizeof other) == sizeof other);
	return other;
}

static enum ibv_wc_status write_to(struct end *e, struct target to) {
	struct ibv_sge sge = {(uintptr_t)e->memory, size, e->mr->lkey};
	struct ibv_send_wr wr = {.opcode = IBV_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1, .wr.rdma = {to.addr, to.key}}, *bad;
	WANT(!ibv_post_send(e->qp, &wr, &bad));
	return completion(e);
}

// A buffer is written while its process is stopped, as only AllocMR memory can be. Nothing lands after ibv_dereg_mr.
static void direct(void) {
	int pipes[2][2];
	WANT(!pipe(pipes[0]) && !pipe(pipes[1]));
	pid_t child = fork();
	struct end e = open_end();
	struct ibv_buf *buf;
	volatile char *memory = ibv_alloc_buf(e.pd, size, &buf);
	struct ibv_mr *mr = ibv_reg_buf_mr(e.pd, buf, (char *)memory, size, rights);
	struct target peer = trade(child, pipes, (struct target){e.qp->qp_num, mr->rkey, (uintptr_t)memory});
	connect_to(&e, peer.qpn);
	trade(child, pipes, peer);
	if (!child) {
		while (memory[size - 1] != 3)
			usleep(100);
		WANT(!ibv_dereg_mr(mr));
		memory[size - 1] = 0;
		trade(child, pipes, peer);
		exit(memory[size - 1]);
	}
	int status;
	memset(e.memory, 2, size);
	WANT(write_to(&e, peer) == IBV_WC_SUCCESS && write_to(&e, peer) == IBV_WC_SUCCESS);
	WANT(!kill(child, SIGSTOP) && waitpid(child, &status, WUNTRACED) == child);
	memset(e.memory, 3, size);
	WANT(write_to(&e, peer) == IBV_WC_SUCCESS && !kill(child, SIGCONT));
	enum ibv_wc_status last;
	for (time_t end = time(NULL) + 60; (last = write_to(&e, peer)) == IBV_WC_SUCCESS;)
		WANT(time(NULL) < end);
	trade(child, pipes, peer);
	WANT(last == IBV_WC_REM_ACCESS_ERR && status_of(child) == 0);
}

static void own_events(void) {
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;
	struct rdma_cm_event *event;
	WANT(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	WANT(!rdma_write_cm_event(id, RDMA_CM_EVENT_USER, -7, 0x123456789abcdef) && !rdma_get_cm_event(channel, &event));
	WANT(event->event == RDMA_CM_EVENT_USER && event->id == id && event->status == -7 && event->param.arg == 0x123456789abcdef);
	WANT(!rdma_ack_cm_event(event) && !rdma_resolve_addrinfo(id, "127.0.0.1", "7471", NULL) && !rdma_get_cm_event(channel, &event));
	struct rdma_addrinfo *info;
	WANT(event->event == RDMA_CM_EVENT_ADDRINFO_RESOLVED && !rdma_ack_cm_event(event) && !rdma_query_addrinfo(id, &info));
	WANT(((struct sockaddr_in *)info->ai_dst_addr)->sin_port == htons(7471) && !rdma_destroy_id(id));
}

int main(int count, char **words) {
	const struct test_case cases[] = {
		{"queries", queries}, {"lacking", lacking}, {"buffers", buffers}, {"direct", direct}, {"own-events", own_events}, {},
	};
	return run_case(count, words, cases);
}

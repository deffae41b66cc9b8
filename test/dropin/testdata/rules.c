// The rules of verbs that only C can ask about, above all each mask of each transition.
//
//	rules DEVICE GID-INDEX OTHER-GID-INDEX [kernel]
//
// With "kernel" it leaves out what rxe and siw lack, so that they can check the expectations.
#include <errno.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NEED(ok) ((ok) ? (void)0 : (printf("line %d: %s (%m)\n", __LINE__, #ok), exit(1)))
#define COUNT(array) (int)(sizeof(array) / sizeof(*(array)))

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static _Alignas(4096) char memory[8192];
static int gid_index, other_gid_index, failures;
static bool kernel;

enum {
	RESET = IBV_QPS_RESET, INIT = IBV_QPS_INIT, RTR = IBV_QPS_RTR, RTS = IBV_QPS_RTS,
	SQD = IBV_QPS_SQD, SQE = IBV_QPS_SQE, ERR = IBV_QPS_ERR,
};
enum { RC, UC, UD, RAW };
static const enum ibv_qp_type types[] = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_RAW_PACKET};

enum {
	STATE = IBV_QP_STATE, CUR = IBV_QP_CUR_STATE, NOTIFY = IBV_QP_EN_SQD_ASYNC_NOTIFY, ACCESS = IBV_QP_ACCESS_FLAGS,
	PKEY = IBV_QP_PKEY_INDEX, PORT = IBV_QP_PORT, QKEY = IBV_QP_QKEY, AV = IBV_QP_AV, RNR = IBV_QP_MIN_RNR_TIMER,
	PSN = IBV_QP_SQ_PSN, READS_IN = IBV_QP_MAX_DEST_RD_ATOMIC, MIG = IBV_QP_PATH_MIG_STATE,
	PEER = AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RETRY = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
};

// A rule has a mask for each type. Moves to RESET and ERR take no attributes, and are not listed.
static const struct rule {
	int from, to, required[4], optional[4];
} rules[] = {
	{RESET, INIT, {PKEY | PORT | ACCESS, PKEY | PORT | ACCESS, PKEY | PORT | QKEY, PORT}, {0}},
	{INIT, INIT, {0}, {PKEY | PORT | ACCESS, PKEY | PORT | ACCESS, PKEY | PORT | QKEY}},
	{INIT, RTR, {PEER | READS_IN | RNR, PEER}, {ACCESS | PKEY, ACCESS | PKEY, PKEY | QKEY}},
	{RTR, RTS, {PSN | RETRY, PSN, PSN}, {CUR | ACCESS | RNR | MIG, CUR | ACCESS | MIG, CUR | QKEY}},
	{RTS, RTS, {0}, {CUR | ACCESS | RNR | MIG, CUR | ACCESS | MIG, CUR | QKEY}},
	{RTS, SQD, {0}, {NOTIFY, NOTIFY, NOTIFY}},
	{SQD, RTS, {0}, {CUR | ACCESS | RNR | MIG, CUR | ACCESS | MIG, CUR | QKEY}},
	{SQD, SQD, {0}, {PORT | AV | RETRY | READS_IN | ACCESS | PKEY | RNR | MIG, AV | ACCESS | PKEY | MIG, PKEY | QKEY}},
	{SQE, RTS, {0}, {0, CUR | ACCESS, CUR | QKEY}},
};

static const struct rule *find_rule(int from, int to) {
	static const struct rule bare;
	if (to == RESET || (to == ERR && from != RESET))
		return &bare;
	for (int i = 0; i < COUNT(rules); i++)
		if (rules[i].from == from && rules[i].to == to)
			return &rules[i];
	return NULL;
}

static struct ibv_ah_attr address(int source, int destination) {
	struct ibv_ah_attr a = {.is_global = 1, .port_num = 1, .grh = {.sgid_index = source, .hop_limit = 64}};
	NEED(!ibv_query_gid(context, 1, destination, &a.grh.dgid));
	return a;
}

// attributes are all valid, so that only the mask decides.
static struct ibv_qp_attr attributes(int from, int to, uint32_t peer) {
	static struct ibv_ah_attr own;
	if (!own.is_global)
		own = address(gid_index, gid_index);
	return (struct ibv_qp_attr){
		.qp_state = to, .cur_qp_state = from, .path_mtu = IBV_MTU_1024, .qkey = 1, .dest_qp_num = peer, .cap = {1, 1, 1, 1, 0},
		.ah_attr = own, .alt_ah_attr = own, .port_num = 1, .alt_port_num = 1, .max_rd_atomic = 1, .max_dest_rd_atomic = 1,
		.min_rnr_timer = 12, .timeout = 18, .retry_cnt = 6, .rnr_retry = 7,
	};
}

static int modify(struct ibv_qp *qp, struct ibv_qp_attr a, int mask) { return ibv_modify_qp(qp, &a, mask); }

static struct ibv_qp_attr query(struct ibv_qp *qp) {
	struct ibv_qp_attr a;
	NEED(!ibv_query_qp(qp, &a, STATE, &(struct ibv_qp_init_attr){0}));
	return a;
}

static struct ibv_qp *create(int type, struct ibv_srq *srq) {
	struct ibv_qp *qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){
		.qp_type = types[type], .send_cq = cq, .recv_cq = cq, .srq = srq, .cap = {4, 4, 1, 1, 0},
	});
	NEED(qp);
	return qp;
}

static struct ibv_wc take(void) {
	struct ibv_wc wc;
	for (time_t end = time(NULL) + 30; ibv_poll_cq(cq, 1, &wc) != 1;)
		NEED(time(NULL) < end);
	return wc;
}

static void post_send(struct ibv_qp *qp, struct ibv_ah *ah, uint32_t key) {
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_SEND, .sg_list = &(struct ibv_sge){(uintptr_t)memory, 64, key}, .num_sge = 1, .wr.ud = {ah, qp->qp_num, 1},
	};
	NEED(!ibv_post_send(qp, &wr, &bad));
}

static void drain(struct ibv_qp *qp) {
	NEED(!modify(qp, attributes(RTS, SQD, 0), STATE));
	for (time_t end = time(NULL) + 30; query(qp).sq_draining;)
		NEED(time(NULL) < end);
}

static void fail_send(struct ibv_qp *qp) {
	struct ibv_ah_attr own = address(gid_index, gid_index);
	struct ibv_ah *ah = ibv_create_ah(pd, &own);
	NEED(ah);
	post_send(qp, ah, mr->lkey + 1);
	NEED(take().status == IBV_WC_LOC_PROT_ERR && !ibv_destroy_ah(ah));
}

// reach takes a QP in RESET to a state.
static struct ibv_qp *reach(struct ibv_qp *qp, int type, int state, uint32_t peer) {
	for (int to = INIT; to <= state && to <= RTS; to++)
		NEED(!modify(qp, attributes(to - 1, to, peer), STATE | find_rule(to - 1, to)->required[type]));
	if (state == SQD)
		drain(qp);
	else if (state == SQE)
		fail_send(qp);
	else if (state == ERR)
		NEED(!modify(qp, attributes(RTS, ERR, 0), STATE));
	return qp;
}

// try_move asks for one move, and leaves the QP in the state that it began in.
static void try_move(struct ibv_qp *qp, int type, int from, int to, int mask) {
	if (kernel && type == UC && mask & AV && from == SQD) // Linux adds IBV_QP_PORT, and then refuses that
		return;
	const struct rule *rule = find_rule(from, to);
	bool valid = rule && !(rule->required[type] & ~mask) && !(mask & ~(STATE | rule->required[type] | rule->optional[type]));
	int want = mask >= IBV_QP_DEST_QPN << 1 ? EOPNOTSUPP : valid ? 0 : EINVAL;
	int got = modify(qp, attributes(from, to, qp->qp_num), mask);
	int state = query(qp).qp_state;
	if (got != want || state != (got ? from : to)) {
		printf("type %d, from %d to %d, mask %#x: errno %d and state %d, want errno %d\n", types[type], from, to, mask, got, state, want);
		failures++;
	}
	if (got)
		return;
	if (state != RESET)
		NEED(!modify(qp, attributes(state, ERR, 0), STATE) && !modify(qp, attributes(ERR, RESET, 0), STATE));
	reach(qp, type, from, qp->qp_num);
}

// walk_from tries each move with its required attributes, with all that it takes, and with each bit flipped.
static void walk_from(int type, int from) {
	struct ibv_qp *qp = create(type, NULL);
	reach(qp, type, from, qp->qp_num);
	for (int to = RESET; to <= ERR; to++) {
		const struct rule *rule = find_rule(from, to);
		int required = rule ? rule->required[type] : 0;
		for (int state = to == from ? 0 : STATE; state <= STATE; state++) {
			try_move(qp, type, from, to, state | required);
			try_move(qp, type, from, to, state | required | (rule ? rule->optional[type] : 0));
			for (int bit = CUR; bit <= IBV_QP_RATE_LIMIT; bit <<= 1)
				try_move(qp, type, from, to, state | (required ^ bit));
		}
	}
	NEED(!ibv_destroy_qp(qp));
}

static void transitions(void) {
	for (int type = RC; type <= (kernel ? UD : RAW); type++)
		for (int from = RESET; from <= ERR; from++)
			if (from != SQE || (type != RC && !kernel))
				walk_from(type, from);
}

static void values(void) {
	struct ibv_qp *qp = reach(create(RC, NULL), RC, INIT, 0);
	struct ibv_port_attr port;
	NEED(!ibv_query_port(context, 1, &port));
	struct ibv_qp_attr a = attributes(INIT, RTR, qp->qp_num);
	int mask = STATE | PEER | READS_IN | RNR;
	a.ah_attr.grh.sgid_index = port.gid_tbl_len < 256 ? port.gid_tbl_len - 1 : 255; // an empty slot
	NEED(modify(qp, a, mask) == ENODATA && !ibv_create_ah(pd, &a.ah_attr) && errno == ENODATA);
	if (kernel)
		return;
	a.ah_attr.grh.sgid_index = 255; // beyond the table
	NEED(modify(qp, a, mask) == EINVAL && !ibv_create_ah(pd, &a.ah_attr) && errno == EINVAL);
	a.qp_state = IBV_QPS_INIT;
	a.pkey_index = port.pkey_tbl_len;
	NEED(modify(qp, a, PKEY) == EINVAL);
	qp = reach(create(RC, NULL), RC, RTS, qp->qp_num);
	NEED(modify(qp, attributes(SQD, RTS, 0), STATE | CUR) == EINVAL);
}

static void deliver(struct ibv_qp *from, struct ibv_qp *to) {
	struct ibv_recv_wr *bad, wr = {.sg_list = &(struct ibv_sge){(uintptr_t)memory + 64, 64, mr->lkey}, .num_sge = 1};
	NEED(!ibv_post_recv(to, &wr, &bad));
	post_send(from, NULL, mr->lkey);
	struct ibv_wc wc = take();
	NEED(wc.status == IBV_WC_SUCCESS && wc.qp_num == to->qp_num);
}

static void move_to(struct ibv_qp *qp, struct ibv_ah_attr route) {
	struct ibv_qp_attr a = attributes(SQD, SQD, 0);
	a.ah_attr = route;
	drain(qp);
	NEED(!modify(qp, a, STATE | AV) && query(qp).ah_attr.grh.sgid_index == route.grh.sgid_index);
	NEED(!modify(qp, attributes(SQD, RTS, 0), STATE));
}

// A QP hears only its peer's address, so a message shows that both ends have moved.
static void new_address(int type) {
	struct ibv_qp *a = create(type, NULL), *b = create(type, NULL);
	reach(a, type, RTS, b->qp_num);
	reach(b, type, RTS, a->qp_num);
	deliver(a, b);
	move_to(a, address(other_gid_index, gid_index));
	move_to(b, address(gid_index, other_gid_index));
	deliver(a, b);
	deliver(b, a);

	// This one begins with a peer that does not exist, at the far end of the cable.
	a = create(type, NULL);
	b = reach(create(type, NULL), type, RTS, a->qp_num);
	struct ibv_qp_attr wrong = attributes(INIT, RTR, b->qp_num);
	wrong.ah_attr.grh.dgid.raw[15] += 100;
	NEED(!modify(reach(a, type, INIT, 0), wrong, STATE | find_rule(INIT, RTR)->required[type]));
	NEED(!modify(a, attributes(RTR, RTS, 0), STATE | find_rule(RTR, RTS)->required[type]));
	move_to(a, address(gid_index, gid_index));
	move_to(a, wrong.ah_attr);
	move_to(a, address(gid_index, gid_index));
	deliver(a, b);
	deliver(b, a);
}

static void srq_limit(void) {
	struct ibv_srq *srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {4, 1, 0}});
	NEED(srq);
	struct ibv_recv_wr *bad, wr = {.sg_list = &(struct ibv_sge){(uintptr_t)memory + 64, 64, mr->lkey}, .num_sge = 1};
	NEED(!ibv_post_srq_recv(srq, &wr, &bad) && !ibv_post_srq_recv(srq, &wr, &bad));
	struct ibv_srq_attr a = {.srq_limit = 2};
	NEED(!ibv_modify_srq(srq, &a, IBV_SRQ_LIMIT) && !ibv_query_srq(srq, &a) && a.srq_limit == 2);
	struct ibv_qp *qp = create(RC, srq);
	post_send(reach(qp, RC, RTS, qp->qp_num), NULL, mr->lkey);
	NEED(take().status == IBV_WC_SUCCESS && !ibv_query_srq(srq, &a) && a.srq_limit == 0);
}

static void empty_regions(void) {
	struct ibv_mr *empty = ibv_reg_mr(pd, memory + 1, 0, IBV_ACCESS_LOCAL_WRITE);
	NEED(empty && empty->length == 0 && !ibv_dereg_mr(empty));
	NEED(!ibv_reg_mr(pd, memory, 0, IBV_ACCESS_LOCAL_WRITE) && errno == EINVAL);
	NEED(!ibv_reg_mr(pd, NULL, 0, IBV_ACCESS_LOCAL_WRITE) && errno == EINVAL);
}

static void *watch(void *channel) {
	struct pollfd p = {.fd = ((struct ibv_comp_channel *)channel)->fd, .events = POLLIN};
	return poll(&p, 1, 300) ? channel : NULL;
}

static void destroy_armed_cqs(void) {
	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
	pthread_t watcher;
	NEED(channel && !pthread_create(&watcher, NULL, watch, channel));
	for (int i = 0; i < 200; i++) {
		struct ibv_cq *armed = ibv_create_cq(context, 1, NULL, channel, 0);
		NEED(armed && !ibv_req_notify_cq(armed, 0) && !poll(NULL, 0, 1) && !ibv_destroy_cq(armed));
	}
	void *woken;
	NEED(!pthread_join(watcher, &woken) && !woken);
}

// An iWARP QP takes any mask, and only the connection manager moves it to RTS.
static void iwarp_moves(void) {
	struct ibv_qp *qp = create(RC, NULL);
	NEED(!modify(qp, attributes(RESET, INIT, 0), STATE));
	for (int bit = CUR; bit <= IBV_QP_DEST_QPN; bit <<= 1)
		NEED(modify(qp, attributes(INIT, INIT, 0), bit) == (bit == IBV_QP_ALT_PATH ? EINVAL : 0));
	NEED(modify(qp, attributes(INIT, INIT, 0), IBV_QP_RATE_LIMIT) == EOPNOTSUPP);
	NEED(!modify(qp, attributes(INIT, RTR, 0), STATE) && !modify(qp, attributes(RTR, SQD, 0), STATE));
	NEED(modify(qp, attributes(RTR, RTS, 0), STATE | PSN | RETRY) == EINVAL);
	NEED(!modify(qp, attributes(RTR, ERR, 0), STATE) && !modify(qp, attributes(ERR, RTS, 0), STATE));
	NEED(kernel || query(qp).qp_state == IBV_QPS_ERR);
	NEED(!modify(create(RC, NULL), attributes(RESET, ERR, 0), STATE));
}

int main(int argc, char **argv) {
	NEED(argc >= 4);
	gid_index = atoi(argv[2]);
	other_gid_index = atoi(argv[3]);
	kernel = argc > 4;
	for (struct ibv_device **d = ibv_get_device_list(NULL); d && *d; d++)
		if (!strcmp(ibv_get_device_name(*d), argv[1]))
			context = ibv_open_device(*d);
	NEED(context);
	pd = ibv_alloc_pd(context);
	cq = ibv_create_cq(context, 16, NULL, NULL, 0);
	NEED(pd && cq);
	mr = ibv_reg_mr(pd, memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE);
	NEED(mr);
	destroy_armed_cqs();
	if (context->device->transport_type == IBV_TRANSPORT_IWARP) {
		iwarp_moves();
	} else {
		transitions();
		values();
		srq_limit();
		empty_regions();
		if (!kernel) {
			new_address(RC);
			new_address(UC);
		}
	}
	return failures != 0;
}

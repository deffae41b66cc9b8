// The calls that only name or convert something.
#include "front.h"

#include <infiniband/sa.h>
#include <rdma/ib_user_sa.h>
#include <string.h>

#define COUNT(list) (sizeof list / sizeof *list)
#define NAME(names, value) ((unsigned)(value) < COUNT(names) && names[value] ? names[value] : "unknown")

// Scripts and tests look for these words, so they are those of libibverbs.
const char *ibv_port_state_str(enum ibv_port_state state) {
	static const char *const names[] = {"no state change (NOP)", "down", "init", "armed", "active", "active defer"};
	return NAME(names, state);
}

const char *ibv_node_type_str(enum ibv_node_type type) {
	static const char *const names[] = {
		[IBV_NODE_CA] = "InfiniBand channel adapter", "InfiniBand switch", "InfiniBand router", "iWARP NIC", "usNIC", "usNIC UDP", "unspecified",
	};
	return NAME(names, type);
}

const char *ibv_wc_status_str(enum ibv_wc_status status) {
	static const char *const names[] = {
		[IBV_WC_SUCCESS] = "success",
		[IBV_WC_LOC_LEN_ERR] = "local length error",
		[IBV_WC_LOC_QP_OP_ERR] = "local QP operation error",
		[IBV_WC_LOC_PROT_ERR] = "local protection error",
		[IBV_WC_WR_FLUSH_ERR] = "Work Request Flushed Error",
		[IBV_WC_MW_BIND_ERR] = "memory management operation error",
		[IBV_WC_BAD_RESP_ERR] = "bad response error",
		[IBV_WC_LOC_ACCESS_ERR] = "local access error",
		[IBV_WC_REM_INV_REQ_ERR] = "remote invalid request error",
		[IBV_WC_REM_ACCESS_ERR] = "remote access error",
		[IBV_WC_REM_OP_ERR] = "remote operation error",
		[IBV_WC_RETRY_EXC_ERR] = "transport retry counter exceeded",
		[IBV_WC_RNR_RETRY_EXC_ERR] = "RNR retry counter exceeded",
		[IBV_WC_LOC_EEC_OP_ERR] = "local EE context operation error",
		[IBV_WC_LOC_RDD_VIOL_ERR] = "local RDD violation error",
		[IBV_WC_REM_INV_RD_REQ_ERR] = "remote invalid RD request",
		[IBV_WC_REM_ABORT_ERR] = "aborted error",
		[IBV_WC_INV_EECN_ERR] = "invalid EE context number",
		[IBV_WC_INV_EEC_STATE_ERR] = "invalid EE context state",
		[IBV_WC_RESP_TIMEOUT_ERR] = "response timeout error",
		[IBV_WC_TM_ERR] = "TM error",
		[IBV_WC_TM_RNDV_INCOMPLETE] = "TM software rendezvous",
		[IBV_WC_FATAL_ERR] = "fatal error",
		[IBV_WC_GENERAL_ERR] = "general error",
	};
	return NAME(names, status);
}

const char *ibv_event_type_str(enum ibv_event_type event) {
	static const char *const names[] = {
		[IBV_EVENT_CQ_ERR] = "CQ error",
		[IBV_EVENT_QP_FATAL] = "local work queue catastrophic error",
		[IBV_EVENT_QP_REQ_ERR] = "invalid request local work queue error",
		[IBV_EVENT_QP_ACCESS_ERR] = "local access violation work queue error",
		[IBV_EVENT_COMM_EST] = "communication established",
		[IBV_EVENT_SQ_DRAINED] = "send queue drained",
		[IBV_EVENT_DEVICE_FATAL] = "local catastrophic error",
		[IBV_EVENT_PORT_ACTIVE] = "port active",
		[IBV_EVENT_PORT_ERR] = "port error",
		[IBV_EVENT_SRQ_ERR] = "SRQ catastrophic error",
		[IBV_EVENT_SRQ_LIMIT_REACHED] = "SRQ limit reached",
		[IBV_EVENT_QP_LAST_WQE_REACHED] = "last WQE reached",
		[IBV_EVENT_GID_CHANGE] = "GID table change",
		[IBV_EVENT_PATH_MIG] = "path migrated",
		[IBV_EVENT_PATH_MIG_ERR] = "path migration request error",
		[IBV_EVENT_LID_CHANGE] = "LID change",
		[IBV_EVENT_PKEY_CHANGE] = "P_Key change",
		[IBV_EVENT_SM_CHANGE] = "SM change",
		[IBV_EVENT_CLIENT_REREGISTER] = "client reregistration",
		[IBV_EVENT_WQ_FATAL] = "WQ fatal",
		[IBV_EVENT_WQ_FATAL + 1] = "Device link speed change",
	};
	return NAME(names, event);
}

EXPORT const char *ibv_wr_opcode_str(enum ibv_wr_opcode opcode) {
	enum { flush = 14, atomic_write };
	static const char *const names[] = {
		[IBV_WR_RDMA_WRITE] = "rdma-write",
		[IBV_WR_RDMA_WRITE_WITH_IMM] = "rdma-write-with-imm",
		[IBV_WR_SEND] = "send",
		[IBV_WR_SEND_WITH_IMM] = "send-with-imm",
		[IBV_WR_RDMA_READ] = "rdma-read",
		[IBV_WR_ATOMIC_CMP_AND_SWP] = "atomic-cmp-and-swp",
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = "atomic-fetch-and-add",
		[IBV_WR_LOCAL_INV] = "local-inv",
		[IBV_WR_BIND_MW] = "bind-mw",
		[IBV_WR_SEND_WITH_INV] = "send-with-inv",
		[IBV_WR_TSO] = "tso",
		[IBV_WR_DRIVER1] = "driver1",
		[flush] = "flush",
		[atomic_write] = "atomic-write",
	};
	return NAME(names, opcode);
}

// Each rate, as a multiple of 2.5 Gb/s if it has one, and in Mb/s.
static const struct {
	enum ibv_rate rate;
	int multiple, mbps;
} rates[] = {
	{IBV_RATE_2_5_GBPS, 1, 2500},     {IBV_RATE_5_GBPS, 2, 5000},       {IBV_RATE_10_GBPS, 4, 10000},
	{IBV_RATE_20_GBPS, 8, 20000},     {IBV_RATE_30_GBPS, 12, 30000},    {IBV_RATE_40_GBPS, 16, 40000},
	{IBV_RATE_60_GBPS, 24, 60000},    {IBV_RATE_80_GBPS, 32, 80000},    {IBV_RATE_120_GBPS, 48, 120000},
	{IBV_RATE_14_GBPS, -1, 14062},    {IBV_RATE_56_GBPS, -1, 56250},    {IBV_RATE_112_GBPS, -1, 112500},
	{IBV_RATE_168_GBPS, -1, 168750},  {IBV_RATE_25_GBPS, -1, 25781},    {IBV_RATE_100_GBPS, -1, 103125},
	{IBV_RATE_200_GBPS, -1, 206250},  {IBV_RATE_300_GBPS, -1, 309375},  {IBV_RATE_28_GBPS, 11, 28125},
	{IBV_RATE_50_GBPS, 20, 53125},    {IBV_RATE_400_GBPS, 160, 425000}, {IBV_RATE_600_GBPS, 240, 637500},
	{IBV_RATE_600_GBPS + 1, 320, 850000}, {IBV_RATE_600_GBPS + 2, 480, 1275000}, // older headers do not name these
};

#define CONVERT(result, name, argument, from, to, otherwise)      \
	result name(argument value) {                             \
		for (size_t i = 0; i < COUNT(rates); i++)         \
			if ((int)value > 0 && rates[i].from == value) \
				return rates[i].to;               \
		return otherwise;                                 \
	}

CONVERT(int, ibv_rate_to_mult, enum ibv_rate, rate, multiple, -1)
CONVERT(int, ibv_rate_to_mbps, enum ibv_rate, rate, mbps, -1)
CONVERT(enum ibv_rate, mult_to_ibv_rate, int, multiple, rate, IBV_RATE_MAX)
CONVERT(enum ibv_rate, mbps_to_ibv_rate, int, mbps, rate, IBV_RATE_MAX)

// librdmacm turns the kernel's structures into those of verbs with these.
#define SAME(field) to->field = from->field
#define BYTES(field) memcpy(&to->field, &from->field, sizeof to->field)

EXPORT void ibv_copy_ah_attr_from_kern(struct ibv_ah_attr *to, struct ib_uverbs_ah_attr *from) {
	BYTES(grh.dgid);
	SAME(grh.flow_label), SAME(grh.sgid_index), SAME(grh.hop_limit), SAME(grh.traffic_class);
	SAME(dlid), SAME(sl), SAME(src_path_bits), SAME(static_rate), SAME(is_global), SAME(port_num);
}

EXPORT void ibv_copy_qp_attr_from_kern(struct ibv_qp_attr *to, struct ib_uverbs_qp_attr *from) {
	ibv_copy_ah_attr_from_kern(&to->ah_attr, &from->ah_attr);
	ibv_copy_ah_attr_from_kern(&to->alt_ah_attr, &from->alt_ah_attr);
	to->cap = (struct ibv_qp_cap){from->max_send_wr, from->max_recv_wr, from->max_send_sge, from->max_recv_sge, from->max_inline_data};
	SAME(cur_qp_state), SAME(path_mtu), SAME(path_mig_state), SAME(qkey), SAME(rq_psn), SAME(sq_psn), SAME(dest_qp_num);
	SAME(qp_access_flags), SAME(pkey_index), SAME(alt_pkey_index), SAME(en_sqd_async_notify), SAME(sq_draining);
	SAME(max_rd_atomic), SAME(max_dest_rd_atomic), SAME(min_rnr_timer), SAME(port_num), SAME(timeout), SAME(retry_cnt);
	SAME(rnr_retry), SAME(alt_port_num), SAME(alt_timeout);
}

#define PATH_RECORD                                                                                          \
	BYTES(dgid), BYTES(sgid), SAME(dlid), SAME(slid), SAME(raw_traffic), SAME(flow_label), SAME(hop_limit), \
		SAME(traffic_class), SAME(reversible), SAME(numb_path), SAME(pkey), SAME(sl), SAME(mtu_selector), \
		SAME(mtu), SAME(rate_selector), SAME(rate), SAME(packet_life_time_selector),                  \
		SAME(packet_life_time), SAME(preference)

EXPORT void ibv_copy_path_rec_from_kern(struct ibv_sa_path_rec *to, struct ib_user_path_rec *from) { PATH_RECORD; }
EXPORT void ibv_copy_path_rec_to_kern(struct ib_user_path_rec *to, struct ibv_sa_path_rec *from) { PATH_RECORD; }

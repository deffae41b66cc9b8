// threads CASE mixes the work that C does by itself with work that needs Go.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>

#include "loop.h"

// A stream is one thread's messages on one QP, which is connected to itself. The last stream's QP comes and goes.
enum { workers = 3, shared_qps = 2, guest = workers * shared_qps, streams, credit = 4, depth = workers * credit };
enum { messages = 100000, room = 512, guest_messages = 40 };

struct message {
	uint32_t stream, number;
	unsigned char fill[room - 8];
};

// The ID of a receive is its place among those of its QP.
struct queue {
	struct end e;
	struct ibv_mr *mr;
	struct message *in, *out;
	pthread_mutex_t posting;
	uint64_t posted;
};

struct stream {
	struct queue *queue;
	atomic_uint sent, completed, received;
	atomic_uchar completions[messages];
	_Atomic uint64_t places[messages]; // This is one more than the place of the receive that took a message.
};

static struct end e;
static struct ibv_cq *cqs[2];
static struct queue queues[shared_qps + 1];
static struct stream all[streams];
static atomic_int working = workers;

static uint32_t length_of(uint32_t number) { return (uint32_t[]){8, 32, 96, 97, 200, room, 9}[number % 7]; }

// A receive's buffer is in the top bits of its ID.
static void post_receive(struct queue *q, uint64_t buffer) {
	pthread_mutex_lock(&q->posting);
	struct ibv_sge sge = {(uintptr_t)&q->in[buffer], room, q->mr->lkey};
	struct ibv_recv_wr wr = {.wr_id = (uint64_t)(q - queues) << 56 | buffer << 48 | q->posted++, .sg_list = &sge, .num_sge = 1}, *bad;
	WANT(!ibv_post_recv(q->e.qp, &wr, &bad));
	pthread_mutex_unlock(&q->posting);
}

static void open_queue(struct queue *q, struct ibv_cq *send_cq, struct ibv_cq *recv_cq) {
	struct ibv_qp_init_attr init = {.send_cq = send_cq, .recv_cq = recv_cq, .qp_type = IBV_QPT_RC, .cap = {depth, depth, 1, 1, 96}, .sq_sig_all = 1};
	q->in = (struct message *)map();
	q->out = q->in + depth;
	WANT((q->e.qp = ibv_create_qp(e.pd, &init)) && (q->mr = ibv_reg_mr(e.pd, q->in, size, rights)));
	connect_to(&q->e, q->e.qp->qp_num);
	for (int i = 0; i < depth; i++)
		post_receive(q, i);
}

static void take(const struct ibv_wc *wc) {
	WANT(wc->status == IBV_WC_SUCCESS);
	if (wc->opcode == IBV_WC_SEND) {
		struct stream *s = &all[wc->wr_id >> 32];
		WANT(wc->qp_num == s->queue->e.qp->qp_num && !s->completions[(uint32_t)wc->wr_id]++);
		s->completed++;
		return;
	}
	struct queue *q = &queues[wc->wr_id >> 56];
	uint64_t buffer = wc->wr_id >> 48 & 0xff;
	const struct message *m = &q->in[buffer];
	WANT(wc->opcode == IBV_WC_RECV && m->stream < streams && m->number < messages && wc->byte_len == length_of(m->number));
	for (uint32_t i = 0; i < wc->byte_len - 8; i++)
		WANT(m->fill[i] == (unsigned char)(m->number + i));
	struct stream *s = &all[m->stream];
	WANT(s->queue == q && !atomic_exchange(&s->places[m->number], (wc->wr_id & 0xffffffff) + 1));
	post_receive(q, buffer);
	s->received++;
}

static void poll_both(unsigned *seed) {
	for (int i = 0; i < 2; i++) {
		struct ibv_wc wcs[8];
		int n = ibv_poll_cq(cqs[i], 1 + rand_r(seed) % 8, wcs);
		WANT(n >= 0);
		for (int j = 0; j < n; j++)
			take(&wcs[j]);
	}
}

// advance sends a stream's next message if it may, and reports whether those before end have all arrived.
static int advance(int index, uint32_t end) {
	struct stream *s = &all[index];
	uint32_t number = s->sent;
	int has_credit = number < credit || (s->completions[number - credit] && s->places[number - credit]);
	if (number < end && has_credit) {
		struct message *m = &s->queue->out[index * credit + number % credit];
		m->stream = index, m->number = number;
		for (size_t i = 0; i < sizeof m->fill; i++)
			m->fill[i] = number + i;
		struct ibv_sge sge = {(uintptr_t)m, length_of(number), s->queue->mr->lkey};
		struct ibv_send_wr wr = {.wr_id = (uint64_t)index << 32 | number, .opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = 1}, *bad;
		wr.send_flags = sge.length <= 96 && number % 2 ? IBV_SEND_INLINE : 0;
		WANT(!ibv_post_send(s->queue->e.qp, &wr, &bad));
		s->sent++;
	}
	return s->completed == end && s->received == end;
}

static void *work(void *argument) {
	unsigned index = (uintptr_t)argument, seed = index;
	for (int done = 0; done < shared_qps; poll_both(&seed)) {
		done = 0;
		for (int i = 0; i < shared_qps; i++)
			done += advance(index * shared_qps + i, messages);
	}
	working--;
	return NULL;
}

static void check_order(const struct stream *s) {
	for (uint32_t i = 1; i < s->sent; i++)
		WANT(s->places[i - 1] && s->places[i - 1] < s->places[i]);
}

// visit makes a QP and a region on the shared CQs, warms them, and destroys them while others poll.
static void visit(unsigned *seed) {
	struct queue *q = &queues[shared_qps];
	struct stream *s = &all[guest];
	open_queue(q, cqs[rand_r(seed) % 2], cqs[rand_r(seed) % 2]);
	while (!advance(guest, guest_messages))
		poll_both(seed);
	check_order(s);
	WANT(!ibv_resize_cq(cqs[rand_r(seed) % 2], 128 + rand_r(seed) % 128));
	WANT(!ibv_dereg_mr(q->mr) && !ibv_destroy_qp(q->e.qp) && !munmap(q->in, size));
	memset(s, 0, sizeof *s);
	s->queue = q;
}

static void shared(void) {
	e = open_end();
	for (int i = 0; i < 2; i++)
		WANT(cqs[i] = ibv_create_cq(e.context, 128, NULL, NULL, 0));
	for (int i = 0; i <= shared_qps; i++)
		pthread_mutex_init(&queues[i].posting, NULL);
	open_queue(&queues[0], cqs[0], cqs[0]);
	open_queue(&queues[1], cqs[0], cqs[1]);
	for (int i = 0; i < streams; i++)
		all[i].queue = &queues[i == guest ? shared_qps : i % shared_qps];
	pthread_t threads[workers];
	for (uintptr_t i = 0; i < workers; i++)
		WANT(!pthread_create(&threads[i], NULL, work, (void *)i));
	unsigned seed = workers, visits = 0;
	for (; working; visits++)
		visit(&seed);
	for (int i = 0; i < workers; i++)
		WANT(!pthread_join(threads[i], NULL));
	for (int i = 0; i < guest; i++)
		check_order(&all[i]);
	printf("%u QPs came and went\n", visits);
}

// A bind takes a place in the send queue, and none in the lane.
static void windows_between_sends(void) {
	e = open_end();
	struct ibv_cq *send_cq = e.cq, *recv_cq = ibv_create_cq(e.context, 64, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {.send_cq = send_cq, .recv_cq = recv_cq, .qp_type = IBV_QPT_RC, .cap = {8, 8, 1, 1, 0}, .sq_sig_all = 1};
	struct ibv_mw *mw = ibv_alloc_mw(e.pd, IBV_MW_TYPE_1);
	WANT(mw && (e.qp = ibv_create_qp(e.pd, &init)) && (e.mr = ibv_reg_mr(e.pd, e.memory, size, rights | IBV_ACCESS_MW_BIND)));
	connect_to(&e, e.qp->qp_num);
	for (int round = 0; round < 300; round++) {
		struct ibv_sge sge = {(uintptr_t)e.memory, 8, e.mr->lkey};
		uint64_t bind_at = round % 3;
		for (uint64_t id = 0; id < 3; id++) {
			struct ibv_mw_bind bind = {id, IBV_SEND_SIGNALED, {e.mr, sge.addr, 64, IBV_ACCESS_REMOTE_READ}};
			struct ibv_recv_wr receive = {.sg_list = &sge, .num_sge = 1}, *bad_receive;
			struct ibv_send_wr send = {.wr_id = id, .opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = 1}, *bad;
			if (id == bind_at)
				WANT(!ibv_bind_mw(e.qp, mw, &bind));
			else
				WANT(!ibv_post_recv(e.qp, &receive, &bad_receive) && !ibv_post_send(e.qp, &send, &bad));
		}
		for (int i = 0; i < 2; i++)
			WANT(completion(&(struct end){.cq = recv_cq}) == IBV_WC_SUCCESS);
		for (uint64_t id = 0; id < 3; id++) {
			struct ibv_wc wc;
			while (!ibv_poll_cq(send_cq, 1, &wc)) {
			}
			WANT(wc.status == IBV_WC_SUCCESS && wc.wr_id == id);
			WANT(wc.opcode == (id == bind_at ? IBV_WC_BIND_MW : IBV_WC_SEND));
		}
	}
}

static void post_small(struct end *own, int sends) {
	struct ibv_sge sge = {(uintptr_t)own->memory + 64 * sends, 8, own->mr->lkey};
	struct ibv_recv_wr receive = {.sg_list = &sge, .num_sge = 1}, *bad_receive;
	struct ibv_send_wr send = {.opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = 1}, *bad;
	WANT(!(sends ? ibv_post_send(own->qp, &send, &bad) : ibv_post_recv(own->qp, &receive, &bad_receive)));
}

static enum ibv_wc_opcode next_opcode(struct end *own) {
	struct ibv_wc wc;
	while (!ibv_poll_cq(own->cq, 1, &wc)) {
	}
	WANT(wc.status == IBV_WC_SUCCESS);
	return wc.opcode;
}

enum { exchanges = 200000 };

static void *echo(void *own) {
	for (int i = 0; i < exchanges; i++) {
		WANT(next_opcode(own) == IBV_WC_RECV);
		post_small(own, 0);
		post_small(own, 1);
		WANT(next_opcode(own) == IBV_WC_SEND);
	}
	return NULL;
}

// A message completes before the reply to it, even if both come in the middle of a poll.
static void replies(void) {
	struct end a = open_end(), b = open_end();
	connect_to(&a, b.qp->qp_num);
	connect_to(&b, a.qp->qp_num);
	post_small(&b, 0);
	pthread_t thread;
	WANT(!pthread_create(&thread, NULL, echo, &b));
	for (int i = 0; i < exchanges; i++) {
		post_small(&a, 0);
		post_small(&a, 1);
		WANT(next_opcode(&a) == IBV_WC_SEND && next_opcode(&a) == IBV_WC_RECV);
	}
	WANT(!pthread_join(thread, NULL));
}

int main(int count, char **words) {
	static const struct test_case cases[] = {{"shared", shared}, {"replies", replies}, {"windows-between-sends", windows_between_sends}, {}};
	alarm(60);
	return run_case(count, words, cases);
}

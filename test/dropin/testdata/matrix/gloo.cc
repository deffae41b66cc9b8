// gloo RANK adds up 262,144 numbers with the other rank on Gloo's ibverbs transport, and checks every sum.
#include <cstdio>
#include <numeric>
#include <string>

#include <gloo/allreduce_ring.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

int main(int, char **words) {
	const int rank = std::stoi(words[1]), count = 1 << 18;
	auto device = gloo::transport::ibverbs::CreateDevice({"", 1, 0}); // with no name, Gloo chooses
	auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
	gloo::rendezvous::FileStore store(".");
	context->connectFullMesh(store, device);

	std::vector<int> numbers(count);
	gloo::AllreduceRing<int> allreduce(context, {numbers.data()}, count);
	int ours = 0, theirs = 0;
	const int slot = context->nextSlot();
	auto farewell = context->getPair(1 - rank)->createSendBuffer(slot, &ours, sizeof ours);
	auto answer = context->getPair(1 - rank)->createRecvBuffer(slot, &theirs, sizeof theirs);
	int wrong = 0;
	for (int round = 0; round < 32; round++) {
		std::iota(numbers.begin(), numbers.end(), round + rank);
		allreduce.run();
		for (int i = 0; i < count; i++)
			wrong += numbers[i] != 2 * (i + round) + 1;
	}
	// Gloo's algorithms do not wait for their last send, yet abort if they are destroyed before it completes.
	farewell->send();
	farewell->waitSend();
	answer->waitRecv();
	std::printf("rank %d of 2: %d wrong\n", rank, wrong);
	return wrong != 0;
}

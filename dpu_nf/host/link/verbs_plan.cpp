#include "host/link/verbs_plan.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>

#include "base/errors.hpp"
#include "host/link/link.hpp"

namespace margay::nf {

VerbsPlan plan_verbs(const config::Rdma& wanted, const VerbsFacts& facts) {
  constexpr unsigned kMostThatRdmaCmCarries = 254;  // One byte, in which 255 means "the device's limit".
  const VerbsPlan plan{
      .mlx5dv = wanted.mlx5dv && facts.mlx5,
      // After an error every work request completes, signalled or not, and an overrun kills the queue.
      .send_queue = std::min({wanted.send_queue, facts.max_send_queue, facts.max_completions}),
      // mlx5 keeps its logarithm, which Linux rounds down before 6.12 and up from then on. An end that sent
      // more READs than the other answers would break the link.
      .read_depth = std::bit_floor(std::min({wanted.read_depth.value_or(kMostThatRdmaCmCarries),
                                             facts.max_reads_sent, facts.max_reads_at_host})),
      .pieces = wanted.gather ? std::min(facts.max_pieces, kMaxPieces) : 1};
  if (plan.read_depth == 0) {
    throw Error{"the {} RDMA device does no READs, which margay needs",
                facts.max_reads_sent == 0 ? "DPU's" : "host's"};
  }
  if (plan.send_queue < kMinSendQueue) {
    throw Error{"the RDMA device's queues hold {} work requests, and margay needs {}", plan.send_queue,
                kMinSendQueue};
  }
  return plan;
}

QueueSize fit_queue(QueueSize wanted, const std::function<int(QueueSize)>& create) {
  for (QueueSize size = wanted;;) {
    const int refusal = create(size);
    if (refusal == 0) return size;
    if (size.inline_bytes > 0) {
      size.inline_bytes /= 2;
    } else if (refusal == EINVAL && size.depth / 2 >= kMinSendQueue) {
      size = {size.depth / 2, wanted.inline_bytes};
    } else {
      return size;
    }
  }
}

}  // namespace margay::nf

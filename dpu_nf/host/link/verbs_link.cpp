#include "host/link/verbs_link.hpp"

#include <algorithm>
#include <array>

namespace margay::nf {
namespace {

/// The counters of 32 workers. Inline room widens every entry of the send queue, and more would seldom be
/// used.
constexpr std::size_t kMostInlineBytes = 256;
/// mlx5 may deliver a READ of up to this size only inside its completion, so such a READ must have one.
constexpr std::uint32_t kMostScatteredBytes = 64;
constexpr std::uint64_t kEndsChain = 1;
constexpr unsigned kCounterArrays = 2 + kMaxChains;

Extent counters_in(std::uint64_t array_at, WorkerRange range) {
  return {array_at + range.first * sizeof(ring::Counter),
          static_cast<std::uint32_t>(range.count * sizeof(ring::Counter))};
}

}  // namespace

VerbsLink::VerbsLink(ibv_pd& domain, const ibv_mr& mirror, const ring::LinkLayout& layout,
                     const control::VerbsAccess& remote, const VerbsPlan& plan)
    : mirror_{mirror},
      remote_{remote},
      published_at_{layout.published_at},
      done_at_{layout.done_at},
      workers_{layout.workers.size()},
      counters_{Mapping::anonymous(kCounterArrays * workers_ * sizeof(ring::Counter))},
      counters_registration_{
          verbs::register_memory(domain, counters_.data(), counters_.size(), IBV_ACCESS_LOCAL_WRITE)},
      queue_{domain, plan,
             static_cast<unsigned>(std::min(workers_ * sizeof(ring::Counter), kMostInlineBytes))},
      requests_(queue_.depth()),
      pieces_(queue_.depth()) {
  if (layout.counter_stride != sizeof(ring::Counter)) throw Error{"the host's counters are not packed"};
}

std::span<ring::Counter> VerbsLink::counter_array(unsigned index) const {
  return {reinterpret_cast<ring::Counter*>(counters_.data()) + index * workers_, workers_};
}

ibv_send_wr& VerbsLink::append(ibv_wr_opcode opcode, const void* local, std::uint32_t lkey, Extent remote) {
  ibv_sge& piece = pieces_[appended_] = {reinterpret_cast<std::uintptr_t>(local), remote.bytes, lkey};
  ibv_send_wr& request = requests_[appended_++];
  request.next = requests_.data() + appended_;
  request.sg_list = &piece;
  request.num_sge = 1;
  request.opcode = opcode;
  request.wr_id = 0;
  request.send_flags =
      opcode == IBV_WR_RDMA_READ && remote.bytes <= kMostScatteredBytes ? IBV_SEND_SIGNALED : 0;
  request.wr.rdma = {remote_.address + remote.offset, remote_.rkey};
  return request;
}

void VerbsLink::append_publish(WorkerRange range, std::span<const ring::Counter> published) {
  const Extent remote = counters_in(published_at_, range);
  const auto values = published.subspan(range.first, range.count);
  if (remote.bytes <= queue_.inline_bytes()) {
    append(IBV_WR_RDMA_WRITE, values.data(), 0, remote).send_flags = IBV_SEND_INLINE;
    return;
  }
  // The NIC reads its source late, and again on a retransmission. From the live array it could announce
  // a batch that a later chain has yet to write.
  const std::span<ring::Counter> copy = counter_array(2 + chains_posted_ % kMaxChains);
  std::ranges::copy(values, copy.begin());
  append(IBV_WR_RDMA_WRITE, copy.data(), counters_registration_->lkey, remote);
}

void VerbsLink::post(const Chain& chain, std::span<const ring::Counter> published) {
  appended_ = 0;
  const std::uint32_t counters_key = counters_registration_->lkey;
  for (const Extent batch : chain.writes)
    append(IBV_WR_RDMA_WRITE, image() + batch.offset, mirror_.lkey, batch);
  if (chain.flush) {
    // A READ of no bytes touches no memory, and so flushes nothing.
    append(IBV_WR_RDMA_READ, counter_array(1).data(), counters_key, {chain.writes.back().offset, 1});
  }
  if (chain.publish.count > 0) append_publish(chain.publish, published);
  for (const Extent batch : chain.reads)
    append(IBV_WR_RDMA_READ, image() + batch.offset, mirror_.lkey, batch);
  if (chain.poll.count > 0) {
    append(IBV_WR_RDMA_READ, &counter_array(0)[chain.poll.first], counters_key,
           counters_in(done_at_, chain.poll));
  }

  ibv_send_wr& last = requests_[appended_ - 1];
  last.next = nullptr;
  last.wr_id = kEndsChain;
  last.send_flags |= IBV_SEND_SIGNALED;
  ++chains_posted_;
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(&queue_.queue_pair(), requests_.data(), &refused) != 0) {
    failure_ = "the RDMA device refused a work request";
  }
}

Link::Progress VerbsLink::poll() {
  std::array<ibv_wc, kMaxChains> completions;  // NOLINT(*-member-init): ibv_poll_cq fills what it reports
  const int count =
      ibv_poll_cq(&queue_.completions(), static_cast<int>(completions.size()), completions.data());
  if (count < 0) return {.failure = "the RDMA completion queue failed"};
  Progress progress{.failure = failure_};
  for (const ibv_wc& completion : std::span{completions}.first(static_cast<std::size_t>(count))) {
    if (completion.status != IBV_WC_SUCCESS) {
      progress.failure = ibv_wc_status_str(completion.status);
      break;
    }
    if (completion.wr_id == kEndsChain) ++progress.chains;
  }
  return progress;
}

}  // namespace margay::nf

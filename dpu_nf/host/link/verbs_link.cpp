#include "host/link/verbs_link.hpp"

#include <algorithm>
#include <array>

namespace margay::nf {
namespace {

/// The counters of 32 workers, or an express request of 96 bytes. Inline room widens every entry of the send
/// queue, and more would seldom be used.
constexpr unsigned kMostInlineBytes = 256;
/// mlx5 may deliver a READ of up to this size only inside its completion, so such a READ must have one.
constexpr std::uint32_t kMostScatteredBytes = 64;
constexpr std::uint64_t kEndsChain = 1;
constexpr unsigned kCounterArrays = 2 + kMaxChains;
constexpr std::size_t kLandingBytes = std::size_t{kMaxLooks} * ring::kMaxSlotBytes;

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
      own_{Mapping::anonymous(kLandingBytes + kCounterArrays * workers_ * sizeof(ring::Counter))},
      own_registration_{verbs::register_memory(domain, own_.data(), own_.size(), IBV_ACCESS_LOCAL_WRITE)},
      queue_{domain, plan, kMostInlineBytes},
      requests_(queue_.depth()),
      pieces_(queue_.depth()) {
  if (layout.counter_stride != sizeof(ring::Counter)) throw Error{"the host's counters are not packed"};
}

void VerbsLink::gather_from(ibv_pd& domain, PacketMemory memory) {
  std::vector<verbs::MemoryRegion> regions;
  for (const std::span<std::byte> each : memory)
    regions.push_back(verbs::register_memory(domain, each.data(), each.size(), 0));
  gatherable_ = std::move(regions);
  pieces_.resize(std::size_t{queue_.depth()} * queue_.pieces());
}

unsigned VerbsLink::most_pieces() const { return gatherable_.empty() ? 0 : queue_.pieces(); }

const ibv_mr* VerbsLink::region_of(Piece piece) const {
  for (const verbs::MemoryRegion& region : gatherable_) {
    const std::uintptr_t at =
        reinterpret_cast<std::uintptr_t>(piece.data()) - reinterpret_cast<std::uintptr_t>(region->addr);
    if (at < region->length && piece.size() <= region->length - at) return region.get();
  }
  return nullptr;
}

void VerbsLink::halt() {
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_ERR;
  // It can fail only on a device that has stopped already.
  static_cast<void>(ibv_modify_qp(&queue_.queue_pair(), &state, IBV_QP_STATE));
}

std::span<ring::Counter> VerbsLink::counter_array(unsigned index) const {
  return {reinterpret_cast<ring::Counter*>(own_.data() + kLandingBytes) + index * workers_, workers_};
}

ibv_send_wr& VerbsLink::append(ibv_wr_opcode opcode, const void* local, std::uint32_t lkey, Extent remote) {
  ibv_sge& piece = pieces_[pieces_used_++] = {reinterpret_cast<std::uintptr_t>(local), remote.bytes, lkey};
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

void VerbsLink::append_write(Extent remote, std::span<const Piece> pieces) {
  ibv_send_wr& request = append(IBV_WR_RDMA_WRITE, image() + remote.offset, mirror_.lkey, remote);
  if (pieces.empty()) {
    // That spares the NIC a read of our memory before it can send.
    if (remote.bytes <= queue_.inline_bytes()) request.send_flags = IBV_SEND_INLINE;
    return;
  }
  --pieces_used_;
  request.num_sge = static_cast<int>(pieces.size());
  for (const Piece piece : pieces) {
    const ibv_mr* region = region_of(piece);
    pieces_[pieces_used_++] = {reinterpret_cast<std::uintptr_t>(piece.data()),
                               static_cast<std::uint32_t>(piece.size()),
                               (region != nullptr ? *region : mirror_).lkey};
  }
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
  append(IBV_WR_RDMA_WRITE, copy.data(), own_registration_->lkey, remote);
}

void VerbsLink::post(const Chain& chain, std::span<const ring::Counter> published) {
  appended_ = pieces_used_ = 0;
  const std::uint32_t own_key = own_registration_->lkey;
  std::span<const Piece> pieces = chain.pieces;
  for (const Extent write : chain.writes) {
    append_write(write, pieces.first(write.pieces));
    pieces = pieces.subspan(write.pieces);
  }
  if (chain.flush) {
    // A READ of no bytes touches no memory, and so flushes nothing.
    append(IBV_WR_RDMA_READ, counter_array(1).data(), own_key, {chain.writes.back().offset, 1});
  }
  if (chain.publish.count > 0) append_publish(chain.publish, published);
  for (const Extent batch : chain.reads)
    append(IBV_WR_RDMA_READ, image() + batch.offset, mirror_.lkey, batch);
  for (const Look& look : chain.looks) append(IBV_WR_RDMA_READ, look.to, own_key, look.slot);
  if (chain.poll.count > 0) {
    append(IBV_WR_RDMA_READ, &counter_array(0)[chain.poll.first], own_key, counters_in(done_at_, chain.poll));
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

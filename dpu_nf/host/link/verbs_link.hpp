#pragma once

#include <vector>

#include "base/mapping.hpp"
#include "control/messages.hpp"
#include "host/link/link.hpp"
#include "host/link/send_queue.hpp"

namespace margay::nf {

/// A link over one RC queue pair. Batches are staged in, and read back into, a mirror of the region.
class VerbsLink final : public Link {
 public:
  /// `mirror` is shared with the connection's other links, which use other parts of it.
  VerbsLink(ibv_pd& domain, const ibv_mr& mirror, const ring::LinkLayout& layout,
            const control::VerbsAccess& remote, const VerbsPlan& plan);

  /// Lets it gather from that memory, which must outlive it. Call it before the link is used.
  void gather_from(ibv_pd& domain, PacketMemory memory);

  [[nodiscard]] const SendQueue& send_queue() const { return queue_; }

  [[nodiscard]] std::byte* image() override { return static_cast<std::byte*>(mirror_.addr); }
  [[nodiscard]] std::byte* landing() override { return own_.data(); }
  [[nodiscard]] unsigned most_pieces() const override;
  [[nodiscard]] bool can_gather(Piece piece) const override { return region_of(piece) != nullptr; }
  void halt() override;
  [[nodiscard]] unsigned send_queue_depth() const override { return queue_.depth(); }
  [[nodiscard]] std::span<const ring::Counter> done() const override { return counter_array(0); }
  void post(const Chain& chain, std::span<const ring::Counter> published) override;
  Progress poll() override;

 private:
  /// Array 0 receives `done`, array 1 the flush, and each one after that is a chain's copy of `published`.
  [[nodiscard]] std::span<ring::Counter> counter_array(unsigned index) const;
  ibv_send_wr& append(ibv_wr_opcode opcode, const void* local, std::uint32_t lkey, Extent remote);
  [[nodiscard]] const ibv_mr* region_of(Piece piece) const;
  void append_write(Extent remote, std::span<const Piece> pieces);
  void append_publish(WorkerRange range, std::span<const ring::Counter> published);

  const ibv_mr& mirror_;
  control::VerbsAccess remote_;
  std::uint64_t published_at_;
  std::uint64_t done_at_;
  std::size_t workers_;
  Mapping own_;  ///< The landing, and then the counters' arrays.
  verbs::MemoryRegion own_registration_;
  std::vector<verbs::MemoryRegion> gatherable_;
  SendQueue queue_;

  std::vector<ibv_send_wr> requests_;
  std::vector<ibv_sge> pieces_;
  unsigned appended_ = 0;
  unsigned pieces_used_ = 0;
  unsigned chains_posted_ = 0;
  const char* failure_ = nullptr;
};

}  // namespace margay::nf

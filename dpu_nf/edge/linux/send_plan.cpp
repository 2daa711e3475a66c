#include "edge/linux/send_plan.hpp"

#include <cassert>

namespace margay::nf {
namespace {

/// UDP_MAX_SEGMENTS, before Linux 6.9 doubled it.
constexpr std::uint32_t kMostSegments = 64;

bool same_way(const ReturnPath& one, const ReturnPath& other) {
  return one.socket == other.socket && one.asked == other.asked &&
         one.peer.endpoint() == other.peer.endpoint() && one.peer.interface() == other.peer.interface() &&
         one.interface == other.interface;
}

bool can_follow(const SegmentRun& run, std::uint32_t bytes) {
  const bool ended_short = run.bytes != run.datagrams * run.segment_bytes;
  return bytes > 0 && bytes <= run.segment_bytes && !ended_short && run.datagrams < kMostSegments &&
         run.bytes + bytes <= ring::kMaxBody && run.segment_bytes <= run.path.socket->longest_segment;
}

}  // namespace

std::uint16_t SendPlan::place(const ReturnPath& path, std::uint32_t bytes) {
  if (run_count_ > 0 && runs_[run_count_ - 1].path.socket->service != path.socket->service)
    first_of_service_ = run_count_;
  std::uint16_t& newest = newest_[path.peer.endpoint().flow() * 0x9E3779B97F4A7C15U >> (64 - kSlotBits)];
  if (newest >= first_of_service_ && newest < run_count_) {
    if (SegmentRun& run = runs_[newest]; same_way(run.path, path) && can_follow(run, bytes)) {
      run.bytes += bytes;
      ++run.datagrams;
      return newest;
    }
  }
  runs_[run_count_] = {.path = path, .bytes = bytes, .segment_bytes = bytes, .datagrams = 1};
  return newest = run_count_++;
}

std::span<SegmentRun> SendPlan::arrange(std::span<const Send> sends) {
  assert(sends.size() <= kMostSends);
  run_count_ = first_of_service_ = 0;
  std::array<std::uint16_t, kMostSends> run_of;  // NOLINT(*-member-init): filled before it is read
  for (std::size_t i = 0; i < sends.size(); ++i) {
    const Send& send = sends[i];
    const ReturnPath& path =
        send.to == kToSender ? static_cast<const Datagram*>(send.handle)->path : collectors_[send.to];
    run_of[i] = place(path, static_cast<std::uint32_t>(send.size()));
  }

  const auto runs = std::span{runs_}.first(run_count_);
  std::byte* end = memory_.data();
  for (SegmentRun& run : runs) run.data = std::exchange(end, end + std::exchange(run.bytes, 0));
  for (std::size_t i = 0; i < sends.size(); ++i) {
    const Send& send = sends[i];
    SegmentRun& run = runs[run_of[i]];
    std::byte* to = run.data + run.bytes;
    if (send.header_bytes > 0) std::memcpy(to, send.header.data(), send.header_bytes);
    if (!send.body.empty()) std::memcpy(to + send.header_bytes, send.body.data(), send.body.size());
    run.bytes += static_cast<std::uint32_t>(send.size());
  }
  return runs;
}

}  // namespace margay::nf

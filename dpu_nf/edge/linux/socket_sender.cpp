#include "edge/linux/socket_sender.hpp"

#include <netinet/udp.h>

#include <algorithm>

namespace margay::nf {
namespace {

template <class Value>
void add_control(msghdr& header, int level, int type, const Value& value) {
  auto* note =
      reinterpret_cast<cmsghdr*>(static_cast<std::byte*>(header.msg_control) + header.msg_controllen);
  note->cmsg_len = CMSG_LEN(sizeof value);
  note->cmsg_level = level;
  note->cmsg_type = type;
  std::memcpy(CMSG_DATA(note), &value, sizeof value);
  header.msg_controllen += CMSG_SPACE(sizeof value);
}

void name_source(msghdr& header, const ReturnPath& path) {
  if (path.asked.is_v4()) {
    add_control(header, IPPROTO_IP, IP_PKTINFO, in_pktinfo{0, {htonl(path.asked.as_v4())}, {}});
  } else {
    add_control(header, IPPROTO_IPV6, IPV6_PKTINFO,
                in6_pktinfo{std::bit_cast<in6_addr>(path.asked.bytes()), path.interface});
  }
}

}  // namespace

SendProgress SocketSender::send(std::span<const Send> sends, Time now) {
  if (!sends.empty()) held_ = plan_.arrange(sends);
  SendProgress progress;
  while (!held_.empty()) {
    UdpSocket& socket = *held_.front().path.socket;
    if (!advance(progress)) [[unlikely]] {
      if (!full_since_) full_since_ = now;
      if (now - *full_since_ < kPatience) break;
      socket.stalled = true;
      continue;
    }
    full_since_.reset();
    // The caller takes the losses to be the last. That is right only while they are all one service's.
    if (progress.lost > 0 && !held_.empty() && held_.front().path.socket->service != socket.service) break;
  }
  return progress;
}

void SocketSender::send_or_drop(std::span<const Send> sends) {
  if (!held_.empty()) return;
  SendProgress uncounted;
  while (!sends.empty()) {
    const std::size_t count = std::min(sends.size(), SendPlan::kMostSends);
    held_ = plan_.arrange(sends.first(count));
    sends = sends.subspan(count);
    while (!held_.empty()) {
      if (!advance(uncounted)) held_ = held_.subspan(1);
    }
  }
}

bool SocketSender::advance(SendProgress& progress) {
  const SegmentRun& first = held_.front();
  UdpSocket& socket = *first.path.socket;
  const auto other =
      std::ranges::find_if(held_, [&](const SegmentRun& run) { return run.path.socket != &socket; });
  if (const int taken = offer({held_.begin(), other}); taken > 0) [[likely]] {
    for (const SegmentRun& run : held_.first(static_cast<std::size_t>(taken))) progress.sent += run.datagrams;
    held_ = held_.subspan(static_cast<std::size_t>(taken));
    socket.stalled = false;
    return true;
  }
  const int cause = errno;
  if (cause == EAGAIN && !socket.stalled) return false;
  const bool refused_its_size = cause == EIO || cause == EINVAL || cause == EMSGSIZE;
  if (refused_its_size && socket.allow_fragments()) return true;
  if (refused_its_size && first.datagrams > 1) {
    send_singly(first, cause, progress);
  } else {
    progress.lost += first.datagrams;
  }
  held_ = held_.subspan(1);
  return true;
}

/// Linux will not cut segments that outgrow the route's MTU. Before 6.11 it also needs checksum offload, and
/// says EIO without.
void SocketSender::send_singly(SegmentRun run, int cause, SendProgress& progress) {
  const std::size_t sent_before = progress.sent;
  std::uint32_t left = run.bytes;
  for (run.datagrams = 1; left > 0; left -= run.bytes, run.data += run.bytes) {
    run.bytes = std::min(left, run.segment_bytes);
    ++(offer({&run, 1}) > 0 ? progress.sent : progress.lost);
  }
  std::uint32_t& longest = run.path.socket->longest_segment;
  if (progress.sent > sent_before) longest = cause == EIO ? 0 : std::min(longest, run.segment_bytes - 1);
}

int SocketSender::offer(std::span<const SegmentRun> runs) {
  const UdpSocket& socket = *runs.front().path.socket;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const SegmentRun& run = runs[i];
    buffers_[i] = {run.data, run.bytes};
    msghdr& header = headers_[i].msg_hdr;
    header.msg_name = const_cast<sockaddr*>(run.path.peer.get());  // NOLINT(*-const-cast): it is only read
    header.msg_namelen = run.path.peer.size();
    header.msg_iov = &buffers_[i];
    header.msg_iovlen = 1;
    header.msg_control = &controls_[i];
    header.msg_controllen = 0;
    if (!run.path.asked.is_wildcard()) name_source(header, run.path);
    if (run.datagrams > 1)
      add_control(header, IPPROTO_UDP, UDP_SEGMENT, static_cast<std::uint16_t>(run.segment_bytes));
  }
  return sendmmsg(socket.descriptor.get(), headers_.data(), static_cast<unsigned>(runs.size()), MSG_DONTWAIT);
}

}  // namespace margay::nf

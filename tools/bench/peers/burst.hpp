#pragma once

#include <sys/socket.h>

#include <array>
#include <span>

#include "base/errors.hpp"
#include "base/handles.hpp"
#include "peer.hpp"

namespace margay::bench {

inline FileDescriptor roomy_udp_socket() {
  FileDescriptor udp{checked(socket(AF_INET, SOCK_DGRAM, 0), "open a socket")};
  const int bytes = 4 << 20;
  for (const int buffer : {SO_RCVBUF, SO_SNDBUF})
    checked(setsockopt(udp.get(), SOL_SOCKET, buffer, &bytes, sizeof bytes), "size a socket's buffers");
  // A datagram that may not be fragmented needs no IP id, which spares the kernel a shared counter.
  const int whole = IP_PMTUDISC_DO;
  checked(setsockopt(udp.get(), IPPROTO_IP, IP_MTU_DISCOVER, &whole, sizeof whole), "forbid fragments");
  return udp;
}

/// The datagrams of one recvmmsg or sendmmsg.
class Burst {
 public:
  static constexpr unsigned kSize = 64;

  /// With `addressed`, a datagram is sent to where the last one in its place came from.
  explicit Burst(bool addressed) {
    for (unsigned i = 0; i < kSize; ++i) {
      vectors_[i] = {bodies_[i].data(), bodies_[i].size()};
      msghdr& header = messages_[i].msg_hdr;
      header.msg_iov = &vectors_[i];
      header.msg_iovlen = 1;
      header.msg_name = addressed ? &peers_[i] : nullptr;
      header.msg_namelen = addressed ? sizeof(sockaddr_in) : 0;
    }
  }
  Burst(const Burst&) = delete;
  Burst& operator=(const Burst&) = delete;

  std::span<std::byte> body(unsigned i) { return {bodies_[i].data(), messages_[i].msg_len}; }
  std::span<std::byte> resize(unsigned i, unsigned bytes) {
    messages_[i].msg_len = bytes;
    return body(i);
  }

  unsigned receive(const FileDescriptor& udp, int flags) {
    const int count = recvmmsg(udp.get(), messages_.data(), kSize, flags, nullptr);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    return static_cast<unsigned>(checked(count, "receive"));
  }

  void send(const FileDescriptor& udp, unsigned count) {
    for (unsigned i = 0; i < count; ++i) vectors_[i].iov_len = messages_[i].msg_len;
    for (unsigned sent = 0; sent < count;)
      sent += static_cast<unsigned>(checked(sendmmsg(udp.get(), &messages_[sent], count - sent, 0), "send"));
    for (unsigned i = 0; i < count; ++i) vectors_[i].iov_len = bodies_[i].size();
  }

 private:
  std::array<mmsghdr, kSize> messages_{};
  std::array<iovec, kSize> vectors_{};
  std::array<sockaddr_in, kSize> peers_{};
  /// Longer than any request, so that a reply with more in it shows.
  alignas(64) std::array<std::array<std::byte, kMostBytes + 64>, kSize> bodies_{};
};

}  // namespace margay::bench

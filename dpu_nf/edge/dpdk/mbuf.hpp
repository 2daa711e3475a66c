#pragma once

#include <rte_mbuf.h>
#include <rte_prefetch.h>

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

namespace margay::nf {

struct FreeMbuf {
  void operator()(rte_mbuf* packet) const { rte_pktmbuf_free(packet); }
};
using OwnedMbuf = std::unique_ptr<rte_mbuf, FreeMbuf>;

inline rte_mbuf* mbuf_of(void* handle) { return static_cast<rte_mbuf*>(handle); }

inline std::byte* data_of(rte_mbuf& packet) {
  return static_cast<std::byte*>(packet.buf_addr) + packet.data_off;
}

/// A frame that spans mbufs is longer than the MTU, and counts as malformed.
inline std::span<std::byte> frame_of(rte_mbuf& packet) {
  return {data_of(packet), packet.nb_segs == 1 ? packet.data_len : std::size_t{0}};
}

/// Where the frame usually starts: reading the mbuf to be sure would be waiting for it.
inline void prefetch_frame(const rte_mbuf* packet) {
  rte_prefetch0(reinterpret_cast<const std::byte*>(packet + 1) + RTE_PKTMBUF_HEADROOM);
}

/// Readies a received mbuf to be sent.
inline void set_length(rte_mbuf& packet, std::size_t bytes) {
  packet.pkt_len = packet.data_len = static_cast<std::uint16_t>(bytes);
  packet.ol_flags = 0;
}

/// Frees all segments but the first.
inline void cut_chain(rte_mbuf& head) {
  rte_pktmbuf_free(std::exchange(head.next, nullptr));
  head.nb_segs = 1;
  head.pkt_len = head.data_len;
}

}  // namespace margay::nf

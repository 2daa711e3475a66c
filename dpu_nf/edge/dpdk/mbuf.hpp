#pragma once

#include <rte_mbuf.h>

#include <cstddef>
#include <utility>

namespace margay::nf {

inline std::byte* data_of(rte_mbuf& packet) {
  return static_cast<std::byte*>(packet.buf_addr) + packet.data_off;
}

/// Frees all segments but the first.
inline void cut_chain(rte_mbuf& head) {
  rte_pktmbuf_free(std::exchange(head.next, nullptr));
  head.nb_segs = 1;
  head.pkt_len = head.data_len;
}

}  // namespace margay::nf

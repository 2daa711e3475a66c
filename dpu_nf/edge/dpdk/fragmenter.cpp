#include "edge/dpdk/fragmenter.hpp"

#include <rte_ip_frag.h>

#include <algorithm>
#include <cstring>

#include "edge/dpdk/answer.hpp"
#include "edge/dpdk/mbuf.hpp"

namespace margay::nf {

std::span<rte_mbuf*> fragment_reply(const Send& reply, const Identity& self, std::uint16_t ip_id,
                                    std::span<rte_mbuf*, config::kMaxFragments> room) {
  auto* request = mbuf_of(reply.handle);
  std::byte* frame = data_of(*request);
  const std::size_t header_bytes = write_reply_headers(frame, reply, self, ip_id);

  // Two views, which DPDK only reads, so that the body is copied once: from the ring into the fragments.
  rte_mbuf body{};
  body.buf_addr = const_cast<std::byte*>(reply.body.data());  // NOLINT(*-const-cast)
  body.data_len = static_cast<std::uint16_t>(reply.body.size());
  rte_mbuf whole{};
  whole.buf_addr = frame + kEthernetBytes;
  whole.data_len = static_cast<std::uint16_t>(header_bytes - kEthernetBytes);
  whole.pkt_len = std::uint32_t{whole.data_len} + body.data_len;
  whole.nb_segs = 2;
  whole.next = &body;
  const int count =
      rte_ipv4_fragment_copy_nonseg_packet(&whole, room.data(), config::kMaxFragments,
                                           static_cast<std::uint16_t>(self.network.mtu), request->pool);

  const auto fragments = room.first(static_cast<std::size_t>(std::max(count, 0)));
  for (rte_mbuf* fragment : fragments) {
    auto* ip = reinterpret_cast<rte_ipv4_hdr*>(data_of(*fragment));
    ip->hdr_checksum = rte_ipv4_cksum(ip);
    rte_pktmbuf_prepend(fragment, kEthernetBytes);  // A new mbuf has the headroom.
    std::memcpy(data_of(*fragment), frame, kEthernetBytes);
    fragment->vlan_tci = request->vlan_tci;
  }
  rte_pktmbuf_free(request);
  return fragments;
}

}  // namespace margay::nf

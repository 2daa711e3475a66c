#include "edge/dpdk/fragmenter.hpp"

#include <rte_random.h>

#include "edge/dpdk/answer.hpp"
#include "edge/dpdk/mbuf.hpp"

namespace margay::nf {
namespace {

struct Piece {
  std::uint32_t id = 0;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  bool more = false;
};

// Each makes the header of a whole datagram that of a piece, and returns where the piece goes.
std::byte* mark_ipv4_piece(std::byte* ip, const Piece& piece) {
  write16(ip + 2, kIpBytes + piece.bytes);
  write16(ip + 4, piece.id);
  write16(ip + 6, piece.offset / 8 | (piece.more ? 0x2000U : 0));
  write16(ip + 10, 0);
  store(ip + 10, Sum{}.add({ip, kIpBytes}).checksum());
  return ip + kIpBytes;
}

std::byte* mark_ipv6_piece(std::byte* ip, const Piece& piece) {
  write16(ip + 4, kIpv6FragmentBytes + piece.bytes);
  ip[6] = std::byte{IPPROTO_FRAGMENT};
  write16(ip + kIpv6Bytes, IPPROTO_UDP << 8U);
  write16(ip + kIpv6Bytes + 2, piece.offset | (piece.more ? 1U : 0));
  store(ip + kIpv6Bytes + 4, piece.id);
  return ip + kIpv6Bytes + kIpv6FragmentBytes;
}

}  // namespace

// DPDK's fragmenter for IPv6 points into its input, which here is a ring, and gives every datagram the id 0.
std::span<rte_mbuf*> fragment_reply(const Send& reply, const Identity& self,
                                    std::atomic<std::uint16_t>& ipv4_ids,
                                    std::span<rte_mbuf*, config::kMaxFragments> room) {
  const OwnedMbuf request{mbuf_of(reply.handle)};
  std::byte* frame = data_of(*request);
  const bool ipv6 = holds_ipv6(frame);
  const unsigned count = config::fragments_in(static_cast<unsigned>(reply.size()), self.network.mtu, ipv6);
  if (rte_pktmbuf_alloc_bulk(request->pool, room.data(), count) != 0) return {};

  const std::size_t ip_end = kEthernetBytes + (ipv6 ? kIpv6Bytes : kIpBytes);
  std::span<const std::byte> headers{frame + ip_end, frame + write_reply_headers(frame, reply, self)};
  std::span<const std::byte> body = reply.body;
  // IPv6's ids are wide enough to be drawn by chance, which keeps strangers from guessing them (RFC 7739).
  Piece piece{.id = ipv6 ? static_cast<std::uint32_t>(rte_rand())
                         : ipv4_ids.fetch_add(1, std::memory_order_relaxed)};
  for (rte_mbuf* fragment : room.first(count)) {
    piece.offset += piece.bytes;
    piece.bytes =
        std::min<std::size_t>(config::fragment_bytes(self.network.mtu, ipv6), headers.size() + body.size());
    const std::size_t body_bytes = piece.bytes - headers.size();
    piece.more = body_bytes < body.size();

    std::byte* start = data_of(*fragment);
    std::memcpy(start, frame, ip_end);
    std::byte* end = (ipv6 ? mark_ipv6_piece : mark_ipv4_piece)(start + kEthernetBytes, piece);
    end = std::copy(headers.begin(), headers.end(), end);
    end = std::copy_n(body.begin(), body_bytes, end);
    set_length(*fragment, static_cast<std::size_t>(end - start));
    fragment->vlan_tci = request->vlan_tci;
    headers = {};
    body = body.subspan(body_bytes);
  }
  return room.first(count);
}

}  // namespace margay::nf

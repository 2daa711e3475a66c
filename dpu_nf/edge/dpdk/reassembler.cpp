#include "edge/dpdk/reassembler.hpp"

#include <rte_ip_frag.h>
#include <rte_mbuf.h>

#include "base/errors.hpp"
#include "edge/dpdk/mbuf.hpp"

namespace margay::nf {

static_assert(config::kMaxFragments <= RTE_LIBRTE_IP_FRAG_MAX_FRAG);

void Reassembler::DestroyJoiner::operator()(rte_ip_frag_tbl* joiner) const {
  rte_ip_frag_table_destroy(joiner);
}

Reassembler::Reassembler(const config::Config& config, rte_mempool& joined)
    : table_{config::largest_datagram(config.network.mtu) + kUdpBytes, config::assembly_reserve(config)},
      longest_joined_{config::longest_request(config) + kUdpBytes},
      joiner_{rte_ip_frag_table_create(1, 1, 1, 1, joined.socket_id)},  // It has one datagram at a time.
      joined_{joined} {
  if (!joiner_) throw Error{"cannot allocate a table for IP fragments; give EAL more memory (-m)"};
}

Reassembler::~Reassembler() {
  table_.expire(Time::max());
  free_discarded();
}

bool Reassembler::add(rte_mbuf& packet, Arrival& arrival, EdgeCounters& counters) {
  const auto [packets, receipt, bytes] = table_.add(read_fragment(data_of(packet)), &packet, Clock::now());
  counters[Frame::kFragment] += free_discarded();
  if (packets.empty()) return false;
  if (receipt == Receipt::kWhole && bytes <= longest_joined_) return join(packets, arrival, counters);

  for (const FragmentTable::Packet later : packets.subspan(1)) rte_pktmbuf_free(mbuf_of(later));
  rte_mbuf* first = mbuf_of(packets.front());
  if (parse_start({data_of(*first), first->data_len}, arrival) == 0) {
    counters[Frame::kFragment] += packets.size();
    rte_pktmbuf_free(first);
    return false;
  }
  arrival.message.handle = first;
  arrival.receipt = receipt == Receipt::kWhole ? Receipt::kTooLarge : receipt;
  return true;
}

bool Reassembler::join(std::span<const FragmentTable::Packet> packets, Arrival& arrival,
                       EdgeCounters& counters) {
  rte_mbuf& head = chain(packets);
  const std::span<const std::byte> segment = flatten(head);
  if (segment.empty()) {
    counters[Frame::kFragment] += packets.size();
  } else if (const std::optional<Frame> fault = parse_joined(data_of(head), segment, arrival)) {
    ++counters[*fault];
  } else {
    arrival.message.handle = &head;
    return true;
  }
  rte_pktmbuf_free(&head);
  return false;
}

rte_mbuf& Reassembler::chain(std::span<const FragmentTable::Packet> packets) {
  rte_ip_frag_death_row refused;  // NOLINT(*-member-init): only the count is read
  refused.cnt = 0;
  rte_mbuf* head = nullptr;
  for (const FragmentTable::Packet handle : packets) {
    rte_mbuf* packet = mbuf_of(handle);
    auto* ip = reinterpret_cast<rte_ipv4_hdr*>(data_of(*packet) + kEthernetBytes);
    packet->tx_offload = rte_mbuf_tx_offload(kEthernetBytes, rte_ipv4_hdr_len(ip), 0, 0, 0, 0, 0);
    head = rte_ipv4_frag_reassemble_packet(joiner_.get(), &refused, packet, 0, ip);
  }
  RTE_VERIFY(head != nullptr);  // The table lets through only what DPDK can join.
  return *head;
}

std::span<const std::byte> Reassembler::flatten(rte_mbuf& head) {
  const auto headers = static_cast<std::uint16_t>(head.l2_len + head.l3_len);
  const auto bytes = static_cast<std::uint16_t>(head.pkt_len - headers);
  if (rte_pktmbuf_linearize(&head) == 0) return {data_of(head) + headers, bytes};

  rte_mbuf* joined = rte_pktmbuf_alloc(&joined_);
  if (joined == nullptr) return {};
  joined->data_off = 0;  // The longest datagram leaves no headroom in the largest mbuf.
  joined->pkt_len = joined->data_len = bytes;
  // This always copies, since the bytes span segments.
  const void* segment = rte_pktmbuf_read(&head, headers, bytes, joined->buf_addr);
  cut_chain(head);
  rte_pktmbuf_chain(&head, joined);
  return {static_cast<const std::byte*>(segment), bytes};
}

std::size_t Reassembler::free_discarded() {
  std::vector<FragmentTable::Packet>& packets = table_.discarded();
  const std::size_t count = packets.size();
  for (const FragmentTable::Packet packet : packets) rte_pktmbuf_free(mbuf_of(packet));
  packets.clear();
  return count;
}

}  // namespace margay::nf

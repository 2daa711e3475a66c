#include "edge/dpdk/reassembler.hpp"

#include "edge/dpdk/mbuf.hpp"

namespace margay::nf {
namespace {

IpPacket packet_in(FragmentTable::Packet handle) { return *read_ip(frame_of(*mbuf_of(handle))); }

}  // namespace

Reassembler::Reassembler(const config::Config& config, const Interface& self, rte_mempool& joined)
    : self_{self},
      table_{config::largest_datagram(config.network) + kUdpBytes, config::assembly_reserve(config)},
      longest_joined_{config::longest_request(config) + kUdpBytes},
      joined_{joined} {}

Reassembler::~Reassembler() {
  table_.expire(Time::max());
  free_discarded();
}

bool Reassembler::add(rte_mbuf& packet, Arrival& arrival, EdgeCounters& counters) {
  const IpPacket ip = packet_in(&packet);
  const auto [packets, receipt, bytes] =
      table_.add({ip.source, ip.destination}, describe_fragment(ip), &packet, Clock::now());
  counters[Frame::kFragment] += free_discarded();
  if (packets.empty()) return false;

  rte_mbuf& head = *mbuf_of(packets.front());
  const IpPacket first = packet_in(&head);
  const std::size_t segment_bytes = bytes - (first.fragment->bytes.size() - first.payload.size());
  std::optional<Frame> fault = Frame::kFragment;
  if (receipt != Receipt::kWhole || segment_bytes > longest_joined_) {
    if (parse_start(frame_of(head), self_, arrival) > 0) fault.reset();
    arrival.receipt = receipt == Receipt::kWhole ? Receipt::kTooLarge : receipt;
  } else if (const auto segment = room_for(head, first.payload, segment_bytes); !segment.empty()) {
    auto end = segment.subspan(first.payload.size()).begin();
    for (const FragmentTable::Packet later : packets.subspan(1))
      end = std::ranges::copy(packet_in(later).payload, end).out;
    fault = parse_joined(first, segment, self_, arrival);
  }
  for (const FragmentTable::Packet later : packets.subspan(1)) rte_pktmbuf_free(mbuf_of(later));
  arrival.message.handle = &head;
  if (!fault) return true;
  counters[*fault] += fault == Frame::kFragment ? packets.size() : 1;
  rte_pktmbuf_free(&head);
  return false;
}

std::span<std::byte> Reassembler::room_for(rte_mbuf& head, std::span<const std::byte> payload,
                                           std::size_t bytes) {
  const auto offset = static_cast<std::size_t>(payload.data() - data_of(head));
  if (head.data_off + offset + bytes <= head.buf_len) return {data_of(head) + offset, bytes};

  rte_mbuf* joined = rte_pktmbuf_alloc(&joined_);
  if (joined == nullptr) return {};
  joined->data_off = 0;  // The longest datagram leaves no headroom in the largest mbuf.
  rte_pktmbuf_chain(&head, joined);
  std::ranges::copy(payload, data_of(*joined));
  return {data_of(*joined), bytes};
}

std::size_t Reassembler::free_discarded() {
  std::vector<FragmentTable::Packet>& packets = table_.discarded();
  const std::size_t count = packets.size();
  for (const FragmentTable::Packet packet : packets) rte_pktmbuf_free(mbuf_of(packet));
  packets.clear();
  return count;
}

}  // namespace margay::nf

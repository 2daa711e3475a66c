// Preloaded into margay-nf, this accepts isolation and every flow rule, and prints each rule as the bytes
// that a frame must begin with. net_af_packet then stands for a port that Linux shares, since both see its
// frames.

#include <rte_flow.h>

#include <cstdio>
#include <map>
#include <string>

namespace {

/// An item's struct begins with its header as that is sent.
std::size_t header_bytes(rte_flow_item_type type) {
  static const std::map<rte_flow_item_type, std::size_t> kSizes{
      {RTE_FLOW_ITEM_TYPE_ETH, 14},  {RTE_FLOW_ITEM_TYPE_VLAN, 4},          {RTE_FLOW_ITEM_TYPE_IPV4, 20},
      {RTE_FLOW_ITEM_TYPE_IPV6, 40}, {RTE_FLOW_ITEM_TYPE_IPV6_FRAG_EXT, 8}, {RTE_FLOW_ITEM_TYPE_UDP, 8}};
  return kSizes.at(type);
}

std::string in_hex(const rte_flow_item* item, const void* rte_flow_item::*part) {
  std::string digits;
  for (; item->type != RTE_FLOW_ITEM_TYPE_END; ++item) {
    for (std::size_t at = 0; at < header_bytes(item->type); ++at) {
      const unsigned byte = static_cast<const unsigned char*>(item->*part)[at];
      digits += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    }
  }
  return digits;
}

}  // namespace

extern "C" {

int rte_flow_isolate(std::uint16_t /*port_id*/, int /*set*/, rte_flow_error* /*error*/) { return 0; }

rte_flow* rte_flow_create(std::uint16_t /*port_id*/, const rte_flow_attr* /*attr*/,
                          const rte_flow_item* pattern, const rte_flow_action* actions,
                          rte_flow_error* /*error*/) {
  const std::string line =
      "recorded " + in_hex(pattern, &rte_flow_item::spec) + " " + in_hex(pattern, &rte_flow_item::mask) +
      " " + std::to_string(static_cast<const rte_flow_action_queue*>(actions->conf)->index) + "\n";
  static_cast<void>(std::fputs(line.c_str(), stderr));
  static char rule = 0;
  return reinterpret_cast<rte_flow*>(&rule);
}

int rte_flow_destroy(std::uint16_t /*port_id*/, rte_flow* /*flow*/, rte_flow_error* /*error*/) { return 0; }
}

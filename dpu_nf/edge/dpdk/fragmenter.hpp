#pragma once

#include <atomic>
#include <span>

#include "config/fragments.hpp"
#include "edge/dpdk/frame.hpp"

struct rte_mbuf;

namespace margay::nf {

/// Cuts a reply that outgrows a frame into new mbufs, and frees its request. Returns the part of `room` that
/// holds them, which is empty if there are too few mbufs.
std::span<rte_mbuf*> fragment_reply(const Send& reply, const Identity& self,
                                    std::atomic<std::uint16_t>& ipv4_ids,
                                    std::span<rte_mbuf*, config::kMaxFragments> room);

}  // namespace margay::nf

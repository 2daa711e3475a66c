#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "control/messages.hpp"

namespace margay::host {

/// A worker that a DPU may ask for.
struct Offer {
  std::string service;
  ring::WorkerLayout layout;
  std::map<std::uint32_t, std::string> peers{};  ///< Those that its kernel asks, by their numbers.
};

/// The bytes at the start of a region that are kept for its workers' counters.
constexpr std::uint64_t counter_bytes(std::size_t workers) { return 2 * workers * ring::kCacheLine; }

/// Which workers answer an ask, and where their counters lie in the region.
struct Allotment {
  struct Worker {
    std::size_t offer = 0;
    std::uint64_t published_at = 0;
    std::uint64_t done_at = 0;
    bool by_flow = false;
    bool uses_slots = false;
  };

  std::vector<ring::LinkLayout> links;
  std::vector<Worker> workers;
};

/// What can be lent of an ask, where some services may go short.
struct Share {
  control::LentCounts lent;
  std::vector<control::Shortfall> shortfalls;
};

/// `held_off` has the services that were left out on purpose. Throws if no worker is left.
Share share_out(std::span<const Offer> offers, const control::Ask& ask,
                std::span<const control::Shortfall> held_off);

/// Throws unless the offers can meet the whole ask.
Allotment allot(std::span<const Offer> offers, const control::Ask& ask, config::LinkKind link);

}  // namespace margay::host

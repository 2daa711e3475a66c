#include "workers/allotment.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace margay::host {
namespace {

/// One service's offers, of which the first `taken` are lent.
struct ServiceOffers {
  std::vector<std::size_t> offers;
  std::size_t taken = 0;
};

using OffersByService = std::map<std::string_view, ServiceOffers>;

OffersByService by_service_of(std::span<const Offer> offers) {
  OffersByService by_service;
  for (std::size_t i = 0; i < offers.size(); ++i) by_service[offers[i].service].offers.push_back(i);
  return by_service;
}

void require_features(const Offer& offer, const control::Features& features) {
  const auto require = [&](std::string_view feature, const std::string& need) {
    if (features.contains(feature)) return;
    throw Error{"service {} has {}, and the DPU lacks the feature {}; upgrade margay-nf", offer.service, need,
                feature};
  };
  const ring::Shape& shape = offer.layout.shape;
  if (shape.has_wide())
    require(control::kWideBatches, fmt::format("requests or replies of over {} bytes", ring::kMaxBody));
  if (shape.room_per_byte > 1) require(control::kScaledRooms, "replies that grow faster than their requests");
  if (shape.envelope_bytes > 0) require(control::kEnvelopes, "peers, ticks or origins");
}

void require_peers(const Offer& offer, const control::Want& want) {
  for (const auto& [number, name] : offer.peers) {
    if (number >= want.peers.size() || want.peers[number] != name) {
      throw Error{
          "the kernel of service {} asks the peer {}; give the service the same `peers` in both configs",
          offer.service, name};
    }
  }
}

std::size_t take(ServiceOffers& service, std::span<const Offer> offers, const control::Want& want,
                 const control::Features& features) {
  if (service.taken == service.offers.size()) {
    throw Error{
        "the DPU wants more workers of service {} than the {} in the host's config; make `groups` the "
        "same in both",
        in_quotes(want.service), service.offers.size()};
  }
  const Offer& offer = offers[service.offers[service.taken]];
  if (const std::uint32_t max_body = offer.layout.shape.max_body; want.max_body > max_body) {
    throw Error{
        "service {} takes bodies of {} bytes on the DPU and {} on the host; make `max_request` and "
        "`framing` the same in both configs",
        want.service, want.max_body, max_body};
  }
  if (want.ticks == true && offer.layout.shape.envelope_bytes == 0)
    throw Error{"service {} has a `tick` on the DPU and none on the host; give it one in both configs",
                want.service};
  require_features(offer, features);
  require_peers(offer, want);
  return service.offers[service.taken++];
}

}  // namespace

Share share_out(std::span<const Offer> offers, const control::Ask& ask,
                std::span<const control::Shortfall> held_off) {
  OffersByService by_service = by_service_of(offers);
  std::map<std::string, control::Shortfall> short_of;
  Share share;
  for (const std::vector<control::Want>& wants : ask.links) share.lent.emplace_back(wants.size());
  // One worker at a time, so that every group gets some of too few.
  const auto lend_one = [&](const control::Want& want, std::uint32_t& lent) {
    if (lent == want.count || short_of.contains(want.service)) return false;
    try {
      take(by_service[want.service], offers, want, ask.features);
      ++lent;
      return true;
    } catch (const Error& error) {
      const auto held = std::ranges::find(held_off, want.service, &control::Shortfall::service);
      short_of[want.service] =
          held != held_off.end() ? *held : control::Shortfall{want.service, error.what()};
      return false;
    }
  };
  unsigned rounds = 0;
  for (bool more = true; std::exchange(more, false); ++rounds) {
    for (std::size_t link = 0; link < ask.links.size(); ++link) {
      for (std::size_t i = 0; i < ask.links[link].size(); ++i)
        more |= lend_one(ask.links[link][i], share.lent[link][i]);
    }
  }
  for (const auto& [service, shortfall] : short_of) share.shortfalls.push_back(shortfall);
  if (rounds == 1 && !short_of.empty()) throw Error{"{}", share.shortfalls.front().reason};
  return share;
}

Allotment allot(std::span<const Offer> offers, const control::Ask& ask, config::LinkKind link) {
  if (ask.links.empty()) throw Error{"the DPU asked for no links"};
  OffersByService by_service = by_service_of(offers);

  const std::uint32_t stride = link == config::LinkKind::kShm ? ring::kCacheLine : sizeof(ring::Counter);
  const std::uint64_t done_array = counter_bytes(offers.size()) / 2;
  const bool uses_slots = ask.features.contains(control::kExpress);
  Allotment allotment;
  for (const std::vector<control::Want>& wants : ask.links) {
    const std::uint64_t first = allotment.workers.size() * stride;
    ring::LinkLayout& group =
        allotment.links.emplace_back(ring::LinkLayout{first, done_array + first, stride, {}});
    // The first counter leaves the rest of its line unused.
    if (link == config::LinkKind::kShm) group.bell_at = ring::kCacheLine / 2;
    for (const control::Want& want : wants) {
      for (std::uint32_t i = 0; i < want.count; ++i) {
        const std::size_t offer = take(by_service[want.service], offers, want, ask.features);
        const std::uint64_t published_at = allotment.workers.size() * stride;
        allotment.workers.push_back(
            {offer, published_at, done_array + published_at, want.by_flow, uses_slots});
        group.workers.push_back(offers[offer].layout);
        if (!uses_slots) group.workers.back().access.slot_bytes = 0;
      }
    }
    if (group.workers.empty()) throw Error{"the DPU asked for a link with no workers"};
  }
  return allotment;
}

}  // namespace margay::host

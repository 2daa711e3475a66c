// Control messages. The first byte chooses: what a stranger sends a host or a DPU, an ask, or a grant.

#include <sys/socket.h>

#include <cstdlib>
#include <cstring>

#include "control/codec.hpp"
#include "control/drain_limit.hpp"
#include "control/session.hpp"
#include "expect.hpp"
#include "ring/batch_writer.hpp"
#include "workers/allotment.hpp"

namespace margay {
namespace {

using nlohmann::json;

using testing::require;

json as_received(const auto& message) { return json::parse(control::encode(message).dump()); }

/// No input can hold a proof, since the session's nonce is new each time.
void greet(std::string_view bytes, control::Role role) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  const FileDescriptor stranger{ends[0]};
  control::Stream stream{FileDescriptor{ends[1]}, {}};
  require(send(stranger.get(), bytes.data(), bytes.size(), 0) >= 0);
  shutdown(stranger.get(), SHUT_WR);
  const control::Session session{stream, role, "0123456789abcdef"};
  std::abort();
}

struct Host {
  Host() {
    for (const char* service : {"a", "b", "a"}) {
      offers.push_back({service, ring::place_rings({4, 100, 8, true}, {}, region_bytes)});
    }
  }

  [[nodiscard]] control::Grant grant(const control::Ask& ask, config::LinkKind link) const {
    control::Grant granted;
    granted.layout.region_bytes = region_bytes;
    granted.layout.links = host::allot(offers, ask, link).links;
    granted.features = control::common_features(ask.features, control::own_features());
    return granted;
  }

  std::uint64_t region_bytes = host::counter_bytes(3);
  std::vector<host::Offer> offers;
};

/// Random bytes seldom spell a whole message, so those that are no JSON object edit a sound one: each ten
/// bytes choose a field, a kind of value and the value.
json message_from(std::string_view bytes, const json& sound) {
  if (bytes.starts_with('{')) return json::parse(bytes, nullptr, false);
  json fields = sound.flatten();
  for (; bytes.size() >= 10 && !fields.empty(); bytes.remove_prefix(10)) {
    const auto field = std::next(fields.begin(), static_cast<std::uint8_t>(bytes[0]) % std::ssize(fields));
    std::uint64_t number = 0;
    std::memcpy(&number, &bytes[2], sizeof number);
    const std::array<json, 6> values{number,
                                     number % 4096,
                                     std::bit_cast<std::int64_t>(number),
                                     std::bit_cast<double>(number),
                                     number % 2 == 0,
                                     std::string{bytes[2]}};
    if (const std::size_t kind = static_cast<std::uint8_t>(bytes[1]) % 7; kind < values.size()) {
      *field = values[kind];
    } else {
      fields.erase(field);
    }
  }
  return fields.empty() ? json{} : fields.unflatten();
}

/// Whatever a host grants, a DPU accepts.
void lend(const Host& lender, const json& message, config::LinkKind link) {
  const auto ask = control::decode<control::Ask>(message, "ask");
  // No ask may end a drain at once, or keep it from ending.
  const host::DrainLimit drain_limit{ask, std::chrono::seconds{1}};
  require(!drain_limit.passed(std::chrono::seconds{1}, std::chrono::hours{3}));
  require(drain_limit.passed(std::chrono::hours{3}, Duration::zero()));

  const json granted = as_received(lender.grant(ask, link));
  try {
    require(as_received(control::decode_grant(granted, ask)) == granted);
  } catch (const Error&) {
    std::abort();
  }
}

/// Whatever a DPU accepts lies inside the region and apart, and takes the largest request.
void borrow(const control::Ask& ask, const json& message) {
  const control::Grant grant = control::decode_grant(message, ask);
  require(control::common_features(grant.features, ask.features) == grant.features);
  const ring::Layout& layout = grant.layout;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> parts;
  const auto claim = [&](std::uint64_t start, std::uint64_t bytes) {
    require(start % sizeof(ring::Counter) == 0 && start + bytes > start &&
            start + bytes <= layout.region_bytes);
    for (const auto& [other_start, other_end] : parts)
      require(start >= other_end || start + bytes <= other_start);
    parts.emplace_back(start, start + bytes);
  };
  require(layout.links.size() == ask.links.size());
  for (const ring::LinkLayout& link : layout.links) {
    for (std::uint64_t i = 0; i < link.workers.size(); ++i) {
      const auto& [shape, requests, replies, access] = link.workers[i];
      if (access.slot_bytes > 0) claim(ring::slots_after(replies), link.workers[i].slots_bytes());
      claim(link.published_at + i * link.counter_stride, sizeof(ring::Counter));
      claim(link.done_at + i * link.counter_stride, sizeof(ring::Counter));
      for (const ring::Ring& each : {requests, replies}) {
        claim(each.offset, each.bytes);
        require(each.batch_cap <= std::min(each.bytes, ring::request_batch_bytes(1, ring::kMaxWideBody)));
      }
      require(ring::BatchBudget{shape, requests.batch_cap, replies.batch_cap}.take(ask.links[0][0].max_body));
    }
  }
}

void run(std::uint8_t choice, std::string_view bytes) {
  static const Host lender;
  static const control::Ask ask{{{{"a", 1, 100, false}, {"b", 1, 100, true}}, {{"a", 1, 100, false}}},
                                1000,
                                5000,
                                {std::string{control::kSlowGrant}, "x"}};
  const bool variant = choice % 2 == 0;
  const config::LinkKind link = variant ? config::LinkKind::kShm : config::LinkKind::kVerbs;
  switch (choice / 2 % 3) {
    case 0:
      return greet(bytes, variant ? control::Role::kHost : control::Role::kDpu);
    case 1:
      return lend(lender, message_from(bytes, as_received(ask)), link);
    default:
      return borrow(ask, message_from(bytes, as_received(lender.grant(ask, link))));
  }
}

}  // namespace
}  // namespace margay

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  try {
    margay::run(data[0], {reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const margay::Error&) {
    // A refusal. Any other exception is a finding.
  }
  return 0;
}

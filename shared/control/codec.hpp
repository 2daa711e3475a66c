#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <concepts>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "control/messages.hpp"

/// Messages to and from JSON. The library's own conversions would cut a number to fit its field, and a
/// fraction too large for it is undefined behaviour, so each field is checked here.
namespace margay::control {

template <class Given, class Wanted>
concept Is = std::same_as<std::remove_const_t<Given>, Wanted>;

void each_field(Is<ring::Ring> auto& ring, auto visit) {
  visit("offset", ring.offset);
  visit("bytes", ring.bytes);
  visit("batch_cap", ring.batch_cap);
}
void each_field(Is<ring::Shape> auto& shape, auto visit) {
  visit("max_batch", shape.max_batch);
  visit("max_body", shape.max_body);
  visit("room_bytes", shape.room_bytes);
  // The first field says 0 or 1, and the second, with the feature `scaled_rooms`, says more.
  bool like_request = shape.room_per_byte > 0;
  std::optional<std::uint32_t> scale;
  if (shape.room_per_byte > 1) scale = shape.room_per_byte;
  visit("room_like_request", like_request);
  visit("room_per_byte", scale);
  std::optional<std::uint32_t> envelope;
  if (shape.envelope_bytes > 0) envelope = shape.envelope_bytes;
  visit("envelope_bytes", envelope);
  if constexpr (std::is_assignable_v<decltype(shape), ring::Shape>) {
    shape.room_per_byte = like_request ? scale.value_or(1) : 0;
    shape.envelope_bytes = envelope.value_or(0);
  }
}
void each_field(Is<ring::Access> auto& access, auto visit) {
  visit("slot_bytes", access.slot_bytes);
  visit("across_bus", access.across_bus);
}
void each_field(Is<ring::WorkerLayout> auto& worker, auto visit) {
  visit("shape", worker.shape);
  visit("requests", worker.requests);
  visit("replies", worker.replies);
  visit("access", worker.access);
}
void each_field(Is<ring::LinkLayout> auto& link, auto visit) {
  visit("published_at", link.published_at);
  visit("done_at", link.done_at);
  visit("counter_stride", link.counter_stride);
  visit("workers", link.workers);
  visit("bell_at", link.bell_at);
}
void each_field(Is<ring::Layout> auto& layout, auto visit) {
  visit("region_bytes", layout.region_bytes);
  visit("first_count", layout.first_count);
  visit("needs_flush", layout.needs_flush);
  visit("links", layout.links);
}
void each_field(Is<Want> auto& want, auto visit) {
  visit("service", want.service);
  visit("count", want.count);
  visit("max_body", want.max_body);
  visit("by_flow", want.by_flow);
  visit("ticks", want.ticks);
  visit("peers", want.peers);
}
void each_field(Is<Ask> auto& ask, auto visit) {
  visit("links", ask.links);
  visit("lost_after_ms", ask.lost_after_ms);
  visit("timeout_ms", ask.timeout_ms);
  visit("features", ask.features);
}
void each_field(Is<VerbsAccess> auto& verbs, auto visit) {
  visit("port", verbs.port);
  visit("token", verbs.token);
  visit("address", verbs.address);
  visit("rkey", verbs.rkey);
  visit("max_reads", verbs.max_reads);
  visit("path_mtu", verbs.path_mtu);
}
void each_field(Is<Described> auto& described, auto visit) {
  visit("service", described.service);
  visit("json", described.json);
  visit("has_state", described.has_state);
}
void each_field(Is<Count> auto& count, auto visit) {
  visit("service", count.service);
  visit("name", count.name);
  visit("help", count.help);
  visit("growth", count.growth);
}
void each_field(Is<Shortfall> auto& shortfall, auto visit) {
  visit("service", shortfall.service);
  visit("reason", shortfall.reason);
  visit("held_off_ms", shortfall.held_off_ms);
}
void each_field(Is<Reloads> auto& reloads, auto visit) {
  visit("run", reloads.run);
  visit("ok", reloads.ok);
  visit("failed", reloads.failed);
}
void each_field(Is<ServiceFault> auto& fault, auto visit) {
  visit("failed", fault.failed);
  visit("suspected", fault.suspected);
  visit("ended", fault.ended);
}
void each_field(Is<Grant> auto& grant, auto visit) {
  visit("layout", grant.layout);
  visit("verbs", grant.verbs);
  visit("lost_after_ms", grant.lost_after_ms);
  visit("features", grant.features);
  visit("descriptions", grant.descriptions);
  visit("lent", grant.lent);
  visit("shortfalls", grant.shortfalls);
  visit("reloads", grant.reloads);
}

template <class Value>
inline constexpr bool kIsOptional = false;
template <class Value>
inline constexpr bool kIsOptional<std::optional<Value>> = true;

/// Such a field is left out of a message while it is empty, and reads as empty when it has been left out.
template <class Value>
concept MayBeAbsent =
    kIsOptional<Value> || std::same_as<Value, Features> || std::same_as<Value, std::vector<Described>> ||
    std::same_as<Value, std::vector<std::string>> || std::same_as<Value, ring::Access>;

template <class Value>
nlohmann::json encode(const Value& value) {
  nlohmann::json encoded;
  if constexpr (std::integral<Value> || std::same_as<Value, std::string>) {
    encoded = value;
  } else if constexpr (kIsOptional<Value>) {
    encoded = encode(*value);
  } else if constexpr (std::ranges::range<Value>) {
    encoded = nlohmann::json::array();
    for (const auto& item : value) encoded.push_back(encode(item));
  } else {
    each_field(value, [&]<class Field>(const char* name, const Field& field) {
      if constexpr (MayBeAbsent<Field>) {
        if (field == Field{}) return;
      }
      encoded[name] = encode(field);
    });
  }
  return encoded;
}

inline void require_field(bool sound, const char* name) {
  if (!sound) throw Error{"the peer sent a message whose `{}` is missing or out of range", name};
}

template <class Value>
Value decode(const nlohmann::json& encoded, const char* name);

template <class Value>
Value decode_field(const nlohmann::json& object, const char* name) {
  if (object.contains(name)) return decode<Value>(object[name], name);
  require_field(MayBeAbsent<Value>, name);
  return {};
}

template <class Value>
Value decode(const nlohmann::json& encoded, const char* name) {
  Value value{};
  if constexpr (std::same_as<Value, bool> || std::same_as<Value, std::string>) {
    require_field(std::same_as<Value, bool> ? encoded.is_boolean() : encoded.is_string(), name);
    encoded.get_to(value);
  } else if constexpr (std::integral<Value>) {
    require_field(encoded.is_number_unsigned() && std::in_range<Value>(encoded.get<std::uint64_t>()), name);
    encoded.get_to(value);
  } else if constexpr (kIsOptional<Value>) {
    value = decode<typename Value::value_type>(encoded, name);
  } else if constexpr (std::ranges::range<Value>) {
    require_field(encoded.is_array(), name);
    for (const nlohmann::json& item : encoded)
      value.insert(value.end(), decode<typename Value::value_type>(item, name));
  } else {
    each_field(value, [&]<class Field>(const char* key, Field& field) {
      field = decode_field<Field>(encoded, key);
    });
  }
  return value;
}

/// Throws unless the grant's layout is sound, and has the workers and no more than the features that `ask`
/// names.
inline Grant decode_grant(const nlohmann::json& message, const Ask& ask) {
  auto grant = decode<Grant>(message, "grant");
  ring::validate(grant.layout);
  const auto as_asked = [](const std::vector<Want>& wants, const ring::LinkLayout& link) {
    std::size_t next = 0;
    for (const Want& want : wants) {
      for (std::uint32_t i = 0; i < want.count; ++i, ++next) {
        if (next >= link.workers.size() || link.workers[next].shape.max_body < want.max_body) return false;
        if (want.ticks == true && link.workers[next].shape.envelope_bytes == 0) {
          throw Error{"service {} has a `tick`, and the host lacks the feature {}; upgrade margay-host",
                      want.service, kEnvelopes};
        }
      }
    }
    return next == link.workers.size();
  };
  const auto no_more = [](const std::vector<Want>& wants, const std::vector<std::uint32_t>& counts) {
    return std::ranges::equal(wants, counts, std::greater_equal{}, &Want::count);
  };
  if ((grant.lent && !std::ranges::equal(ask.links, *grant.lent, no_more)) ||
      !std::ranges::equal(narrowed(ask, grant.lent).links, grant.layout.links, as_asked))
    throw Error{"the host lent other workers than asked"};
  for (const std::string& feature : grant.features) {
    if (!ask.features.contains(feature))
      throw Error{"the host granted the feature {}, which was not asked for", in_quotes(feature)};
  }
  return grant;
}

}  // namespace margay::control

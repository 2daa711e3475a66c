#pragma once

#include <endian.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "config/config.hpp"
#include "framing/times.hpp"

/// The headers that clients put before a body. The service's port chooses which; nothing is sniffed.
namespace margay::framing {

/// The status byte of the `margay` framing.
enum class Status : std::uint8_t {
  kOk,
  kBadRequest,
  kTooLarge,
  kBusy,
  kNoHost,
  kHostLost,
  kTimedOut,
  kKernelError,
  kDeadlinePassed,
};

enum class Kind : std::uint8_t {
  kRequest,      ///< Runs the kernel and wants an answer.
  kOneWay,       ///< Runs the kernel.
  kBadRequest,   ///< Recognisably ours but wrong: the client may be told.
  kUnreadable,   ///< Not this framing. An answer could start a loop with another server.
  kNotARequest,  ///< A reply or a warm-up.
};

using Header = std::array<std::byte, 16>;

namespace sockperf {

inline constexpr std::size_t kFlagsAt = 9;  ///< The low byte of a big-endian word.
inline constexpr std::size_t kLengthAt = 10;
inline constexpr std::byte kClient{1};
inline constexpr std::byte kPongWanted{2};
inline constexpr std::byte kWarmUp{4};

inline Kind classify(std::span<const std::byte> datagram) {
  const std::byte flags = datagram[kFlagsAt];
  if ((flags & (kClient | kWarmUp)) != kClient) return Kind::kNotARequest;
  std::uint32_t length = 0;
  std::memcpy(&length, &datagram[kLengthAt], sizeof length);
  if (be32toh(length) != datagram.size()) return Kind::kUnreadable;
  return (flags & kPongWanted) == kPongWanted ? Kind::kRequest : Kind::kOneWay;
}

inline void make_reply(Header& header, std::size_t datagram_bytes) {
  header[kFlagsAt] &= ~kClient;
  const std::uint32_t length = htobe32(static_cast<std::uint32_t>(datagram_bytes));
  std::memcpy(&header[kLengthAt], &length, sizeof length);
}

}  // namespace sockperf

namespace native {

inline constexpr std::size_t kVersionAt = 2;
inline constexpr std::size_t kKindAt = 3;
inline constexpr std::size_t kStatusAt = 4;
inline constexpr std::byte kVersion{1};
inline constexpr std::byte kRequest{0};
inline constexpr std::byte kReply{1};
inline constexpr std::byte kOneWay{2};
inline constexpr std::byte kDescribe{3};

inline constexpr std::size_t kFlagsAt = 5;
inline constexpr std::size_t kHopsAt = 6;
inline constexpr std::size_t kIdAt = 8;
/// The flag which says that a request is a service's question, and has a hop count.
inline constexpr std::byte kHasHops{1};
inline constexpr unsigned kMaxHops = 8;
inline constexpr std::byte kHasDeadline{2};
inline constexpr std::byte kWantsTiming{4};
/// A deadline's code takes the two bytes that a request has left.
inline constexpr std::size_t kDeadlineHighAt = kStatusAt;
inline constexpr std::size_t kDeadlineLowAt = 7;

inline bool has_flag(std::span<const std::byte> request, std::byte flags) {
  return (request[kFlagsAt] & flags) != std::byte{0};
}
inline unsigned deadline_code(std::span<const std::byte> request) {
  return std::to_integer<unsigned>(request[kDeadlineHighAt]) << 8U |
         std::to_integer<unsigned>(request[kDeadlineLowAt]);
}
/// How long after its arrival a sound request may still be run.
inline std::optional<Microseconds> deadline_of(std::span<const std::byte> request) {
  return has_flag(request, kHasDeadline) ? std::optional{time_of(deadline_code(request))} : std::nullopt;
}
inline void set_deadline(Header& request, Microseconds deadline) {
  const unsigned code = code_of(deadline);
  request[kFlagsAt] |= kHasDeadline;
  request[kDeadlineHighAt] = static_cast<std::byte>(code >> 8U);
  request[kDeadlineLowAt] = static_cast<std::byte>(code);
}

// A good reply to a request with kWantsTiming has two codes in place of the request's options.
inline void set_timing(Header& reply, Timing timing) {
  const unsigned codes = code_of(timing.queued) << 12U | code_of(timing.at_host);
  for (std::size_t i = 0; i < 3; ++i) reply[kFlagsAt + i] = static_cast<std::byte>(codes >> (16 - 8 * i));
}
inline std::optional<Timing> timing_of(std::span<const std::byte> reply) {
  unsigned codes = 0;
  for (const std::byte digit : reply.subspan(kFlagsAt, 3))
    codes = codes << 8U | std::to_integer<unsigned>(digit);
  if (codes == 0) return std::nullopt;
  return Timing{time_of(codes >> 12U), time_of(codes & kMostTimeCode)};
}

/// How many services a request has come through.
inline unsigned hops_of(std::span<const std::byte> request) {
  return std::to_integer<unsigned>(request[kHopsAt]);
}

[[gnu::noinline]] inline bool has_sound_options(std::span<const std::byte> datagram) {
  const unsigned deadline = deadline_code(datagram);
  return !has_flag(datagram, ~(kHasHops | kHasDeadline | kWantsTiming)) &&
         hops_of(datagram) <= (has_flag(datagram, kHasHops) ? kMaxHops : 0) &&
         (has_flag(datagram, kHasDeadline) ? deadline > 0 && deadline <= kMostTimeCode
                                           : datagram[kDeadlineLowAt] == std::byte{0});
}

inline Header make_request(std::uint64_t id, unsigned hops = 0) {
  Header header{std::byte{'M'}, std::byte{'G'}, kVersion, kRequest};
  if (hops > 0) header[kFlagsAt] = kHasHops;
  header[kHopsAt] = static_cast<std::byte>(hops);
  std::memcpy(&header[kIdAt], &id, sizeof id);
  return header;
}

/// Whether it is a request with no option, in one comparison.
inline bool is_plain_request(std::span<const std::byte> datagram) {
  return datagram.size() >= sizeof(Header) && std::memcmp(datagram.data(), "MG\1\0\0\0\0", kIdAt) == 0;
}

inline Kind classify(std::span<const std::byte> datagram) {
  if (datagram[0] != std::byte{'M'} || datagram[1] != std::byte{'G'}) return Kind::kUnreadable;
  const std::byte kind = datagram[kKindAt];
  if (kind == kReply) return Kind::kNotARequest;
  const bool sound =
      datagram[kVersionAt] == kVersion &&
      ((datagram[5] | datagram[6] | datagram[7]) == std::byte{0} || has_sound_options(datagram));
  if (kind == kOneWay) return sound ? Kind::kOneWay : Kind::kUnreadable;
  return sound && kind == kRequest ? Kind::kRequest : Kind::kBadRequest;
}

inline void make_reply(Header& header, Status status) {
  header[kVersionAt] = kVersion;
  header[kKindAt] = kReply;
  header[kStatusAt] = static_cast<std::byte>(status);
  header[5] = header[6] = header[7] = std::byte{0};
}

}  // namespace native

inline Kind classify(const config::Service& service, std::span<const std::byte> datagram) {
  if (service.framing == config::Framing::kRaw) return service.reply ? Kind::kRequest : Kind::kOneWay;
  if (datagram.size() < service.header_bytes) return Kind::kUnreadable;
  return service.framing == config::Framing::kSockperf ? sockperf::classify(datagram)
                                                       : native::classify(datagram);
}

/// `classify` calls such a message a bad request, so that only what is refused need be looked at twice.
inline bool asks_for_description(const config::Service& service, std::span<const std::byte> message) {
  return service.framing == config::Framing::kMargay && classify(service, message) == Kind::kBadRequest &&
         message[native::kKindAt] == native::kDescribe && message[native::kVersionAt] == native::kVersion &&
         (message[5] | message[6] | message[7]) == std::byte{0};
}

/// Writes the header that answers `request`. Only its first `header_bytes` are sent, and the rest are zero.
/// The `raw` framing has none, and leaves it alone.
template <config::Framing kFraming>
[[gnu::always_inline]] inline void write_reply_header(Header& header, std::size_t header_bytes,
                                                      std::span<const std::byte> request, Status status,
                                                      std::size_t body_bytes) {
  if constexpr (kFraming == config::Framing::kMargay) {
    std::memcpy(header.data(), request.data(), sizeof header);
    native::make_reply(header, status);
  } else if constexpr (kFraming == config::Framing::kSockperf) {
    // As two words that may overlap, since a copy of 14 or 16 bytes would be a call.
    const std::size_t second = header_bytes - 8;
    header = {};
    std::memcpy(header.data(), request.data(), 8);
    std::memcpy(&header[second], &request[second], 8);
    sockperf::make_reply(header, header_bytes + body_bytes);
  }
}

inline void write_reply_header(Header& header, const config::Service& service,
                               std::span<const std::byte> request, Status status, std::size_t body_bytes) {
  using enum config::Framing;
  if (service.framing == kMargay)
    write_reply_header<kMargay>(header, service.header_bytes, request, status, body_bytes);
  if (service.framing == kSockperf)
    write_reply_header<kSockperf>(header, service.header_bytes, request, status, body_bytes);
}

}  // namespace margay::framing

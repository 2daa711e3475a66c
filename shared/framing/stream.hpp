#pragma once

#include "framing/framing.hpp"

/// Where a message ends in a connection's stream of bytes, as docs/protocol.md specifies it.
namespace margay::framing {

/// The bytes of the length that comes before each message. A sockperf header has its own.
inline std::uint32_t prefix_bytes(const config::Service& service) {
  return service.framing == config::Framing::kSockperf ? 0 : service.length_bytes;
}

/// The most bytes, with the header, in the reply to a message of that size.
inline std::size_t longest_reply(const config::Service& service, std::uint32_t request_bytes) {
  if (service.framing == config::Framing::kSockperf) return request_bytes;
  return service.length_bytes == 2 ? 0xFFFF : config::kMaxMessage;
}

struct Boundary {
  enum class State : std::uint8_t {
    kUnknown,  ///< More bytes must come first.
    kKnown,    ///< The message's header has come too.
    kBroken,   ///< No message of this framing begins so.
  };

  State state = State::kUnknown;
  std::uint32_t message_bytes = 0;  ///< Without the length before it.
};

/// Of the message that `stream` begins with.
inline Boundary find_boundary(const config::Service& service, std::span<const std::byte> stream) {
  using enum Boundary::State;
  const std::uint32_t prefix = prefix_bytes(service);
  const std::size_t length_at = prefix == 0 ? sockperf::kLengthAt : 0;
  const std::size_t length_bytes = prefix == 0 ? 4 : prefix;
  if (stream.size() < length_at + length_bytes) return {kUnknown};
  std::uint32_t length = 0;
  for (const std::byte digit : stream.subspan(length_at, length_bytes))
    length = length << 8U | std::to_integer<std::uint32_t>(digit);
  if (length > config::kMaxMessage || length < service.header_bytes) return {kBroken};
  if (stream.size() < prefix + service.header_bytes) return {kUnknown};
  if (service.framing == config::Framing::kMargay &&
      (stream[prefix] != std::byte{'M'} || stream[prefix + 1] != std::byte{'G'}))
    return {kBroken};
  return {kKnown, length};
}

/// What comes before a reply's body: its length, if the framing has one, and its header.
class ReplyStart {
 public:
  ReplyStart(const config::Service& service, std::span<const std::byte> request, Status status,
             std::size_t body_bytes, const std::optional<Timing>& timing = std::nullopt)
      : from_{kLengthRoom - prefix_bytes(service)}, to_{kLengthRoom + service.header_bytes} {
    const std::uint32_t length = htobe32(static_cast<std::uint32_t>(service.header_bytes + body_bytes));
    std::memcpy(bytes_.data(), &length, sizeof length);
    Header header{};
    write_reply_header(header, service, request, status, body_bytes);
    if (timing) native::set_timing(header, *timing);
    std::memcpy(&bytes_[kLengthRoom], header.data(), header.size());
  }

  [[nodiscard]] std::span<const std::byte> bytes() const {
    return std::span{bytes_}.subspan(from_, to_ - from_);
  }

 private:
  static constexpr std::size_t kLengthRoom = 4;

  std::array<std::byte, kLengthRoom + sizeof(Header)> bytes_{};
  std::size_t from_;
  std::size_t to_;
};

}  // namespace margay::framing

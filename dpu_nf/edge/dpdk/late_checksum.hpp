#pragma once

#include "edge/dpdk/checksum.hpp"
#include "edge/edge.hpp"

namespace margay::nf {

/// Finishes a UDP checksum that the port has not checked, if possible while the body is copied anyway.
/// `Message::unconfirmed` is the sum of the datagram's headers.
struct LateChecksum {
  [[gnu::always_inline]] static bool intact(const Message& message) {
    return message.unconfirmed == 0 || Sum{message.unconfirmed}.add(message.bytes()).sound();
  }

  /// As in ConfirmedOnArrival.
  template <class Copy>
  [[gnu::always_inline]] static bool copy_body(const Message& message, std::uint32_t header_bytes,
                                               std::byte* to, Copy& copy) {
    const std::span<const std::byte> bytes = message.bytes();
    const std::span<const std::byte> body = bytes.subspan(header_bytes);
    if constexpr (requires { copy.template read_along<LaneSum<Vector128>>(body, to); }) {
      const std::uint32_t body_sum = copy.template read_along<LaneSum<Vector128>>(body, to);
      if (message.unconfirmed == 0) return true;
      Sum sum{std::uint64_t{message.unconfirmed} + body_sum};
      if (header_bytes > 0) sum.add(bytes.first(header_bytes));
      return sum.sound();
    } else {
      if (message.unconfirmed != 0 && Sum::goes_by_words(body.size())) [[likely]] {
        copy.claim_ahead(body.size(), to);
        Sum sum{message.unconfirmed};
        if (header_bytes > 0) sum.add(bytes.first(header_bytes));
        return sum.add_and_copy(body, to).sound();
      }
      copy(body, to);
      return intact(message);
    }
  }
};

}  // namespace margay::nf

#pragma once

#include <fmt/core.h>

#include <string>

#include "peer.hpp"

namespace margay::bench {

/// The bytes that a protocol puts around each body of one size.
struct Wrapping {
  Wrapping(Protocol protocol, unsigned body_bytes) {
    using namespace std::string_literals;
    const auto length = [](unsigned bytes) {
      const std::uint32_t big_endian = htonl(bytes);
      return std::string(reinterpret_cast<const char*>(&big_endian), sizeof big_endian);
    };
    switch (protocol) {
      case Protocol::kMargay:
        request_head = length(16 + body_bytes) + "MG\1\0\0\0\0\0"s;
        reply_head = length(16 + body_bytes) + "MG\1\1\0\0\0\0"s;
        has_id = true;
        break;
      case Protocol::kRaw:
        request_head = reply_head = length(body_bytes);
        break;
      case Protocol::kRedis:
        reply_head = fmt::format("${}\r\n", body_bytes);
        request_head = "*2\r\n$4\r\nECHO\r\n" + reply_head;
        tail = "\r\n";
        break;
    }
  }

  std::string request_head;
  std::string reply_head;
  bool has_id = false;  ///< Eight bytes of it follow the head, and the replies keep no order.
  std::string tail;
};

}  // namespace margay::bench

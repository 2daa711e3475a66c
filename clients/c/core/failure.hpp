#pragma once

#include <cstdint>

#include "base/errors.hpp"

namespace margay::client {

/// What can go wrong at the client's end. <margay/client.h> has these numbers, so they never change.
enum class Fault : std::int8_t {
  kNoReply = -1,
  kRefused = -2,
  kDisconnected = -3,
  kInvalid = -4,
  kSystem = -5,
  kQueueFull = -6,
};

class Failure : public Error {
 public:
  template <class... Args>
  Failure(Fault fault, fmt::format_string<Args...> format, Args&&... args)
      : Error{format, std::forward<Args>(args)...}, fault_{fault} {}

  [[nodiscard]] Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

}  // namespace margay::client

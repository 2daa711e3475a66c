#pragma once

#include <span>

#include "ring/format.hpp"

namespace margay::runtime {

class RingWorker;

/// One request in a worker's rings, which the DPU can still write to.
struct Call {
  std::span<const std::byte> body;
  std::span<std::byte> room;
  ring::Result* result;
  RingWorker* worker;
};

}  // namespace margay::runtime

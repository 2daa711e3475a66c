#pragma once

#include <cstdint>

namespace margay {

/// Whether a thread with no work keeps polling, or gives its CPU back.
enum class Idle : std::uint8_t { kPoll, kAdaptive };

}  // namespace margay

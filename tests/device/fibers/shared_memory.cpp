#include "shared_memory.hpp"

#include <link.h>

#include <algorithm>
#include <cstring>

#include "grid.hpp"

namespace fibers {
namespace {

/// A block's shared memory starts with whatever was there.
constexpr std::byte kRubbish{0xA5};
constexpr std::size_t kGuardBytes = 256;

SharedMemory* now_in = nullptr;

/// This thread's variables of the library that holds `member`.
std::span<std::byte> thread_locals_around(std::byte* member) {
  std::span<std::byte> found{member, 0};
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* context) {
        auto& sought = *static_cast<std::span<std::byte>*>(context);
        auto* first = static_cast<std::byte*>(library->dlpi_tls_data);
        for (const auto& segment : std::span{library->dlpi_phdr, library->dlpi_phnum}) {
          if (segment.p_type != PT_TLS || first == nullptr) continue;
          if (sought.data() < first || sought.data() >= first + segment.p_memsz) continue;
          sought = {first, segment.p_memsz};
          return 1;
        }
        return 0;
      },
      &found);
  if (found.empty()) throw std::logic_error{"dynamic shared memory must be a thread-local array"};
  return found;
}

}  // namespace

SharedMemory::SharedMemory(std::byte* dynamic, std::size_t dynamic_bytes)
    : home_{thread_locals_around(dynamic)},
      past_the_end_{dynamic + dynamic_bytes, std::min(kGuardBytes, kSharedBytes - dynamic_bytes)},
      kept_(home_.size(), kRubbish) {}

SharedMemory::~SharedMemory() {
  if (now_in == this) now_in = nullptr;
}

void SharedMemory::bring_in() {
  if (now_in == this) return;
  if (now_in != nullptr) std::memcpy(now_in->kept_.data(), now_in->home_.data(), now_in->home_.size());
  std::memcpy(home_.data(), kept_.data(), kept_.size());
  now_in = this;
}

bool SharedMemory::overrun() const {
  return std::ranges::any_of(past_the_end_, [](std::byte byte) { return byte != kRubbish; });
}

}  // namespace fibers

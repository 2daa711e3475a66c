#pragma once

#include <array>
#include <bit>
#include <memory_resource>

#include "edge/linux/udp_socket.hpp"

namespace margay::nf {

/// A received datagram, whose bytes follow it in memory. It is a message's handle.
struct alignas(64) Datagram {
  [[nodiscard]] std::byte* bytes() { return reinterpret_cast<std::byte*>(this + 1); }

  ReturnPath path;
  union {
    unsigned size_class = 0;  ///< While it is in use.
    Datagram* next_unused;    ///< While it is not.
  };
};

/// Keeps datagrams by their own size, so that a backlog of small ones costs little, whatever `max_request`
/// is. It allocates only when it holds more of a size than ever before, and the backlogs bound that.
class DatagramPool {
 public:
  /// For up to 64 KiB.
  Datagram& take(std::uint32_t bytes) {
    const auto size_class = static_cast<unsigned>(std::bit_width((std::max(bytes, 1U) - 1) / kLeastBytes));
    Datagram*& unused = unused_[size_class];
    Datagram& datagram = unused != nullptr ? *std::exchange(unused, unused->next_unused) : grow(size_class);
    datagram.size_class = size_class;
    return datagram;
  }

  void give_back(Datagram& datagram) {
    Datagram*& unused = unused_[datagram.size_class];
    datagram.next_unused = std::exchange(unused, &datagram);
  }

 private:
  static constexpr std::uint32_t kLeastBytes = 64;

  [[gnu::noinline]] Datagram& grow(unsigned size_class) {
    return *new (memory_.allocate(sizeof(Datagram) + (kLeastBytes << size_class), alignof(Datagram)))
        Datagram{};
  }

  std::pmr::monotonic_buffer_resource memory_;
  std::array<Datagram*, 11> unused_{};  ///< Stacks, for 64 bytes, 128, and so on.
};

}  // namespace margay::nf

#pragma once

#include <poll.h>
#include <sys/epoll.h>

#include <array>
#include <span>

#include "base/clock.hpp"
#include "base/handles.hpp"

namespace margay::client {

/// The descriptors that tell when a channel has work, each with its events. One that is unused is -1.
using Watched = std::array<pollfd, 2>;

constexpr Watched watching(int descriptor, bool for_room = false) {
  return {pollfd{descriptor, static_cast<short>(for_room ? POLLIN | POLLOUT : POLLIN), 0}, pollfd{-1, 0, 0}};
}
inline constexpr Watched kNothingWatched = watching(-1);

/// False if `deadline` or a signal came first.
bool wait_for(Watched watched, Time deadline);

/// One descriptor that is readable while any of many has work.
class Poller {
 public:
  Poller();

  /// `current` is what this was last given for the same tag, and is brought up to date.
  void watch(Watched& current, const Watched& wanted, std::uint64_t tag);
  /// Fills the front of `events`, whose `data.u64` are tags, and returns that part. It does not wait.
  [[nodiscard]] std::span<epoll_event> ready(std::span<epoll_event> events) const;
  [[nodiscard]] int descriptor() const { return epoll_.get(); }

 private:
  FileDescriptor epoll_;
};

}  // namespace margay::client

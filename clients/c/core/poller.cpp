#include "core/poller.hpp"

#include <algorithm>

#include "base/errors.hpp"

namespace margay::client {

bool wait_for(Watched watched, Time deadline) {
  const timespec limit = to_timespec(std::max(deadline - Clock::now(), Duration::zero()));
  return ppoll(watched.data(), watched.size(), deadline == Time::max() ? nullptr : &limit, nullptr) > 0;
}

Poller::Poller() : epoll_{checked(epoll_create1(EPOLL_CLOEXEC), "make an epoll instance")} {}

void Poller::watch(Watched& current, const Watched& wanted, std::uint64_t tag) {
  static_assert(POLLIN == EPOLLIN && POLLOUT == EPOLLOUT);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    epoll_event event{.events = static_cast<std::uint32_t>(wanted[i].events), .data = {.u64 = tag}};
    const auto control = [&](int action, int watched) {
      if (watched >= 0) checked(epoll_ctl(epoll_.get(), action, watched, &event), "watch a socket");
    };
    if (current[i].fd != wanted[i].fd) {
      control(EPOLL_CTL_DEL, current[i].fd);
      control(EPOLL_CTL_ADD, wanted[i].fd);
    } else if (current[i].events != wanted[i].events) {
      control(EPOLL_CTL_MOD, wanted[i].fd);
    }
    current[i] = wanted[i];
  }
}

std::span<epoll_event> Poller::ready(std::span<epoll_event> events) const {
  const int count = epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()), 0);
  return events.first(static_cast<std::size_t>(std::max(count, 0)));
}

}  // namespace margay::client

#include "edge/linux/readiness.hpp"

#include "base/errors.hpp"

namespace margay::nf {

Readiness::Readiness(std::vector<UdpSocket*> sockets) : sockets_{std::move(sockets)} {
  if (sockets_.size() <= kFewSockets) {
    for (const UdpSocket* socket : sockets_) watched_.push_back({socket->descriptor.get(), POLLIN, 0});
    return;
  }
  epoll_ = FileDescriptor{checked(epoll_create1(EPOLL_CLOEXEC), "make an epoll set")};
  for (UdpSocket* socket : sockets_) {
    epoll_event wanted{.events = EPOLLIN, .data = {.ptr = socket}};
    checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket->descriptor.get(), &wanted), "watch a socket");
  }
  events_.resize(sockets_.size());
  watched_.push_back({epoll_.get(), POLLIN, 0});
}

std::span<UdpSocket* const> Readiness::ask_epoll() {
  const int found = epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), 0);
  const auto ready = std::span{sockets_}.first(static_cast<std::size_t>(std::max(found, 0)));
  for (std::size_t i = 0; i < ready.size(); ++i) ready[i] = static_cast<UdpSocket*>(events_[i].data.ptr);
  return ready;
}

void Readiness::wait(Duration limit) {
  const timespec timeout = to_timespec(limit);
  ppoll(watched_.data(), watched_.size(), &timeout, nullptr);
}

}  // namespace margay::nf

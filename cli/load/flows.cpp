#include "load/flows.hpp"

#include <linux/sock_diag.h>
#include <sys/resource.h>

#include "base/errors.hpp"
#include "client/io.hpp"

namespace margay::load {
namespace {

/// More than is sent in a pass, so that replies never fall behind a generator that is flat out.
constexpr std::size_t kReceiveBurst = 2 * Flows::kBurst;

void allow_sockets(std::size_t count) {
  constexpr std::size_t kOtherFiles = 16;
  rlimit files{};
  checked(getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
  if (files.rlim_max < count + kOtherFiles) {
    throw Error{"{} flows need as many sockets, but the limit on open files is {}; raise `ulimit -Hn`", count,
                files.rlim_max};
  }
  files.rlim_cur = files.rlim_max;
  checked(setrlimit(RLIMIT_NOFILE, &files), "raise the limit on open files");
}

}  // namespace

Flows::Flows(const Plan& plan)
    : header_bytes_{plan.target.header_bytes},
      epoll_{checked(epoll_create1(EPOLL_CLOEXEC), "make an epoll instance")},
      ready_(kReceiveBurst),
      room_(kReceiveBurst * client::kMaxDatagram),
      incoming_parts_(kReceiveBurst),
      incoming_(kReceiveBurst) {
  allow_sockets(plan.flows);
  const auto buffer = static_cast<int>(plan.receive_buffer);
  for (std::size_t flow = 0; flow < plan.flows; ++flow) {
    const int socket =
        sockets_.emplace_back(client::connect_to(plan.target.address, plan.target.interface)).get();
    checked(setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer), "size a socket's buffer");
    epoll_event event{.events = EPOLLIN, .data = {.u64 = flow}};
    checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event), "watch a socket");
  }
  for (std::size_t i = 0; i < kReceiveBurst; ++i) {
    incoming_parts_[i] = {&room_[i * client::kMaxDatagram], client::kMaxDatagram};
    incoming_[i].msg_hdr.msg_iov = &incoming_parts_[i];
    incoming_[i].msg_hdr.msg_iovlen = 1;
  }
}

std::size_t Flows::send(std::size_t flow, std::span<Request> burst) {
  for (std::size_t i = 0; i < burst.size(); ++i) {
    outgoing_parts_[i] = {iovec{burst[i].header.data(), header_bytes_},
                          iovec{const_cast<char*>(burst[i].body.data()), burst[i].body.size()}};
    outgoing_[i].msg_hdr.msg_iov = outgoing_parts_[i].data();
    outgoing_[i].msg_hdr.msg_iovlen = outgoing_parts_[i].size();
  }
  const int sent =
      sendmmsg(sockets_[flow].get(), outgoing_.data(), static_cast<unsigned>(burst.size()), MSG_DONTWAIT);
  if (sent < 0 && errno == EAGAIN) filled_ = true;
  return moved(sent);
}

bool Flows::receive(const Receiver& receiver) {
  const int ready = epoll_wait(epoll_.get(), ready_.data(), static_cast<int>(ready_.size()), 0);
  for (const epoll_event& event : std::span{ready_}.first(static_cast<std::size_t>(std::max(ready, 0)))) {
    const std::size_t flow = event.data.u64;
    const std::size_t count =
        moved(recvmmsg(sockets_[flow].get(), incoming_.data(), kReceiveBurst, MSG_DONTWAIT, nullptr));
    const Time now = Clock::now();
    for (std::size_t i = 0; i < count; ++i) {
      receiver(flow, {&room_[i * client::kMaxDatagram], incoming_[i].msg_len}, now);
    }
  }
  return ready > 0;
}

void Flows::wait(Duration limit) const { client::wait_until_readable(epoll_, limit); }

std::uint64_t Flows::drops() const {
  std::uint64_t drops = 0;
  for (const FileDescriptor& socket : sockets_) {
    std::array<std::uint32_t, SK_MEMINFO_VARS> counters{};
    socklen_t size = sizeof counters;
    checked(getsockopt(socket.get(), SOL_SOCKET, SO_MEMINFO, counters.data(), &size),
            "read a socket's drops");
    drops += counters[SK_MEMINFO_DROPS];
  }
  return drops;
}

std::size_t Flows::moved(int count) {
  if (count >= 0) return static_cast<std::size_t>(count);
  if (errno != EAGAIN && errno != ENOBUFS) error_ = errno;
  return 0;
}

}  // namespace margay::load

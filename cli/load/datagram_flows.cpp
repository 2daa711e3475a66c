#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <array>
#include <vector>

#include "base/errors.hpp"
#include "core/udp.hpp"
#include "load/flows.hpp"

namespace margay::load {
namespace {

/// A UDP socket for each flow. It moves a whole burst in one system call, which a client::Channel does not.
class DatagramFlows final : public Flows {
 public:
  DatagramFlows(const Plan& plan, Result& result)
      : result_{result},
        header_bytes_{plan.target.header_bytes},
        room_(kReceiveBurst * client::kMaxDatagram) {
    const auto buffer = static_cast<int>(plan.receive_buffer);
    for (std::size_t flow = 0; flow < plan.flows; ++flow) {
      const int socket =
          sockets_.emplace_back(client::connect_udp(plan.target.address, plan.target.interface)).get();
      checked(setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer), "size a socket's buffer");
      client::Watched watched = client::kNothingWatched;
      poller_.watch(watched, client::watching(socket), flow);
    }
    for (std::size_t i = 0; i < kReceiveBurst; ++i) {
      incoming_parts_[i] = {&room_[i * client::kMaxDatagram], client::kMaxDatagram};
      incoming_[i].msg_hdr.msg_iov = &incoming_parts_[i];
      incoming_[i].msg_hdr.msg_iovlen = 1;
    }
  }

  std::optional<std::size_t> next() override { return turns_++ % sockets_.size(); }

  std::size_t send(std::size_t flow, std::span<Request> burst) override {
    for (std::size_t i = 0; i < burst.size(); ++i) {
      outgoing_parts_[i] = {iovec{burst[i].header.data(), header_bytes_},
                            iovec{const_cast<char*>(burst[i].body.data()), burst[i].body.size()}};
      outgoing_[i].msg_hdr.msg_iov = outgoing_parts_[i].data();
      outgoing_[i].msg_hdr.msg_iovlen = outgoing_parts_[i].size();
    }
    const int sent =
        sendmmsg(sockets_[flow].get(), outgoing_.data(), static_cast<unsigned>(burst.size()), MSG_DONTWAIT);
    if (sent < 0 && errno == EAGAIN) result_.sockets_filled = true;
    return moved(sent);
  }

  bool receive(const Receiver& receiver) override {
    const std::span<epoll_event> ready = poller_.ready(events_);
    for (const epoll_event& event : ready) {
      const std::size_t flow = event.data.u64;
      const std::size_t count =
          moved(recvmmsg(sockets_[flow].get(), incoming_.data(), kReceiveBurst, MSG_DONTWAIT, nullptr));
      const Time now = Clock::now();
      for (std::size_t i = 0; i < count; ++i) {
        receiver(flow, {&room_[i * client::kMaxDatagram], incoming_[i].msg_len}, now);
      }
    }
    return !ready.empty();
  }

  void wait(Duration limit) const override {
    client::wait_for(client::watching(poller_.descriptor()), Clock::now() + limit);
  }

  [[nodiscard]] bool has_ended(std::size_t /*flow*/) const override { return false; }

  void finish(const Receiver& /*receiver*/) override {
    for (const FileDescriptor& socket : sockets_) {
      std::array<std::uint32_t, SK_MEMINFO_VARS> counters{};
      socklen_t size = sizeof counters;
      checked(getsockopt(socket.get(), SOL_SOCKET, SO_MEMINFO, counters.data(), &size),
              "read a socket's drops");
      result_.socket_drops += counters[SK_MEMINFO_DROPS];
    }
  }

 private:
  /// More than is sent in a pass, so that replies never fall behind a generator that is flat out.
  static constexpr std::size_t kReceiveBurst = 2 * kBurst;

  /// The count that sendmmsg or recvmmsg returned, or 0 with its error noted.
  std::size_t moved(int count) {
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EAGAIN && errno != ENOBUFS) result_.socket_error = errno;
    return 0;
  }

  Result& result_;
  std::size_t header_bytes_;
  client::Poller poller_;
  std::vector<FileDescriptor> sockets_;
  std::size_t turns_ = 0;

  std::array<epoll_event, kReceiveBurst> events_{};
  std::vector<char> room_;
  std::array<iovec, kReceiveBurst> incoming_parts_{};
  std::array<mmsghdr, kReceiveBurst> incoming_{};
  std::array<std::array<iovec, 2>, kBurst> outgoing_parts_{};
  std::array<mmsghdr, kBurst> outgoing_{};
};

}  // namespace

std::unique_ptr<Flows> open_datagram_flows(const Plan& plan, Result& result) {
  return std::make_unique<DatagramFlows>(plan, result);
}

}  // namespace margay::load

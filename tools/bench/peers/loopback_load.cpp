#include <netinet/udp.h>

#include "bodies.hpp"
#include "burst.hpp"

namespace margay::bench {
namespace {

constexpr std::uint32_t kFirstAddress = 0x7F01'0001;  // 127.1.0.1
constexpr unsigned kFlowShift = 48;                   // A body's number begins with its flow's.

/// The buffers of one recvmmsg or sendmmsg, each with a local address and a size of its segments.
class Trains {
 public:
  static constexpr unsigned kSize = 64;

  Trains() : memory_(std::size_t{kSize} * kStride) {
    for (unsigned i = 0; i < kSize; ++i) {
      vectors_[i].iov_base = data(i);
      msghdr& header = messages_[i].msg_hdr;
      header.msg_iov = &vectors_[i];
      header.msg_iovlen = 1;
      header.msg_control = &controls_[i];
    }
  }

  std::byte* data(unsigned i) { return &memory_[std::size_t{i} * kStride]; }

  void address(unsigned i, sockaddr_in& server, std::uint32_t source, unsigned bytes, unsigned segment) {
    vectors_[i].iov_len = bytes;
    msghdr& header = messages_[i].msg_hdr;
    header.msg_name = &server;
    header.msg_namelen = sizeof server;
    header.msg_controllen = CMSG_SPACE(sizeof(in_pktinfo)) + (bytes > segment ? CMSG_SPACE(2) : 0);
    cmsghdr* note = CMSG_FIRSTHDR(&header);
    put(*note, IPPROTO_IP, IP_PKTINFO, in_pktinfo{0, {htonl(source)}, {}});
    if (bytes > segment)
      put(*CMSG_NXTHDR(&header, note), IPPROTO_UDP, UDP_SEGMENT, static_cast<std::uint16_t>(segment));
  }

  void send(const FileDescriptor& udp, unsigned count) {
    for (unsigned sent = 0; sent < count;)
      sent += static_cast<unsigned>(checked(sendmmsg(udp.get(), &messages_[sent], count - sent, 0), "send"));
  }

  /// Shows each datagram to `take`, and returns how many there were.
  unsigned receive(const FileDescriptor& udp, const auto& take) {
    for (unsigned i = 0; i < filled_; ++i) {
      vectors_[i].iov_len = kStride;
      messages_[i].msg_hdr.msg_controllen = sizeof(Control);
    }
    const int count = recvmmsg(udp.get(), messages_.data(), kSize, MSG_DONTWAIT, nullptr);
    filled_ = count < 0 && errno == EAGAIN ? 0 : static_cast<unsigned>(checked(count, "receive"));
    unsigned datagrams = 0;
    for (unsigned i = 0; i < filled_; ++i) {
      std::span<const std::byte> rest{data(i), messages_[i].msg_len};
      auto segment = static_cast<unsigned>(rest.size());
      if (const cmsghdr* gro = CMSG_FIRSTHDR(&messages_[i].msg_hdr))
        std::memcpy(&segment, CMSG_DATA(gro), sizeof segment);
      do {
        const auto datagram = rest.first(std::min<std::size_t>(segment, rest.size()));
        take(datagram);
        rest = rest.subspan(datagram.size());
        ++datagrams;
      } while (!rest.empty());
    }
    return datagrams;
  }

 private:
  static constexpr unsigned kStride = (1U << 16U) + 192;
  struct alignas(cmsghdr) Control {
    std::array<std::byte, CMSG_SPACE(sizeof(in_pktinfo)) + CMSG_SPACE(sizeof(int))> bytes;
  };

  static void put(cmsghdr& note, int level, int type, const auto& value) {
    note.cmsg_len = CMSG_LEN(sizeof value);
    note.cmsg_level = level;
    note.cmsg_type = type;
    std::memcpy(CMSG_DATA(&note), &value, sizeof value);
  }

  std::vector<std::byte> memory_;
  std::array<mmsghdr, kSize> messages_{};
  std::array<iovec, kSize> vectors_{};
  std::array<Control, kSize> controls_{};
  unsigned filled_ = kSize;
};

class LoopbackGenerator {
 public:
  LoopbackGenerator(const sockaddr_in& server, unsigned bytes, const Flows& flows)
      : server_{server}, bodies_{bytes}, window_{flows.window} {
    const int on = 1;
    checked(setsockopt(udp_.get(), IPPROTO_UDP, UDP_GRO, &on, sizeof on), "switch GRO on");
    for (std::uint64_t flow = 0; flow < flows.count; ++flow) {
      flows_.push_back({flow << kFlowShift, flow << kFlowShift});
      with_room_.push_back(static_cast<std::uint32_t>(flow));
    }
  }

  [[nodiscard]] bool waits() const { return in_flight_ > 0; }

  void fill_windows() {
    unsigned trains = 0;
    for (const std::uint32_t index : with_room_) {
      Flow& flow = flows_[index];
      unsigned bytes = 0;
      for (; flow.sent - flow.answered < window_; bytes += bodies_.bytes(), ++in_flight_)
        bodies_.write(requests_.data(trains) + bytes, flow.sent++);
      requests_.address(trains++, server_, kFirstAddress + index, bytes, bodies_.bytes());
      if (trains == Trains::kSize) requests_.send(udp_, std::exchange(trains, 0));
    }
    requests_.send(udp_, trains);
    with_room_.clear();
  }

  unsigned take_replies() {
    return replies_.receive(udp_, [&](std::span<const std::byte> body) {
      std::uint64_t number = 0;
      std::memcpy(&number, body.data(), std::min(body.size(), sizeof number));
      const auto index = static_cast<std::uint32_t>(number >> kFlowShift);
      Flow* flow = index < flows_.size() ? &flows_[index] : nullptr;
      if (flow == nullptr || flow->answered == flow->sent || !bodies_.matches(body, flow->answered))
        throw Error{"a reply is wrong, repeated or out of turn"};
      if (flow->sent - flow->answered++ == window_) with_room_.push_back(index);
      --in_flight_;
    });
  }

 private:
  struct Flow {
    std::uint64_t sent;
    std::uint64_t answered;
  };

  sockaddr_in server_;
  Bodies bodies_;
  unsigned window_;
  FileDescriptor udp_ = roomy_udp_socket();
  std::vector<Flow> flows_;
  std::vector<std::uint32_t> with_room_;
  unsigned in_flight_ = 0;
  Trains requests_;
  Trains replies_;
};

}  // namespace

Outcome generate_on_loopback(const sockaddr_in& server, const Load& load, const Flows& flows) {
  LoopbackGenerator generator{server, load.bytes, flows};
  Outcome outcome;
  const Time began = Clock::now();
  Time heard = began;
  for (Time now = began; now - began < load.length || generator.waits();) {
    if (now - began < load.length) generator.fill_windows();
    const unsigned replies = generator.take_replies();
    if (replies == 0 && now - heard > load.stall)
      throw Error{"stalled: no reply for {:g} s", seconds(load.stall)};
    const Time earlier = std::exchange(now, Clock::now());
    if (replies > 0) {
      heard = now;
    } else {
      outcome.waited += now - earlier;
    }
    outcome.replies += replies;
    outcome.taken = now - began;
  }
  return outcome;
}

}  // namespace margay::bench

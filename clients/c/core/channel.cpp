#include "core/channel.hpp"

#include "core/failure.hpp"
#include "core/stream.hpp"
#include "core/udp.hpp"

namespace margay::client {
namespace {

/// Marks off the messages of a stream by their lengths.
class StreamChannel final : public Channel {
 public:
  StreamChannel(const Destination& destination, std::unique_ptr<Stream> stream)
      : destination_{destination},
        is_sockperf_{destination.framing == config::Framing::kSockperf},
        prefix_bytes_{is_sockperf_ ? 0 : destination.length_bytes},
        stream_{std::move(stream)} {}

  void queue(const framing::Header& header, std::string_view body) override {
    const auto length = std::bit_cast<std::array<char, 4>>(
        htobe32(static_cast<std::uint32_t>(destination_.header_bytes + body.size())));
    outgoing_.append({length.data() + length.size() - prefix_bytes_, prefix_bytes_});
    outgoing_.append({reinterpret_cast<const char*>(header.data()), destination_.header_bytes});
    if (body.size() >= kWorthAWrite) body.remove_prefix(write_queue_and(body));
    outgoing_.append(body);
  }

  void flush() override {
    if (outgoing_.size() > 0) write_queue_and({});
  }

  bool receive(const Receiver& receiver) override {
    try {
      if (!stream_->read(incoming_)) return false;
    } catch (const Failure&) {
      pass_on(receiver);
      throw;
    }
    pass_on(receiver);
    return true;
  }

  [[nodiscard]] std::size_t unsent() const override { return outgoing_.size(); }
  [[nodiscard]] bool delivered() const override { return unsent() == 0 && stream_->delivered(); }
  [[nodiscard]] Watched watched() const override { return stream_->watched(unsent() > 0); }

 private:
  /// A smaller body is copied, so that it can share a write with its neighbours.
  static constexpr std::size_t kWorthAWrite = 32 << 10;

  /// Returns how much of `more` went.
  std::size_t write_queue_and(std::string_view more) {
    const std::size_t written = stream_->write(outgoing_.bytes(), more);
    const std::size_t from_queue = std::min(written, outgoing_.size());
    outgoing_.drop(from_queue);
    return written - from_queue;
  }

  void pass_on(const Receiver& receiver) {
    while (const std::optional<std::string_view> message = first_message()) {
      receiver(*message);
      incoming_.drop(prefix_bytes_ + message->size());
    }
  }

  /// Nothing until all of it has come.
  [[nodiscard]] std::optional<std::string_view> first_message() const {
    const std::string_view bytes = incoming_.bytes();
    const std::size_t at = is_sockperf_ ? framing::sockperf::kLengthAt : 0;
    const std::size_t width = is_sockperf_ ? 4 : prefix_bytes_;
    if (bytes.size() < at + width) return std::nullopt;
    std::size_t length = 0;
    for (const char byte : bytes.substr(at, width)) length = length << 8U | static_cast<unsigned char>(byte);
    if (length > kMaxMessage || length < destination_.header_bytes) {
      throw Failure{Fault::kDisconnected,
                    "{} announced a reply of {} bytes, so check the port and the framing",
                    name_of(destination_), length};
    }
    if (bytes.size() < prefix_bytes_ + length) return std::nullopt;
    return bytes.substr(prefix_bytes_, length);
  }

  Destination destination_;
  bool is_sockperf_;
  std::size_t prefix_bytes_;
  std::unique_ptr<Stream> stream_;
  ByteQueue outgoing_;
  ByteQueue incoming_;
};

}  // namespace

std::unique_ptr<Channel> open_channel(const Destination& destination, Time deadline) {
  if (!destination.is_connected()) return open_udp_channel(destination);
  const auto connect = destination.transport == Transport::kTcp ? connect_tcp : connect_rdma;
  return std::make_unique<StreamChannel>(destination, connect(destination, deadline));
}

}  // namespace margay::client

#include <poll.h>

#include <cstdio>
#include <cstring>
#include <vector>

#include "hop.hpp"
#include "stream.hpp"

namespace margay::bench {
namespace {

/// One client. Bytes are sent back from where they were read, and no more are read until they have left.
class EchoedStream {
 public:
  explicit EchoedStream(FileDescriptor connected) : stream_{std::move(connected)} {}

  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] pollfd interest() const {
    return {stream_.descriptor(), static_cast<short>(unsent_.empty() ? POLLIN : POLLOUT), 0};
  }

  /// Returns whether any byte moved.
  bool step(const Echo& echo, Hop* hop) {
    if (!unsent_.empty()) return flush();

    // What was kept is the start of a message.
    const std::size_t kept = kept_.size();
    std::memmove(buffer_.data(), kept_.data(), kept);
    kept_ = std::span{buffer_}.first(kept);
    const std::size_t bytes = or_end(stream_.read(std::span{buffer_}.subspan(kept)));
    if (bytes == 0) return false;
    unsent_ = std::span{buffer_}.first(kept + bytes);
    if (echo.sockperf) answer_sockperf();
    if (unsent_.empty()) return true;
    if (hop != nullptr) hop->visit(echo.wait);
    flush();
    return true;
  }

 private:
  /// Narrows `unsent_` from what was read to the answers, and keeps a last message that is not whole.
  void answer_sockperf() {
    constexpr std::size_t kLowFlags = 9, kLength = 10, kHeaderBytes = 14;
    constexpr std::byte kFromClient{1}, kWantsPong{2};
    std::size_t answered = 0;
    for (kept_ = unsent_; kept_.size() >= kHeaderBytes;) {
      std::uint32_t length = 0;
      std::memcpy(&length, &kept_[kLength], sizeof length);
      length = ntohl(length);
      if (length < kHeaderBytes || length > buffer_.size()) throw Error{"a client does not speak sockperf"};
      if (length > kept_.size()) break;
      if ((kept_[kLowFlags] & kWantsPong) != std::byte{}) {
        kept_[kLowFlags] &= ~kFromClient;
        std::memmove(&buffer_[answered], kept_.data(), length);
        answered += length;
      }
      kept_ = kept_.subspan(length);
    }
    unsent_ = unsent_.first(answered);
  }

  bool flush() {
    const std::size_t bytes = or_end(stream_.write(unsent_));
    unsent_ = unsent_.subspan(bytes);
    return bytes > 0;
  }

  std::size_t or_end(std::optional<std::size_t> bytes) {
    ended_ = !bytes;
    return bytes.value_or(0);
  }

  Stream stream_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(kReadBytes);
  std::span<std::byte> unsent_;
  std::span<std::byte> kept_{buffer_.data(), 0};
  bool ended_ = false;
};

FileDescriptor listen_at(const sockaddr_in& address) {
  FileDescriptor listener{checked(socket(AF_INET, SOCK_STREAM, 0), "open a socket")};
  const int on = 1;
  checked(setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "reuse the address");
  checked(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "bind the socket");
  checked(listen(listener.get(), SOMAXCONN), "listen");
  return listener;
}

}  // namespace

void serve_tcp(const sockaddr_in& address, const Echo& echo) {
  const FileDescriptor listener = listen_at(address);
  const auto hop = echo.hop_cpu ? std::make_unique<Hop>(*echo.hop_cpu, echo.hop_wait) : nullptr;
  fmt::print(stderr, "socket-peer is ready\n");

  constexpr unsigned kPassesBetweenPolls = 1024;
  std::vector<EchoedStream> clients;
  std::vector<pollfd> ready;
  for (unsigned pass = 0;; ++pass) {
    bool moved = false;
    // To ask whether a lone client has sent would add a system call to each of its trips.
    if (clients.size() == 1 && echo.wait != Wait::kBlock && pass % kPassesBetweenPolls != 0) {
      moved = clients.front().step(echo, hop.get());
    } else {
      ready.clear();
      for (const EchoedStream& client : clients) ready.push_back(client.interest());
      ready.push_back({listener.get(), POLLIN, 0});
      if (poll(ready.data(), ready.size(), echo.wait == Wait::kBlock ? -1 : 0) > 0) moved = true;
      for (std::size_t i = 0; i < clients.size(); ++i)
        if (ready[i].revents != 0) clients[i].step(echo, hop.get());
      if (ready.back().revents != 0)
        clients.emplace_back(FileDescriptor{checked(accept(listener.get(), nullptr, nullptr), "accept")});
    }
    std::erase_if(clients, [](const EchoedStream& client) { return client.ended(); });
    if (!moved) idle(echo.wait);
  }
}

}  // namespace margay::bench

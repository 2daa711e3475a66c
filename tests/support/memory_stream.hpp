#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>

#include "edge/stream/byte_stream.hpp"

namespace margay::testing {

/// The client's end of a MemoryStream.
struct StreamClient {
  void send(std::string_view bytes) {
    unread += bytes;
    tell();
  }
  void half_close() {
    done_sending = true;
    tell();
  }
  /// Lets the server write so many more bytes.
  void make_room(std::size_t bytes) {
    room += bytes;
    tell();
  }
  void tell() const {
    if (stream == nullptr) return;
    stream->readable = stream->writable = true;
    stream->wake();
  }

  nf::ByteStream* stream = nullptr;  ///< Null once the server has closed it.
  std::string unread;
  std::size_t read_at = 0;
  std::string received;
  std::size_t room = std::size_t{1} << 40U;
  bool done_sending = false;
};

class MemoryStream final : public nf::ByteStream {
 public:
  explicit MemoryStream(std::shared_ptr<StreamClient> client) : client_{std::move(client)} {
    client_->stream = this;
  }
  MemoryStream(const MemoryStream&) = delete;
  MemoryStream& operator=(const MemoryStream&) = delete;
  ~MemoryStream() override { client_->stream = nullptr; }

  std::size_t read(std::span<std::byte> to) override {
    const std::size_t count =
        client_->unread.copy(reinterpret_cast<char*>(to.data()), to.size(), client_->read_at);
    client_->read_at += count;
    ended = count == 0 && client_->done_sending;
    readable = count == to.size() || (client_->done_sending && !ended);
    return count;
  }
  std::size_t write(std::span<const iovec> from) override {
    const std::size_t before = client_->room;
    for (const iovec& part : from) {
      const std::size_t count = std::min(part.iov_len, client_->room);
      client_->received.append(static_cast<const char*>(part.iov_base), count);
      client_->room -= count;
    }
    writable = client_->room > 0;
    return before - client_->room;
  }
  bool finish() override { return true; }
  void abort() override {}

 private:
  std::shared_ptr<StreamClient> client_;
};

inline std::string with_length(const std::string& message, unsigned length_bytes = 4) {
  std::string framed;
  while (length_bytes-- > 0) framed += static_cast<char>(message.size() >> (8 * length_bytes));
  return framed + message;
}

}  // namespace margay::testing

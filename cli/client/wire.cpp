#include "client/wire.hpp"

#include <sys/random.h>

#include "base/errors.hpp"

namespace margay::client {
namespace {

namespace native = framing::native;
namespace sockperf = framing::sockperf;
using config::Framing;

std::size_t id_at(Framing framing) { return framing == Framing::kMargay ? 8 : 0; }

template <class Number>
void put(framing::Header& header, std::size_t at, Number number) {
  std::memcpy(&header[at], &number, sizeof number);
}

template <class Number>
Number get(const framing::Header& header, std::size_t at) {
  Number number = 0;
  std::memcpy(&number, &header[at], sizeof number);
  return number;
}

bool is_sockperf_reply(const framing::Header& header, std::size_t datagram_bytes) {
  return (header[sockperf::kFlagsAt] & sockperf::kClient) == std::byte{0} &&
         be32toh(get<std::uint32_t>(header, sockperf::kLengthAt)) == datagram_bytes;
}

bool is_native_reply(const framing::Header& header, framing::Status status) {
  framing::Header sound = header;
  native::make_reply(sound, status);
  return header[0] == std::byte{'M'} && header[1] == std::byte{'G'} && header == sound;
}

}  // namespace

std::uint64_t random_id() {
  std::uint64_t id = 0;
  checked(getrandom(&id, sizeof id, 0), "draw a request id");
  return id >> 2;  // Room to count up.
}

framing::Header request_header(const Target& target, std::uint64_t id, std::size_t body_bytes) {
  framing::Header header{};
  put(header, id_at(target.framing), htobe64(id));
  if (target.framing == Framing::kSockperf) {
    header[sockperf::kFlagsAt] =
        target.one_way ? sockperf::kClient : sockperf::kClient | sockperf::kPongWanted;
    put(header, sockperf::kLengthAt, htobe32(static_cast<std::uint32_t>(target.header_bytes + body_bytes)));
  } else if (target.framing == Framing::kMargay) {
    header[0] = std::byte{'M'};
    header[1] = std::byte{'G'};
    header[native::kVersionAt] = native::kVersion;
    header[native::kKindAt] = target.one_way ? native::kOneWay : native::kRequest;
  }
  return header;
}

std::optional<Reply> parse_reply(const Target& target, std::string_view datagram) {
  if (datagram.size() < target.header_bytes) return std::nullopt;
  Reply reply{.id = std::nullopt, .body = datagram.substr(target.header_bytes)};
  if (target.framing == Framing::kRaw) return reply;

  framing::Header header{};
  std::memcpy(header.data(), datagram.data(), target.header_bytes);
  reply.id = be64toh(get<std::uint64_t>(header, id_at(target.framing)));
  if (target.framing == Framing::kSockperf) {
    if (!is_sockperf_reply(header, datagram.size())) return std::nullopt;
  } else {
    reply.status = static_cast<framing::Status>(header[native::kStatusAt]);
    if (!is_native_reply(header, reply.status)) return std::nullopt;
  }
  return reply;
}

std::string name_of(framing::Status status) {
  static constexpr std::array kNames{"ok",      "bad_request", "too_large", "busy",
                                     "no_host", "host_lost",   "timed_out", "kernel_error"};
  const auto number = static_cast<std::size_t>(status);
  return number < kNames.size() ? kNames[number] : fmt::format("status_{}", number);
}

}  // namespace margay::client

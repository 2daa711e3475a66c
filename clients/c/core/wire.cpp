#include "core/wire.hpp"

#include <sys/random.h>

#include "base/errors.hpp"

namespace margay::client {
namespace {

namespace native = framing::native;
namespace sockperf = framing::sockperf;
using config::Framing;
using framing::Status;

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

bool is_sockperf_reply(const framing::Header& header, std::size_t message_bytes) {
  return (header[sockperf::kFlagsAt] & sockperf::kClient) == std::byte{0} &&
         be32toh(get<std::uint32_t>(header, sockperf::kLengthAt)) == message_bytes;
}

bool is_native_reply(const framing::Header& header, Status status, bool has_timing) {
  framing::Header sound = header;
  native::make_reply(sound, status);
  if (has_timing) std::copy(&header[native::kFlagsAt], &header[native::kIdAt], &sound[native::kFlagsAt]);
  return header[0] == std::byte{'M'} && header[1] == std::byte{'G'} && header == sound;
}

const char* meaning_of(Status status) {
  switch (status) {
    case Status::kBadRequest:
      return "the service refused the request; check the body's size and form";
    case Status::kTooLarge:
      return "the request is larger than the service's max_request, or its reply is too long to send";
    case Status::kBusy:
      return "the service's queue is full; try again";
    case Status::kNoHost:
      return "no host serves it; check that margay-host runs";
    case Status::kHostLost:
      return "its host went away, and the request may have run";
    case Status::kTimedOut:
      return "the service's timeout passed, and the request may have run";
    case Status::kKernelError:
      return "the kernel failed on it";
    case Status::kDeadlinePassed:
      return "no worker could answer within the request's deadline";
    default:
      return "a failure that this version does not know";
  }
}

}  // namespace

std::uint64_t random_id() {
  std::uint64_t id = 0;
  checked(getrandom(&id, sizeof id, 0), "draw a request id");
  return id >> 2;  // Room to count up.
}

framing::Header request_header(const Destination& to, std::uint64_t id, std::size_t body_bytes, bool one_way,
                               const Extras& extras) {
  framing::Header header{};
  put(header, id_at(to.framing), htobe64(id));
  if (to.framing == Framing::kSockperf) {
    header[sockperf::kFlagsAt] = one_way ? sockperf::kClient : sockperf::kClient | sockperf::kPongWanted;
    put(header, sockperf::kLengthAt, htobe32(static_cast<std::uint32_t>(to.header_bytes + body_bytes)));
  } else if (to.framing == Framing::kMargay) {
    header[0] = std::byte{'M'};
    header[1] = std::byte{'G'};
    header[native::kVersionAt] = native::kVersion;
    header[native::kKindAt] = one_way ? native::kOneWay : native::kRequest;
    if (extras.deadline) native::set_deadline(header, *extras.deadline);
    if (extras.timing && !one_way) header[native::kFlagsAt] |= native::kWantsTiming;
  }
  return header;
}

framing::Header description_header(const Destination& to, std::uint64_t id) {
  framing::Header header = request_header(to, id, 0, false);
  header[native::kKindAt] = native::kDescribe;
  return header;
}

std::optional<Reply> parse_reply(const Destination& from, std::string_view message, bool may_have_timing) {
  if (message.size() < from.header_bytes) return std::nullopt;
  Reply reply{.id = std::nullopt, .body = message.substr(from.header_bytes)};
  if (from.framing == Framing::kRaw) return reply;

  framing::Header header{};
  std::memcpy(header.data(), message.data(), from.header_bytes);
  reply.id = be64toh(get<std::uint64_t>(header, id_at(from.framing)));
  if (from.framing == Framing::kSockperf) {
    if (!is_sockperf_reply(header, message.size())) return std::nullopt;
  } else {
    reply.status = static_cast<Status>(header[native::kStatusAt]);
    if (may_have_timing && reply.status == Status::kOk) reply.timing = native::timing_of(header);
    if (!is_native_reply(header, reply.status, reply.timing.has_value())) return std::nullopt;
  }
  return reply;
}

std::string name_of(Status status) {
  const auto number = static_cast<std::size_t>(status);
  return number < kStatusNames.size() ? kStatusNames[number] : fmt::format("status_{}", number);
}

std::string explain(Status status) { return fmt::format("{}: {}", name_of(status), meaning_of(status)); }

}  // namespace margay::client

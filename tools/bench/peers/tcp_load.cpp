#include <poll.h>

#include <deque>
#include <numeric>

#include "bodies.hpp"
#include "stream.hpp"
#include "wrapping.hpp"

namespace margay::bench {
namespace {

using Bytes = std::span<const std::byte>;

Bytes bytes_of(const std::string& text) { return std::as_bytes(std::span{text}); }

FileDescriptor connect_to(const sockaddr_in& server) {
  FileDescriptor tcp{checked(socket(AF_INET, SOCK_STREAM, 0), "open a socket")};
  checked(connect(tcp.get(), reinterpret_cast<const sockaddr*>(&server), sizeof server), "connect");
  return tcp;
}

/// One connection. Each of its `depth` places holds a request, whose reply frees it for the request with a
/// number that is `depth` higher.
///
/// A generator that is slow would hide the difference between two servers. So small requests leave in one
/// write, large ones are never copied, and a reply is compared piece by piece while that is in the cache.
class Pipeline {
 public:
  Pipeline(const sockaddr_in& server, const Bodies& bodies, const Wrapping& wrapping, unsigned depth,
           std::uint64_t first)
      : stream_{connect_to(server)}, bodies_{bodies}, wrapping_{wrapping}, first_{first}, places_(depth) {
    due_.resize(depth);
    std::iota(due_.begin(), due_.end(), first);
  }

  [[nodiscard]] bool waits() const { return answered_ < sent_; }
  [[nodiscard]] std::uint64_t answered() const { return answered_; }
  [[nodiscard]] pollfd interest() const {
    return {stream_.descriptor(), static_cast<short>(POLLIN | (unsent() ? POLLOUT : 0)), 0};
  }

  /// With `more`, it also begins new requests.
  void send(bool more) {
    do {
      if (!unsent() && more) stage();
    } while (unsent() && flush());
  }

  void receive(std::span<std::byte> scratch) {
    std::ranges::copy(kept_, scratch.begin());
    const std::size_t bytes = or_throw(stream_.read(scratch.subspan(kept_.size())));
    Bytes input = scratch.first(kept_.size() + bytes);
    while (!input.empty() && (in_reply_ || take_head(input))) {
      take_part(input, expected_slice_);
      take_part(input, expected_tail_);
      in_reply_ = !expected_slice_.empty() || !expected_tail_.empty();
      if (in_reply_) break;
      due_.push_back(replying_ + places_.size());
      ++answered_;
    }
    kept_.assign(input.begin(), input.end());
  }

 private:
  static constexpr std::size_t kMostCopiedBytes = 16 << 10;

  [[nodiscard]] bool unsent() const {
    return !unsent_staged_.empty() || !unsent_slice_.empty() || !unsent_tail_.empty();
  }

  void stage() {
    std::byte* end = staged_.data();
    const auto append = [&](Bytes bytes) { end = std::ranges::copy(bytes, end).out; };
    while (!due_.empty() && unsent_slice_.empty() && end < staged_.data() + kReadBytes) {
      const std::uint64_t number = due_.front();
      due_.pop_front();
      place_of(number) = number;
      ++sent_;
      append(bytes_of(wrapping_.request_head));
      if (wrapping_.has_id) append(std::as_bytes(std::span{&number, 1}));
      append(std::as_bytes(std::span{&number, 1}));
      if (bodies_.bytes() > kMostCopiedBytes) {
        unsent_slice_ = bodies_.slice(number);
        unsent_tail_ = bytes_of(wrapping_.tail);
      } else {
        append(bodies_.slice(number));
        append(bytes_of(wrapping_.tail));
      }
    }
    unsent_staged_ = {staged_.data(), end};
  }

  /// False if the socket is full.
  bool flush() {
    const auto write = [&](Bytes& part, bool more_follows) {
      if (!part.empty()) part = part.subspan(or_throw(stream_.write(part, more_follows ? MSG_MORE : 0)));
      return part.empty();
    };
    return write(unsent_staged_, !unsent_slice_.empty()) && write(unsent_slice_, !unsent_tail_.empty()) &&
           write(unsent_tail_, false);
  }

  /// Takes a reply as far as its body's number. False if that has not all come.
  bool take_head(Bytes& input) {
    // A refusal is shorter than a reply, so what there is of the head is checked at once.
    Bytes rest = input;
    Bytes head = bytes_of(wrapping_.reply_head);
    take_part(rest, head);
    const std::size_t id_bytes = wrapping_.has_id ? sizeof replying_ : 0;
    if (rest.size() < id_bytes + sizeof replying_) return false;

    std::uint64_t id = 0;
    std::memcpy(&id, rest.data(), sizeof id);
    std::memcpy(&replying_, rest.data() + id_bytes, sizeof replying_);
    const bool in_turn = wrapping_.has_id || replying_ == first_ + answered_;
    if (id != replying_ || !in_turn || std::exchange(place_of(replying_), std::nullopt) != replying_)
      refuse();
    input = rest.subspan(id_bytes + sizeof replying_);
    expected_slice_ = bodies_.slice(replying_);
    expected_tail_ = bytes_of(wrapping_.tail);
    return true;
  }

  static void take_part(Bytes& input, Bytes& expected) {
    const std::size_t bytes = std::min(input.size(), expected.size());
    if (bytes > 0 && std::memcmp(input.data(), expected.data(), bytes) != 0) refuse();
    input = input.subspan(bytes);
    expected = expected.subspan(bytes);
  }

  std::optional<std::uint64_t>& place_of(std::uint64_t number) { return places_[number % places_.size()]; }

  [[noreturn]] static void refuse() { throw Error{"a reply is wrong, repeated or out of turn"}; }

  static std::size_t or_throw(std::optional<std::size_t> bytes) {
    if (!bytes) throw Error{"the server ended a connection"};
    return *bytes;
  }

  Stream stream_;
  const Bodies& bodies_;
  const Wrapping& wrapping_;
  std::uint64_t first_;
  std::uint64_t sent_ = 0;
  std::uint64_t answered_ = 0;
  std::vector<std::optional<std::uint64_t>> places_;
  std::deque<std::uint64_t> due_;

  std::vector<std::byte> staged_ = std::vector<std::byte>(kReadBytes + 2 * kMostCopiedBytes);
  Bytes unsent_staged_, unsent_slice_, unsent_tail_;

  std::vector<std::byte> kept_;  ///< The start of a reply's head.
  bool in_reply_ = false;
  std::uint64_t replying_ = 0;
  Bytes expected_slice_, expected_tail_;
};

}  // namespace

Outcome generate_on_tcp(const sockaddr_in& server, const Load& load, const Flows& flows, Protocol protocol) {
  const Bodies bodies{load.bytes};
  const Wrapping wrapping{protocol, load.bytes};
  std::deque<Pipeline> pipelines;
  for (std::uint64_t flow = 0; flow < flows.count; ++flow)
    pipelines.emplace_back(server, bodies, wrapping, flows.window, flow << 48U);

  std::vector<std::byte> scratch(kReadBytes);
  std::vector<pollfd> ready(flows.count);
  Outcome outcome;
  const Time began = Clock::now();
  std::vector<Time> heard(flows.count, began);
  for (Pipeline& pipeline : pipelines) pipeline.send(true);
  for (Time now = began; std::ranges::any_of(pipelines, &Pipeline::waits);) {
    // Unlike a read, this takes no lock that the arrival of a reply would then wait for.
    std::ranges::transform(pipelines, ready.begin(), &Pipeline::interest);
    const bool has_work = poll(ready.data(), ready.size(), 0) > 0;
    for (unsigned i = 0; i < flows.count; ++i) {
      if (ready[i].revents != 0) {
        heard[i] = now;
        if (ready[i].revents != POLLOUT) pipelines[i].receive(scratch);
        pipelines[i].send(now - began < load.length);
      } else if (pipelines[i].waits() && now - heard[i] > load.stall) {
        throw Error{"stalled: a connection had no reply for {:g} s", seconds(load.stall)};
      }
    }
    const Time earlier = std::exchange(now, Clock::now());
    if (!has_work) outcome.waited += now - earlier;
    outcome.taken = now - began;
  }
  for (const Pipeline& pipeline : pipelines) outcome.replies += pipeline.answered();
  return outcome;
}

}  // namespace margay::bench

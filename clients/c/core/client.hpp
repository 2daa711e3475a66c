#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/channel.hpp"
#include "core/failure.hpp"
#include "core/wire.hpp"

namespace margay::client {

/// How a request ended.
struct Outcome {
  std::uint64_t tag = 0;
  int status = 0;  ///< A framing::Status, or a Fault.
  std::string body;
  std::string error;  ///< Empty if the status is 0.
  std::optional<framing::Timing> timing{};
};

/// Sends requests to one service, and sees to it that each ends once: by its reply, its deadline or the
/// channel's failure. It reads whenever it waits to write, so neither side can block the other.
///
/// The raw framing has no ids, so with it only one request may be open.
class Client {
 public:
  /// While this many bytes wait to be sent, no further request is taken.
  static constexpr std::size_t kMostQueued = std::size_t{64} << 20U;

  Client(const Destination& destination, Time deadline);

  /// For the requests that are made from now on, but for those of `describe`.
  void set_extras(const Extras& extras);
  [[nodiscard]] const Extras& extras() const { return extras_; }

  /// Outcomes of submitted requests that come meanwhile are kept for `poll`.
  [[nodiscard]] Outcome call(std::string_view body, Time deadline);
  /// A call whose reply is the service's description, as JSON.
  [[nodiscard]] Outcome describe(Time deadline);
  /// Returns once the transport has taken the request, whose reply is not awaited even if it asks for one.
  void send(std::string_view body, Time deadline, bool one_way = true);
  /// Waits until closing would lose nothing that `send` was given.
  void finish(Time deadline);

  /// Never waits. Unless it throws, `poll` gives one outcome with this tag.
  void submit(std::string_view body, Time deadline, std::uint64_t tag);
  /// Nothing if no request ends by `deadline`, or none is open.
  [[nodiscard]] std::optional<Outcome> poll(Time deadline);
  /// The outcomes that `poll` has yet to give.
  [[nodiscard]] std::size_t pending() const { return open_.size() + ended_.size(); }

  /// Readable while `poll` has work. It is made on first use, and only then costs anything.
  [[nodiscard]] int descriptor();
  /// Whether a datagram has come that was no reply to an open request.
  [[nodiscard]] bool heard_stray() const { return heard_stray_; }

 private:
  struct Request {
    std::optional<std::uint64_t> tag;  ///< None for that of `call`.
    Time deadline;
    bool for_description = false;
    bool has_extras = false;
  };
  using Requests = std::map<std::uint64_t, Request>;

  /// What `descriptor` is made of.
  struct Doorbell {
    Poller poller;
    Watched channel = kNothingWatched;
    FileDescriptor timer;
    Time due = Time::max();
  };

  void check_room_for(std::string_view body);
  void start(std::string_view body, const Request& request);
  Outcome finish_call(std::string_view body, const Request& request);
  void transmit(const framing::Header& header, std::string_view body);

  void wait_and_work(Time deadline);
  void work();
  bool exchange();
  void take_reply(std::string_view message);
  void end(Requests::iterator request, Outcome outcome);
  void fail_all(const Failure& failure);

  [[nodiscard]] Time next_deadline() const;
  void set_doorbell();

  Destination destination_;
  Extras extras_;
  std::unique_ptr<Channel> channel_;  ///< Null once its connection has ended.
  std::optional<Failure> failure_;    ///< The channel's latest.
  std::uint64_t next_id_ = random_id();
  Requests open_;
  std::set<std::pair<Time, std::uint64_t>> deadlines_;
  std::deque<Outcome> ended_;
  std::optional<Outcome> called_;
  std::optional<Doorbell> doorbell_;
  std::int64_t replies_owed_ = 0;  ///< On a connection, also to requests that have timed out.
  bool has_unconfirmed_sends_ = false;
  bool heard_stray_ = false;
  bool has_asked_for_timing_ = false;  ///< Ever, since a reply may outlast its request.
};

}  // namespace margay::client

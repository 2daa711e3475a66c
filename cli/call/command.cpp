#include "call/command.hpp"

#include <sys/socket.h>

#include "base/errors.hpp"
#include "call/display.hpp"
#include "client/io.hpp"
#include "client/peer.hpp"
#include "client/wire.hpp"
#include "config/scalars.hpp"

namespace margay::call {
namespace {

using client::Target;
using framing::Status;

/// The parser takes a lone word for the target, but in `margay call hello` it is the body.
Options with_lone_word_placed(Options options) {
  std::optional<std::string>& word = options.target.target;
  if (word && !options.body && !options.file && !options.target.config_file &&
      !client::looks_like_peer(*word))
    std::swap(word, options.body);
  return options;
}

std::string body_of(const Options& options, const Target& target) {
  if (options.body) return *options.body;
  if (!options.file && isatty(STDIN_FILENO) != 0) return "";
  return client::read_input(options.file.value_or("-"), target.max_body);
}

const char* meaning_of(Status status) {
  switch (status) {
    case Status::kBadRequest:
      return "the service refused the request; check the body's size and form";
    case Status::kTooLarge:
      return "the request is larger than the service's max_request";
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
    default:
      return "a failure that this version does not know";
  }
}

const char* causes_of_silence(const Target& target, bool heard_something) {
  if (heard_something) return "what came was no reply to this request, so check the framing";
  if (target.framing == config::Framing::kMargay)
    return "check that margay-nf runs, with that address, port and framing, and that the service has no "
           "reply_to";
  return target.framing == config::Framing::kRaw
             ? "check that margay-nf runs, and its log: the raw framing does not answer a failed request"
             : "check that margay-nf runs, and its log: the sockperf framing drops a failed request, and a "
               "reply longer than its request";
}

[[noreturn]] void report_refusal(const Target& target) {
  throw Error{"refused: nothing listens on {}{}", to_string(target.address),
              client::remedy_for_refusal(target)};
}

/// Over loopback, Linux knows of a closed port as soon as the datagram is sent.
bool is_already_refused(const FileDescriptor& socket) {
  int error = 0;
  socklen_t size = sizeof error;
  checked(getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size), "read the socket's state");
  return error == ECONNREFUSED;
}

std::string await_reply(const FileDescriptor& socket, const Target& target, std::uint64_t id,
                        Duration limit) {
  const Time deadline = Clock::now() + limit;
  std::string buffer(client::kMaxDatagram, '\0');
  bool heard_something = false;
  do {
    if (!client::wait_until_readable(socket, deadline - Clock::now())) continue;
    const ssize_t size = recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) continue;  // A bad checksum is found only now.
    if (size < 0 && errno == ECONNREFUSED) report_refusal(target);
    checked(size, "receive the reply");
    heard_something = true;
    const auto reply = client::parse_reply(target, {buffer.data(), static_cast<std::size_t>(size)});
    if (!reply || reply->id.value_or(id) != id) continue;
    if (reply->status == Status::kOk) return std::string{reply->body};
    throw Error{"{}: {}", client::name_of(reply->status), meaning_of(reply->status)};
  } while (Clock::now() < deadline);
  throw Error{"no reply from {} within {:g} s: {}", to_string(target.address), seconds(limit),
              causes_of_silence(target, heard_something)};
}

}  // namespace

void run(const Options& typed) {
  const Options options = with_lone_word_placed(typed);
  const Target target = client::resolve(options.target);
  const Duration timeout = config::time_option("--timeout", options.timeout);
  const std::string body = body_of(options, target);
  client::check_fits(target, body.size(), "the body");

  const std::uint64_t id = client::random_id();
  const framing::Header header = client::request_header(target, id, body.size());
  const std::string request =
      std::string{reinterpret_cast<const char*>(header.data()), target.header_bytes} + body;
  const FileDescriptor socket = client::connect_to(target.address, target.interface);
  checked(send(socket.get(), request.data(), request.size(), 0), "send the request");
  if (!target.awaits_reply()) {
    if (is_already_refused(socket)) report_refusal(target);
    client::note_diverted_replies(target);
    return;
  }

  const std::string reply = await_reply(socket, target, id, timeout);
  if (options.hex) {
    fmt::print("{}", hex_dump(reply));
  } else {
    fmt::print("{}", isatty(STDOUT_FILENO) != 0 ? for_terminal(reply) : reply);
  }
  client::flush_output();
}

}  // namespace margay::call

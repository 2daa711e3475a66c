#include "call/command.hpp"

#include "base/errors.hpp"
#include "call/display.hpp"
#include "client/io.hpp"
#include "config/scalars.hpp"
#include "core/client.hpp"

namespace margay::call {
namespace {

using client::Target;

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

const char* causes_of_silence(const Target& target, bool heard_something) {
  if (heard_something) return "what came was no reply to this request, so check the framing";
  if (target.is_connected()) return "it took the connection, so check the framing, and the log of margay-nf";
  if (target.framing == config::Framing::kMargay)
    return "check that margay-nf runs, with that address, port and framing, and that the service has no "
           "reply_to";
  return target.framing == config::Framing::kRaw
             ? "check that margay-nf runs, and its log: the raw framing does not answer a failed request"
             : "check that margay-nf runs, and its log: the sockperf framing drops a failed request, and a "
               "reply longer than its request";
}

/// Returns the reply, if one is awaited.
std::optional<std::string> ask(const Target& target, std::string_view body, Duration limit) {
  const Time deadline = Clock::now() + limit;
  client::Client client{target, deadline};
  if (!target.awaits_reply()) {
    client.send(body, deadline, target.one_way);
    client.finish(deadline);
    return std::nullopt;
  }
  client::Outcome outcome = client.call(body, deadline);
  if (outcome.status == 0) return std::move(outcome.body);
  if (outcome.status > 0) throw Error{"{}", outcome.error};
  const auto fault = static_cast<client::Fault>(outcome.status);
  if (fault != client::Fault::kNoReply) throw client::Failure{fault, "{}", outcome.error};
  throw Error{"no reply from {} within {:g} s: {}", client::name_of(target), seconds(limit),
              causes_of_silence(target, client.heard_stray())};
}

void print_reply(const std::string& reply, bool as_hex) {
  if (as_hex) {
    fmt::print("{}", hex_dump(reply));
  } else {
    fmt::print("{}", isatty(STDOUT_FILENO) != 0 ? for_terminal(reply) : reply);
  }
  client::flush_output();
}

}  // namespace

void run(const Options& typed) {
  const Options options = with_lone_word_placed(typed);
  const Target target = client::resolve(options.target);
  const Duration timeout = config::time_option("--timeout", options.timeout);
  const std::string body = body_of(options, target);
  client::check_fits(target, body.size(), "the body");

  try {
    if (const auto reply = ask(target, body, timeout)) print_reply(*reply, options.hex);
  } catch (const client::Failure& failure) {
    throw Error{"{}", client::with_remedy(failure, target)};
  }
  client::note_diverted_replies(target);
}

}  // namespace margay::call

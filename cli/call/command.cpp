#include "call/command.hpp"

#include "base/errors.hpp"
#include "call/display.hpp"
#include "call/outputs.hpp"
#include "client/describe.hpp"
#include "client/io.hpp"
#include "config/scalars.hpp"
#include "core/client.hpp"
#include "tensors/samples.hpp"
#include "tensors/text.hpp"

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

bool is_numpy(const std::optional<std::string>& path) { return path && tensors::names_numpy_file(*path); }

/// With no tensors if the service has none, or if nothing that was typed needs them.
model::Description tensors_for(const Options& options, const Target& target, Duration limit) {
  const bool needed = options.tensors || is_numpy(options.output);
  const bool typed_a_file = is_numpy(options.body) && access(options.body.value_or("").c_str(), F_OK) == 0;
  if (!needed && !is_numpy(options.file) && !typed_a_file) return {};
  model::Description description = client::find_tensors(target, limit).value_or(model::Description{});
  if (needed && !description.has_tensors())
    throw UsageError{"{} needs a service that is a model, and has the margay framing",
                     options.tensors ? "--tensors" : "an --output of arrays"};
  if (options.output) check_output_file(*options.output, description.outputs);
  return description;
}

std::string body_of(const Options& options, const Target& target, const model::Description& service) {
  // To a model, such a word can only mean a file.
  if (const auto& path = options.body ? options.body : options.file; service.has_tensors() && is_numpy(path))
    return tensors::read_bodies(path.value_or(""), service.inputs, 1).front();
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

/// On standard error, so that standard output has only the reply.
void print_timing(Duration round_trip, const framing::Timing& timing) {
  using client::time_text;
  fmt::print(stderr, "took {}: {} queued, {} at the host, {} elsewhere\n", time_text(round_trip),
             time_text(timing.queued), time_text(timing.at_host),
             time_text(client::time_elsewhere(round_trip, timing)));
}

/// Returns the reply, if one is awaited.
std::optional<std::string> ask(const Target& target, const client::Extras& extras, std::string_view body,
                               Duration limit) {
  const Time deadline = Clock::now() + limit;
  client::Client client{target, deadline};
  client.set_extras(extras);
  if (!target.awaits_reply()) {
    client.send(body, deadline, target.one_way);
    client.finish(deadline);
    return std::nullopt;
  }
  const Time sent = Clock::now();
  client::Outcome outcome = client.call(body, deadline);
  if (outcome.timing) print_timing(Clock::now() - sent, *outcome.timing);
  if (outcome.status == 0) return std::move(outcome.body);
  if (outcome.status > 0) throw Error{"{}", outcome.error};
  const auto fault = static_cast<client::Fault>(outcome.status);
  if (fault != client::Fault::kNoReply) throw client::Failure{fault, "{}", outcome.error};
  throw Error{"no reply from {} within {:g} s: {}", client::name_of(target), seconds(limit),
              causes_of_silence(target, client.heard_stray())};
}

void print_reply(const std::string& reply, const Options& options, const model::Description& service) {
  const bool to_terminal = isatty(STDOUT_FILENO) != 0;
  if (options.output) {
    save_reply(*options.output, reply, service.outputs);
  } else if (options.hex) {
    fmt::print("{}", hex_dump(reply));
  } else if (options.tensors || (to_terminal && service.has_tensors())) {
    for (const tensors::NamedArray& array : arrays_in(reply, service.outputs))
      fmt::print("{}", as_text(array, !options.tensors));
  } else {
    fmt::print("{}", to_terminal ? for_terminal(reply) : reply);
  }
  client::flush_output();
}

}  // namespace

void run(const Options& typed) {
  const Options options = with_lone_word_placed(typed);
  const Target target = client::resolve(options.target);
  const client::Extras extras = client::extras_for(options.extras, target);
  const Duration timeout = config::time_option("--timeout", options.timeout);
  const model::Description service = tensors_for(options, target, timeout);
  const std::string body = body_of(options, target, service);
  client::check_fits(target, body.size(), "the body");

  try {
    if (const auto reply = ask(target, extras, body, timeout)) print_reply(*reply, options, service);
  } catch (const client::Failure& failure) {
    throw Error{"{}", client::with_remedy(failure, target)};
  }
  client::note_diverted_replies(target);
}

}  // namespace margay::call

#include "client/describe.hpp"

#include "core/client.hpp"

namespace margay::client {
namespace {

bool can_be_asked(const Target& target) {
  return target.framing == config::Framing::kMargay && !target.reply_to &&
         !target.address.address.is_multicast();
}

/// Nothing from a margay-nf that is too old to know the request.
std::optional<std::string> ask(const Target& target, Duration limit) try {
  const Time deadline = Clock::now() + limit;
  Outcome outcome = Client{target, deadline}.describe(deadline);
  if (outcome.status == 0) return std::move(outcome.body);
  if (outcome.status == static_cast<int>(framing::Status::kBadRequest)) return std::nullopt;
  if (outcome.status > 0) throw Error{"{}", outcome.error};
  if (static_cast<Fault>(outcome.status) != Fault::kNoReply)
    throw Failure{static_cast<Fault>(outcome.status), "{}", outcome.error};
  throw Error{
      "no description from {} within {:g} s: check that margay-nf runs there, with the margay framing",
      name_of(target), seconds(limit)};
} catch (const Failure& failure) {
  throw Error{"{}", with_remedy(failure, target)};
}

}  // namespace

std::string fetch_description(const Target& target, Duration limit) {
  if (!can_be_asked(target))
    throw UsageError{
        "a description comes only from a service that has the margay framing, and answers its caller"};
  if (std::optional<std::string> json = ask(target, limit)) return std::move(*json);
  throw Error{"{} gives no description; upgrade its margay-nf", name_of(target)};
}

std::optional<model::Description> find_tensors(const Target& target, Duration limit) {
  const std::optional<std::string> json = can_be_asked(target) ? ask(target, limit) : std::nullopt;
  if (!json) return std::nullopt;
  model::Description description = model::parse_description(*json);
  return description.has_tensors() ? std::optional{std::move(description)} : std::nullopt;
}

}  // namespace margay::client

#include "model_runner/sizing.hpp"

#include <cmath>
#include <map>
#include <set>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace margay::runtime {
namespace {

/// For a reply whose size cannot be told from its request's.
constexpr std::uint32_t kUnforeseenReply = 2U << 20U;
/// For sizes that a model rounds up, or adds to.
constexpr std::uint32_t kSlack = 1024;

std::uint32_t fixed_bytes(const model::Tensors& tensors, const char* what, std::uint32_t header_bytes) {
  const auto layout = model::lay_out(tensors, std::vector<std::uint32_t>(model::count_varying(tensors)));
  if (layout && header_bytes + layout->bytes <= config::kMaxMessage)
    return static_cast<std::uint32_t>(layout->bytes);
  std::vector<std::string> names;
  for (const model::Tensor& tensor : tensors)
    names.push_back(fmt::format("{} {}", in_quotes(tensor.name), type_text(tensor)));
  throw UsageError{"the model's {} are more than the 16 MiB of a message: {}", what, listed(names)};
}

/// A client may lengthen only the inputs that share some sizes, so the smallest such set is what counts.
std::size_t least_varying_bytes(const model::Tensors& inputs, const model::BodyLayout& request) {
  std::map<std::set<std::string>, std::size_t> by_names;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::set<std::string> names;
    for (const model::Dimension& dimension : inputs[i].shape) {
      if (dimension.varies()) names.insert(dimension.name);
    }
    if (!names.empty()) by_names[names] += request.parts[i].bytes;
  }
  std::size_t least = request.bytes;
  for (const auto& [names, bytes] : by_names) least = std::min(least, bytes);
  return std::max<std::size_t>(least, 1);
}

/// How the outputs that vary grew with the request, in the trials.
struct Growth {
  std::uint32_t first_reply = 0;  ///< A shorter request may be padded, and get as much.
  std::uint32_t most_per_byte = 0;
  double seen_per_byte = 0;  ///< It is less where the trials were short of a stride, or the size is constant.
};

/// Nothing unless the trials show that a reply grows no faster than its request.
std::optional<Growth> growth_of(const Interface& model) {
  if (model.shapes_by_value || model.trials.size() < 2) return std::nullopt;
  std::vector<double> requests;
  std::vector<double> replies;
  for (const auto& [request, reply] : model.trials) {
    requests.push_back(static_cast<double>(least_varying_bytes(model.inputs, request)));
    replies.push_back(0);
    for (std::size_t i = 0; i < model.outputs.size(); ++i) {
      if (model::count_varying({model.outputs[i]}) > 0)
        replies.back() += static_cast<double>(reply.parts[i].bytes);
    }
  }
  const double ratio = replies[0] / requests[0];
  if (requests[1] <= requests[0] || replies[1] / requests[1] > ratio || ratio > ring::kMaxBody ||
      replies[0] > config::kMaxMessage)
    return std::nullopt;
  return Growth{static_cast<std::uint32_t>(replies[0]), static_cast<std::uint32_t>(std::ceil(ratio)),
                (replies[1] - replies[0]) / (requests[1] - requests[0])};
}

void size_rooms(ring::Shape& shape, const Interface& model, const Settings& settings) {
  const std::uint32_t least = fixed_bytes(model.outputs, "outputs", settings.header_bytes);
  const std::uint32_t most =
      (settings.takes_connections ? config::kMaxMessage : ring::kMaxBody) - settings.header_bytes;
  if (least > most)
    throw UsageError{"the model's replies have {} bytes, which no datagram holds; add a tcp_port", least};
  if (settings.max_reply > 0 && settings.max_reply < least)
    throw UsageError{"argument \"max_reply\" is {}, and the model's replies have at least {} bytes",
                     settings.max_reply, least};
  shape.room_bytes = least;
  if (model::count_varying(model.outputs) == 0) return;
  if (settings.max_reply > 0) {
    shape.room_bytes = settings.max_reply;
  } else if (const std::optional<Growth> growth = growth_of(model)) {
    shape.room_bytes = std::min(least + growth->first_reply + kSlack, ring::kMaxWideBody);
    shape.room_per_byte = growth->most_per_byte;
  } else {
    std::size_t room = least + kUnforeseenReply;
    for (const Interface::Trial& trial : model.trials) room = std::max(room, 2 * trial.reply.bytes);
    shape.room_bytes = static_cast<std::uint32_t>(std::min<std::size_t>(room, most));
  }
}

}  // namespace

RingSizes size_rings(const Interface& model, const Settings& settings) {
  const std::uint32_t least = fixed_bytes(model.inputs, "inputs", settings.header_bytes);
  if (least > settings.max_body) {
    const std::uint32_t request = least + settings.header_bytes;
    throw UsageError{"the model's requests have {} bytes, and max_request is {}; {}", request,
                     settings.max_body + settings.header_bytes,
                     request > ring::kMaxBody && !settings.takes_connections
                         ? "add a tcp_port, since no datagram holds that"
                         : fmt::format("raise it to {}", request)};
  }
  RingSizes sizes{.shape = {}, .usual_body = least};
  ring::Shape& shape = sizes.shape;
  size_rooms(shape, model, settings);
  shape.max_body = least;
  if (model::count_varying(model.inputs) > 0) {
    // The reply to any longer request could not be sent.
    const double per_byte = settings.max_reply > 0 ? 0 : growth_of(model).value_or(Growth{}).seen_per_byte;
    shape.max_body = std::clamp(static_cast<std::uint32_t>(config::kMaxMessage / std::max(per_byte, 1.0)),
                                least, settings.max_body);
    sizes.usual_body = shape.max_body;
  }
  shape.max_body = std::max(shape.max_body, settings.promised_body);
  constexpr std::uint32_t kSmallBody = 4096;
  shape.max_batch = settings.batch > 0 ? settings.batch : sizes.usual_body <= kSmallBody ? 64 : 32;
  return sizes;
}

}  // namespace margay::runtime

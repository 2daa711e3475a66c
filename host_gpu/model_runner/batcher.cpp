#include "model_runner/batcher.hpp"

#include <spdlog/spdlog.h>

#include <bit>
#include <map>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace margay::runtime {

using model::BodyLayout;
using ring::Outcome;

namespace {

std::string too_long() { return "it was stopped after the service's `timeout`"; }

}  // namespace

void Batcher::Buffer::grow(Session& session, std::size_t bytes) {
  memory_.reset();
  memory_.emplace(session.allocate(std::bit_ceil(bytes)));
}

Batcher::Batcher(Session& session, const Interface& model, std::string service, std::size_t most_rows)
    : session_{session},
      model_{model},
      service_{std::move(service)},
      fixed_reply_{model::count_varying(model.outputs) == 0 ? model::lay_out(model.outputs, {})
                                                            : std::nullopt},
      input_buffers_(model.inputs.size()),
      output_buffers_(model.outputs.size()),
      bindings_(most_rows + 1) {}

void Batcher::run(const BodyLayout& layout, std::span<const Call> calls) {
  if (calls.size() > 1) {
    try {
      return run_together(layout, calls);
    } catch (const std::exception&) {
      // Any other cause comes again below, with the call that it belongs to.
      if (session_.limit().passed()) {
        for (const Call& call : calls) fail(call, Outcome::kKernelError, too_long);
        return;
      }
    }
  }
  for (const Call& call : calls) run_alone(layout, call);
}

void Batcher::run_alone(const BodyLayout& layout, const Call& call) try {
  run_together(layout, {&call, 1});
} catch (const Ort::Exception& error) {
  if (session_.limit().passed()) return fail(call, Outcome::kKernelError, too_long);
  const bool clients_fault = error.GetOrtErrorCode() == ORT_INVALID_ARGUMENT || names_disagree(layout);
  fail(call, clients_fault ? Outcome::kBadRequest : Outcome::kKernelError, [&] { return cause_of(error); });
} catch (const std::exception& error) {
  fail(call, Outcome::kKernelError, [&] { return error.what(); });
}

void Batcher::run_together(const BodyLayout& layout, std::span<const Call> calls) {
  Binding& binding = bind(layout, calls.size());
  for (std::size_t i = 0; i < layout.parts.size(); ++i) {
    const BodyLayout::Part& part = layout.parts[i];
    const RowPlaces places{part.shape, part.bytes, model_.input_axes[i], calls.size()};
    for (std::size_t row = 0; row < calls.size(); ++row)
      places.put(calls[row].body.data() + part.at, row, input_buffers_[i].data());
  }
  if (fixed_reply_) {
    session_.run(binding.inputs, binding.outputs);
    return write_replies(*fixed_reply_, binding.outputs, calls);
  }
  // They go back to the runtime's arena with this, however it ends.
  std::vector<Ort::Value> made;
  while (made.size() < model_.outputs.size()) made.emplace_back(nullptr);
  session_.run(binding.inputs, made);
  write_replies(layout_of_replies(made, calls.size()), made, calls);
}

Batcher::Binding& Batcher::bind(const BodyLayout& layout, std::size_t rows) {
  Binding& binding = bindings_[rows];
  if (binding.valid && binding.varying == layout.varying) return binding;
  binding = {.valid = false, .varying = layout.varying, .inputs = {}, .outputs = {}};
  const auto add_views = [&](const BodyLayout& body, const model::Tensors& tensors,
                             const std::vector<Axis>& axes, std::vector<Buffer>& buffers,
                             std::vector<Ort::Value>& views) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const BodyLayout::Part& part = body.parts[i];
      if (!buffers[i].holds(rows * part.bytes)) {
        for (Binding& other : bindings_) other.valid = false;
        buffers[i].grow(session_, rows * part.bytes);
      }
      views.push_back(session_.view(*tensors[i].type, with_rows(part.shape, axes[i], rows), buffers[i].data(),
                                    rows * part.bytes));
    }
  };
  add_views(layout, model_.inputs, model_.input_axes, input_buffers_, binding.inputs);
  if (fixed_reply_)
    add_views(*fixed_reply_, model_.outputs, model_.output_axes, output_buffers_, binding.outputs);
  binding.valid = true;
  return binding;
}

BodyLayout Batcher::layout_of_replies(std::span<const Ort::Value> outputs, std::size_t rows) const {
  std::vector<std::uint32_t> varying;
  for (std::size_t i = 0; i < model_.outputs.size(); ++i) {
    const model::Tensor& tensor = model_.outputs[i];
    const Axis axis = model_.output_axes[i];
    const model::Sizes whole = outputs[i].GetTensorTypeAndShapeInfo().GetShape();
    if ((axis && (*axis >= whole.size() || !std::cmp_equal(whole[*axis], rows))) ||
        !fits(tensor, without_axis(whole, axis))) {
      throw Error{"output {} came as {}, and a row of it should be {}", in_quotes(tensor.name),
                  model::shape_text(whole), type_text(tensor)};
    }
    if (!model::count_elements(without_axis(whole, axis)))
      throw Error{"output {} is larger than any message", in_quotes(tensor.name)};
    append_varying(tensor, without_axis(whole, axis), varying);
  }
  std::optional<BodyLayout> layout = model::lay_out(model_.outputs, std::move(varying));
  if (!layout) throw Error{"its reply is more than the 16 MiB of a message"};
  return std::move(*layout);
}

void Batcher::write_replies(const BodyLayout& reply, std::span<const Ort::Value> outputs,
                            std::span<const Call> calls) {
  for (const Call& call : calls) {
    if (reply.bytes > call.room.size()) {
      throw Error{"its reply has {} bytes, and there is room for {}; raise the argument \"max_reply\"",
                  reply.bytes, call.room.size()};
    }
    std::ranges::copy(reply.prefix(), call.room.begin());
    *call.result = ring::Result::of(Outcome::kReply, static_cast<std::uint32_t>(reply.bytes));
  }
  for (std::size_t i = 0; i < reply.parts.size(); ++i) {
    const BodyLayout::Part& part = reply.parts[i];
    const auto* batch = static_cast<const std::byte*>(outputs[i].GetTensorRawData());
    const RowPlaces places{part.shape, part.bytes, model_.output_axes[i], calls.size()};
    for (std::size_t row = 0; row < calls.size(); ++row)
      places.take(batch, row, calls[row].room.data() + part.at);
  }
}

/// Exporters give one name to sizes that need not be equal, so this only explains a failure.
bool Batcher::names_disagree(const BodyLayout& layout) const {
  std::map<std::string_view, std::uint32_t> sizes;
  auto size = layout.varying.begin();
  for (const model::Tensor& input : model_.inputs) {
    for (const model::Dimension& dimension : input.shape) {
      if (!dimension.varies()) continue;
      if (sizes.emplace(dimension.name, *size).first->second != *size) return true;
      ++size;
    }
  }
  return false;
}

void Batcher::fail(const Call& call, Outcome outcome, const std::function<std::string()>& cause) {
  *call.result = ring::Result::of(outcome, 0);
  if (const auto note = failures_.pass())
    spdlog::warn("service {}: a request failed in the model: {}{}", service_, cause(), *note);
}

}  // namespace margay::runtime

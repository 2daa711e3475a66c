#include "model_runner/graph_facts.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

namespace margay::runtime {
namespace {

using Integers = std::vector<std::int64_t>;

/// The inputs whose values decide the shape of an operator's result, or which of its branches runs.
const std::map<std::string_view, std::vector<int>>& shaping_inputs() {
  static const std::map<std::string_view, std::vector<int>> inputs{{"CenterCropPad", {1}},
                                                                   {"Compress", {1}},
                                                                   {"ConstantOfShape", {0}},
                                                                   {"Expand", {1}},
                                                                   {"If", {0}},
                                                                   {"Loop", {0, 1}},
                                                                   {"NonMaxSuppression", {0, 1, 2, 3, 4}},
                                                                   {"NonZero", {0}},
                                                                   {"OneHot", {1}},
                                                                   {"Pad", {1}},
                                                                   {"Range", {0, 1, 2}},
                                                                   {"Reshape", {1}},
                                                                   {"Resize", {2, 3}},
                                                                   {"Slice", {1, 2, 3, 4}},
                                                                   {"Split", {1}},
                                                                   {"Tile", {1}},
                                                                   {"TopK", {1}},
                                                                   {"Unique", {0}},
                                                                   {"Upsample", {1}}};
  return inputs;
}

const onnx::AttributeProto* attribute_of(const onnx::NodeProto& node, std::string_view name) {
  const auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  return found == node.attribute().end() ? nullptr : &*found;
}

std::optional<Integers> integers_in(const onnx::TensorProto& tensor) {
  constexpr std::size_t kMostAxes = 16;
  const std::string& raw = tensor.raw_data();
  if (tensor.data_type() != onnx::TensorProto::INT64 || raw.size() > kMostAxes * sizeof(std::int64_t) ||
      tensor.data_location() == onnx::TensorProto::EXTERNAL)
    return std::nullopt;
  if (raw.empty()) return Integers{tensor.int64_data().begin(), tensor.int64_data().end()};
  Integers values(raw.size() / sizeof(std::int64_t));
  std::copy_n(raw.data(), values.size() * sizeof(std::int64_t), reinterpret_cast<char*>(values.data()));
  return values;
}

/// Follows which tensors hold values that come from a request, as opposed to weights and shapes.
class Study {
 public:
  explicit Study(const onnx::ModelProto& model) {
    walk(model.graph());
    for (const onnx::FunctionProto& function : model.functions()) {
      from_request_ = {function.input().begin(), function.input().end()};
      constants_.clear();
      for (const onnx::NodeProto& node : function.node()) visit(node);
    }
  }

  GraphFacts facts;

 private:
  // NOLINTBEGIN(misc-no-recursion): the parser has bounded the depth
  /// Returns whether a request reaches any of its outputs.
  bool walk(const onnx::GraphProto& graph) {
    for (const onnx::ValueInfoProto& input : graph.input()) from_request_.insert(input.name());
    for (const auto* values : {&graph.input(), &graph.value_info()}) {
      for (const onnx::ValueInfoProto& value : *values)
        ranks_[value.name()] = value.type().tensor_type().shape().dim_size();
    }
    for (const onnx::TensorProto& weights : graph.initializer()) {
      from_request_.erase(weights.name());
      if (auto values = integers_in(weights)) constants_[weights.name()] = std::move(*values);
    }
    for (const onnx::NodeProto& node : graph.node()) visit(node);
    return std::ranges::any_of(graph.output(),
                               [&](const auto& output) { return from_request_.contains(output.name()); });
  }

  void visit(const onnx::NodeProto& node) {
    const std::string& type = node.op_type();
    if (type == "Constant") return note_constant(node);
    if (type == "Shape" || type == "Size") return;
    bool reached = std::ranges::any_of(node.input(),
                                       [&](const std::string& name) { return from_request_.contains(name); });
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) reached |= walk(attribute.g());
    }
    if (!reached) return;
    from_request_.insert(node.output().begin(), node.output().end());
    if (shapes_by_value(node)) facts.shapes_by_value = facts.may_mix_rows = type;
    const bool quantizes = type.starts_with("DynamicQuantize");
    facts.quantizes |= quantizes;
    if (quantizes || spans_first_axis(node)) facts.may_mix_rows = type;
  }
  // NOLINTEND(misc-no-recursion)

  void note_constant(const onnx::NodeProto& node) {
    if (node.output().empty() || node.attribute().empty()) return;
    const onnx::AttributeProto& value = node.attribute(0);
    if (value.has_i()) constants_[node.output(0)] = {value.i()};
    if (!value.ints().empty()) constants_[node.output(0)] = {value.ints().begin(), value.ints().end()};
    if (auto values = integers_in(value.t())) constants_[node.output(0)] = std::move(*values);
  }

  [[nodiscard]] bool shapes_by_value(const onnx::NodeProto& node) const {
    const auto entry = shaping_inputs().find(node.op_type());
    return entry != shaping_inputs().end() && std::ranges::any_of(entry->second, [&](int index) {
             return index < node.input_size() && from_request_.contains(node.input(index));
           });
  }

  [[nodiscard]] bool spans_first_axis(const onnx::NodeProto& node) const {
    const std::string& type = node.op_type();
    if (!type.starts_with("Reduce")) return false;
    Integers axes;
    if (const onnx::AttributeProto* listed = attribute_of(node, "axes")) {
      axes = {listed->ints().begin(), listed->ints().end()};
    } else if (node.input_size() > 1 && !node.input(1).empty()) {
      const auto known = constants_.find(node.input(1));
      if (known == constants_.end()) return false;  // It is left to the trial runs.
      axes = known->second;
    }
    if (const auto rank = node.input().empty() ? ranks_.end() : ranks_.find(node.input(0));
        rank != ranks_.end())
      std::ranges::replace(axes, -rank->second, 0);
    const onnx::AttributeProto* idle = attribute_of(node, "noop_with_empty_axes");
    return axes.empty() ? idle == nullptr || idle->i() == 0 : std::ranges::count(axes, 0) > 0;
  }

  std::set<std::string> from_request_;
  std::map<std::string, Integers> constants_;
  std::map<std::string, std::int64_t> ranks_;
};

}  // namespace

GraphFacts study(const onnx::ModelProto& model) { return Study{model}.facts; }

}  // namespace margay::runtime

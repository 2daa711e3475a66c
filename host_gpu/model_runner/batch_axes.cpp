#include "model_runner/batch_axes.hpp"

#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/scalars.hpp"

namespace margay::runtime {
namespace {

using enum BatchAxes::Basis;
using model::Dimension;

/// In each input, the first dimension that `is_batch` takes. Absent if no input has one.
BatchAxes axes_where(const model::Tensors& inputs, BatchAxes::Basis basis, const auto& is_batch) {
  BatchAxes found{kAbsent, std::vector<Axis>(inputs.size())};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (std::size_t axis = 0; axis < inputs[i].shape.size() && !found.axes[i]; ++axis) {
      if (!is_batch(inputs[i].shape[axis], axis)) continue;
      found.axes[i] = axis;
      found.basis = basis;
    }
  }
  return found;
}

BatchAxes as_the_user_says(const model::Tensors& inputs, const std::string& wanted) {
  if (config::lower_case(wanted) == "none") return {kAbsent, std::vector<Axis>(inputs.size())};
  const std::optional<std::int64_t> number = config::parse_integer(wanted);
  BatchAxes found = axes_where(inputs, kNamed, [&](const Dimension& dimension, std::size_t axis) {
    return dimension.varies() && (number ? std::cmp_equal(axis, *number) : dimension.name == wanted);
  });
  if (found.basis == kAbsent) {
    found = axes_where(inputs, kFixedAtOne, [&](const Dimension& dimension, std::size_t axis) {
      return dimension.size == 1 && number && std::cmp_equal(axis, *number);
    });
  }
  if (found.basis != kAbsent) return found;
  throw UsageError{
      "argument \"batch_dimension\": expected none, or the name or position of a dimension that varies or is "
      "1 in "
      "some input, found {}",
      in_quotes(wanted)};
}

}  // namespace

bool names_a_batch(const std::string& dimension) {
  const std::string name = config::lower_case(dimension);
  return name.find("batch") != std::string::npos || name == "n" || name == "b" || name == "bs";
}

BatchAxes choose_batch_axes(const model::Tensors& inputs, const std::string& wanted) {
  if (!wanted.empty()) return as_the_user_says(inputs, wanted);
  BatchAxes found = axes_where(inputs, kNamed, [](const Dimension& dimension, std::size_t axis) {
    // Further in, a single letter is as likely to be a length.
    return dimension.varies() && names_a_batch(dimension.name) && (axis == 0 || dimension.name.size() > 2);
  });
  if (found.basis != kAbsent) return found;
  found = axes_where(inputs, kGuessed, [](const Dimension& dimension, std::size_t axis) {
    return axis == 0 && dimension.varies();
  });
  if (found.basis != kAbsent) return found;
  return axes_where(inputs, kFixedAtOne, [](const Dimension& dimension, std::size_t axis) {
    return axis == 0 && dimension.size == 1;
  });
}

}  // namespace margay::runtime

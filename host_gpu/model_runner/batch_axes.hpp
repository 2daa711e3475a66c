#pragma once

#include "model_runner/rows.hpp"

namespace margay::runtime {

/// Which dimension of each input seems to be the batch.
struct BatchAxes {
  enum class Basis : std::uint8_t {
    kAbsent,
    kFixedAtOne,
    kNamed,    ///< By the model or by the user.
    kGuessed,  ///< It comes first and varies, as a sequence's length might.
  };

  [[nodiscard]] bool dynamic() const { return basis == Basis::kNamed || basis == Basis::kGuessed; }

  Basis basis = Basis::kAbsent;
  std::vector<Axis> axes;
};

/// `wanted` is the argument `batch_dimension`, or empty.
BatchAxes choose_batch_axes(const model::Tensors& inputs, const std::string& wanted);
bool names_a_batch(const std::string& dimension);

}  // namespace margay::runtime

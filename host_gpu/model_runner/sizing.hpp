#pragma once

#include "model_runner/survey.hpp"

namespace margay::runtime {

struct RingSizes {
  ring::Shape shape;
  std::uint32_t usual_body = 0;
};

/// What the model's rings must hold. Throws a UsageError if the service could not carry its requests or
/// replies.
RingSizes size_rings(const Interface& model, const Settings& settings);

}  // namespace margay::runtime

#pragma once

#include "model/tensors.hpp"

namespace margay::model {

/// What a service says of itself, as docs/protocol.md specifies it.
struct Description {
  /// A kernel's bodies are bytes of its own meaning.
  [[nodiscard]] bool has_tensors() const { return !outputs.empty(); }

  std::string service;
  std::string runner = "resident";
  // Empty from a host that is too old to say.
  std::string backend{};
  std::string digest{};
  Tensors inputs{};
  Tensors outputs{};
  bool batched = false;  ///< Whether a model runs several requests at once.
};

std::string to_json(const Description& description);
/// Throws unless it is one.
Description parse_description(std::string_view json);

/// A line for each input and output, and for the size of the bodies that hold them.
std::string tensor_lines(const Description& description, std::string_view indent);

}  // namespace margay::model

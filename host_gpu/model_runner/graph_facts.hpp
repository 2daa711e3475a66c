#pragma once

#include <onnx/onnx_pb.h>

#include <string>

namespace margay::runtime {

/// What trial runs could miss, since it shows only with certain values. A text is an operator's name, or
/// empty.
struct GraphFacts {
  std::string may_mix_rows;     ///< It may let one row of a batch change another's result.
  std::string shapes_by_value;  ///< It gives a tensor whose shape depends on the inputs' values.
  bool quantizes =
      false;  ///< With a scale from the whole of a tensor, which mixes rows that are meant apart.
};

/// It errs towards finding them, which only costs batching.
GraphFacts study(const onnx::ModelProto& model);

}  // namespace margay::runtime

#pragma once

#include "tensors/npz.hpp"

namespace margay::tensors {

/// A line with its name, type and shape, and then a line for each row of its last dimension. `brief` leaves
/// out the middle of a long one.
std::string as_text(const NamedArray& named, bool brief);

}  // namespace margay::tensors

#pragma once

#include "tensors/npz.hpp"

namespace margay::tensors {

/// The bodies in a NumPy file, for a service that takes or gives those tensors. Each array is converted to
/// its tensor's type. With one more dimension in front, there is a body for each row, up to `most_bodies`.
std::vector<std::string> read_bodies(const std::string& path, const model::Tensors& tensors,
                                     std::size_t most_bodies);

}  // namespace margay::tensors

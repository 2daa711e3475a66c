#pragma once

#include "tensors/npz.hpp"

namespace margay::call {

/// Throws unless the reply is those tensors.
std::vector<tensors::NamedArray> arrays_in(const std::string& reply, const model::Tensors& outputs);

/// Refuses, before anything is sent, an .npy file for a model with several outputs.
void check_output_file(const std::string& path, const model::Tensors& outputs);
/// As NumPy's arrays if the name says so, and else as it came.
void save_reply(const std::string& path, const std::string& reply, const model::Tensors& outputs);

}  // namespace margay::call

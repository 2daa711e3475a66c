#pragma once

#include "model/tensors.hpp"

namespace margay::tensors {

struct NamedArray {
  std::string name;  ///< Empty for that of an .npy file.
  model::Array array;
};

/// Bounds a file, and what it unpacks to.
inline constexpr std::size_t kMostFileBytes = std::size_t{256} << 20U;

/// By its ending.
bool names_numpy_file(const std::string& path);
/// The arrays of an .npy or .npz file, whatever it is called. Throws a UsageError that begins with `name`.
std::vector<NamedArray> read_arrays(std::string_view content, const std::string& name);
void write_npz(const std::string& path, std::span<const NamedArray> arrays);

}  // namespace margay::tensors

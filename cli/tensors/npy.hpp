#pragma once

#include "model/tensors.hpp"

/// NumPy's files, and how their arrays become bodies.
namespace margay::tensors {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// The array in an .npy file, made row-major and little-endian. Throws a UsageError that begins with `name`.
model::Array read_npy(std::string_view content, const std::string& name);
/// A type that NumPy lacks is widened to float32 or int8, which changes no value.
std::string write_npy(const model::Array& array);

}  // namespace margay::tensors

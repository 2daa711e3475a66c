#pragma once

#include <string>

namespace margay::runtime {

/// Loads ONNX Runtime for the rest of the process, with its telemetry off. Call it before any thread starts.
/// Returns its version.
std::string load_library();

}  // namespace margay::runtime

#pragma once

#include <optional>
#include <string_view>

#include "base/handles.hpp"

namespace margay::nf {

/// Drivers that work through a kernel interface let any number of processes open it, so each margay-nf
/// claims a name for what it uses. A name is held, within this network namespace, until the descriptor
/// closes, however the process ends. None if another holds it.
std::optional<FileDescriptor> claim(std::string_view name);

}  // namespace margay::nf

#pragma once

#include "serve/options.hpp"

namespace margay::serve {

/// Serves until it is told to stop, or prints the config. A first start that is refused is a UsageError.
void run(const Options& options);

}  // namespace margay::serve

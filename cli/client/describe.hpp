#pragma once

#include "client/target.hpp"
#include "model/description.hpp"

namespace margay::client {

/// The service's description, as the JSON that it sent. Throws if it gives none.
std::string fetch_description(const Target& target, Duration limit);

/// The description of a service that takes tensors. Nothing for any other, or for one that cannot be asked.
std::optional<model::Description> find_tensors(const Target& target, Duration limit);

}  // namespace margay::client

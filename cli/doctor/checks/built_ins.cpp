#include "doctor/checks/built_ins.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "config/nearest.hpp"
#include "ring/batch_writer.hpp"

namespace margay::doctor {
namespace {

struct BuiltIn {
  std::string_view name;
  std::uint32_t default_batch;
  std::uint32_t room_bytes;
  bool room_like_request;
  std::uint32_t usual_body = 0;
  std::uint32_t answer_bytes = 0;
};

/// tests/cli/test_kernels.py holds these against margay-host. hello's room is for a host with a short name.
constexpr std::array<BuiltIn, 6> kBuiltIns{{{"echo", 64, 0, true},
                                            {"hello", 32, 48, false},
                                            {"busy_wait", 1, 0, true},
                                            {"matrix_mul", 32, 1024, false, 1024},
                                            {"lenet", 8, 40, false, 784},
                                            {"face_verify", 32, 28, false, 1036, 1024}}};

const BuiltIn* find_built_in(const config::Service& service) {
  const auto* found = std::ranges::find(kBuiltIns, service.kernel, &BuiltIn::name);
  return found == kBuiltIns.end() ? nullptr : found;
}

}  // namespace

std::optional<std::string> unknown_built_in(const config::Config& config) {
  for (const config::Service& service : config.services) {
    if (config::names_file(service.kernel) || find_built_in(service) != nullptr) continue;
    std::vector<std::string> names;
    for (const BuiltIn& kernel : kBuiltIns) names.emplace_back(kernel.name);
    const std::optional<std::string> guess = config::nearest(service.kernel, names);
    return fmt::format(
        "{}: service {}: `kernel` is {}, which is neither the path of a plug-in or a model nor one of {}{}",
        service.where, service.name, in_quotes(service.kernel), listed(names),
        guess ? fmt::format("; did you mean {}?", in_quotes(*guess)) : "");
  }
  return std::nullopt;
}

std::uint32_t likely_slot_bytes(const config::Service& service) {
  const BuiltIn* found = find_built_in(service);
  const std::uint32_t usual = found != nullptr ? found->usual_body : 0;
  return ring::slot_bytes_for(likely_shape(service), service.express.max_body_for(usual), usual);
}

ring::Shape likely_shape(const config::Service& service) {
  const BuiltIn* found = find_built_in(service);
  const BuiltIn& kernel = found != nullptr ? *found : kBuiltIns.front();
  return {.max_batch = service.batch.value_or(kernel.default_batch),
          .max_body = service.max_body(),
          .room_bytes = kernel.room_bytes,
          .room_per_byte = kernel.room_like_request ? 1U : 0U,
          .envelope_bytes =
              service.tick || kernel.answer_bytes > 0 ? ring::envelope_bytes(kernel.answer_bytes) : 0};
}

}  // namespace margay::doctor

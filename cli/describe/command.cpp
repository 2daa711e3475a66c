#include "describe/command.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "client/describe.hpp"
#include "client/io.hpp"
#include "config/scalars.hpp"

namespace margay::describe {
namespace {

void print_text(const model::Description& service) {
  fmt::print("service {}\nrunner  {}", as_word(service.service), as_word(service.runner));
  if (!service.backend.empty()) fmt::print(", on {}", as_word(service.backend));
  if (service.has_tensors()) fmt::print(", {}", service.batched ? "in batches" : "one request at a time");
  fmt::print("\n");
  if (!service.digest.empty()) fmt::print("digest  {}\n", as_word(service.digest));
  fmt::print("{}", service.has_tensors() ? tensor_lines(service, "")
                                         : "It is a kernel, whose bodies are bytes and not tensors.\n");
}

}  // namespace

void run(const Options& options) {
  const std::string json = client::fetch_description(client::resolve(options.target),
                                                     config::time_option("--timeout", options.timeout));
  const model::Description description = model::parse_description(json);
  if (options.json) {
    fmt::print("{}\n", nlohmann::ordered_json::parse(json).dump(-1, ' ', true));
  } else {
    print_text(description);
  }
  client::flush_output();
}

}  // namespace margay::describe

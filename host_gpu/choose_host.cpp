#include "choose_host.hpp"

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/reader.hpp"

namespace margay::host {

config::Config read_config(const std::string& file, const std::string& folder) {
  config::Config config = config::read_file(file);
  if (!folder.empty()) config.directory = std::filesystem::absolute(folder);
  return config;
}

std::size_t choose_host(const config::Config& config, const std::string& name) {
  if (name.empty() && config.hosts.size() == 1) return 0;
  std::vector<std::string> names;
  for (const config::Host& host : config.hosts) {
    if (host.name == name) return names.size();
    names.push_back(host.name);
  }
  throw UsageError{"{}; give --name with one of {}",
                   name.empty() ? "the config has several hosts"
                                : fmt::format("the config has no host {}", in_quotes(name)),
                   listed(names)};
}

}  // namespace margay::host

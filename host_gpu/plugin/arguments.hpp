#pragma once

#include <margay/detail/abi.hpp>

#include <map>
#include <set>
#include <string>

#include "config/config.hpp"

namespace margay::host {

using PathArgs = std::map<std::string, std::string>;

/// A service's `args`, typed by the kernel's questions.
class Arguments {
 public:
  Arguments(const config::Service& service, std::filesystem::path directory)
      : given_{service.args}, directory_{std::move(directory)} {}

  void answer(detail::ArgumentQuery& query);
  // The same for the host's own questions, of which none is required.
  std::optional<std::string> text(const char* name);
  std::optional<bool> boolean(const char* name);
  std::optional<std::int64_t> integer(const char* name, std::int64_t least, std::int64_t most);
  /// Throws on an argument that the kernel never asked for.
  void require_all_used() const;
  /// Those that the kernel read as paths, made absolute.
  [[nodiscard]] const PathArgs& paths() const { return paths_; }

 private:
  void convert(const config::Argument& argument, detail::ArgumentQuery& query);

  const std::map<std::string, config::Argument>& given_;
  std::filesystem::path directory_;
  std::set<std::string> asked_;
  PathArgs paths_;
};

}  // namespace margay::host

#pragma once

#include <map>
#include <string>
#include <string_view>

#include "config/config.hpp"

namespace margay::serve {

/// The programs read a config that the user never sees. This puts their messages in the user's terms.
class Wording {
 public:
  /// For a config that was made from options. Its lines go unnamed, and its keys become those options.
  static Wording for_options(const config::Config& served);
  /// For a changed copy of the user's file. Its lines become the file's.
  static Wording for_file(const config::Config& served, const config::Config& original);

  [[nodiscard]] std::string operator()(std::string_view message) const;

 private:
  std::map<std::string, std::string> replacements_;
};

/// What the config's reader says of a value, as "FILE:LINE: KEY: problem", with the option in front instead.
std::string name_the_option(std::string_view message);

}  // namespace margay::serve

#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace margay {

/// Text from a user or a peer, quoted and escaped so that it stays text in a message.
std::string in_quotes(std::string_view text);

/// The same, but bare if it has only letters, digits and the punctuation of names.
std::string as_word(std::string_view text);

/// The items with commas between them. fmt 9's join draws a false overflow warning from GCC 12 at -O3.
std::string listed(const auto& items) {
  std::string text;
  for (const auto& item : items) text += fmt::format("{}{}", text.empty() ? "" : ", ", item);
  return text;
}

}  // namespace margay

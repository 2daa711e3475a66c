#include "base/text.hpp"

#include <fmt/ranges.h>

#include <array>

#include <algorithm>
#include <cctype>

namespace margay {

std::string in_quotes(std::string_view text) {
  // fmt 8, which Ubuntu 22.04 has, lacks the "?" format but escapes the strings of a range in the same way.
  const std::string in_brackets = fmt::format("{}", std::array{text});
  return in_brackets.substr(1, in_brackets.size() - 2);
}

std::string as_word(std::string_view text) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view{"_-./:"}.find(static_cast<char>(letter)) != std::string_view::npos;
  };
  return !text.empty() && std::ranges::all_of(text, plain) ? std::string{text} : in_quotes(text);
}

}  // namespace margay

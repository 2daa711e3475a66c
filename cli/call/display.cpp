#include "call/display.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cwctype>

namespace margay::call {
namespace {

bool is_text(const std::string& bytes) {
  if (bytes.find('\0') != std::string::npos) return false;
  static_cast<void>(std::setlocale(LC_CTYPE, ""));
  std::wstring letters(bytes.size(), L'\0');
  const std::size_t count = std::mbstowcs(letters.data(), bytes.c_str(), letters.size());
  if (count > letters.size()) return false;
  letters.resize(count);
  return std::ranges::all_of(letters, [](wchar_t letter) {
    return letter == L'\n' || letter == L'\t' || std::iswprint(static_cast<std::wint_t>(letter)) != 0;
  });
}

}  // namespace

std::string hex_dump(const std::string& bytes) {
  std::string dump;
  for (std::size_t offset = 0; offset < bytes.size(); offset += 16) {
    std::string digits;
    std::string letters;
    for (const char letter : bytes.substr(offset, 16)) {
      const auto byte = static_cast<unsigned char>(letter);
      digits += fmt::format("{:02x} ", byte);
      letters += byte >= ' ' && byte <= '~' ? letter : '.';
    }
    dump += fmt::format("{:04x}  {:48} |{}|\n", offset, digits, letters);
  }
  return dump;
}

std::string for_terminal(const std::string& bytes) {
  if (!is_text(bytes)) return hex_dump(bytes);
  return bytes.empty() || bytes.ends_with('\n') ? bytes : bytes + '\n';
}

}  // namespace margay::call

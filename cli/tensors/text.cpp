#include "tensors/text.hpp"

#include "base/text.hpp"

namespace margay::tensors {
namespace {

std::string number_text(const model::Array& array, std::size_t index) {
  using Kind = model::ElementType::Kind;
  const model::ElementType& type = *array.type;
  const model::Number value = read_element(type, array.bytes, index);
  if (type.kind == Kind::kBool) return value != 0 ? "true" : "false";
  if (type.kind != Kind::kFloat) return fmt::format("{:.0f}", value);
  return type.bits == 64 ? fmt::format("{}", static_cast<double>(value))
                         : fmt::format("{}", static_cast<float>(value));
}

/// All of the items, or if there are more than `most`, a few at each end.
std::string joined(std::size_t count, std::size_t most, const char* between, const auto& item) {
  constexpr std::size_t kAtEachEnd = 3;
  std::string text;
  for (std::size_t i = 0; i < count; ++i) {
    if (i > 0) text += between;
    if (count > most && i == kAtEachEnd) {
      text += "...";
      i = count - kAtEachEnd - 1;
    } else {
      text += item(i);
    }
  }
  return text;
}

}  // namespace

std::string as_text(const NamedArray& named, bool brief) {
  const model::Array& array = named.array;
  const std::size_t most = brief && array.count() > 100 ? 10 : array.count();
  const std::size_t width = array.shape.empty() ? 1 : static_cast<std::size_t>(array.shape.back());
  const std::string rows = joined(width == 0 ? 0 : array.count() / width, most, "\n  ", [&](std::size_t row) {
    return joined(width, most, " ",
                  [&](std::size_t column) { return number_text(array, row * width + column); });
  });
  return fmt::format("{}: {}{}\n{}", as_word(named.name), array.type->name, model::shape_text(array.shape),
                     rows.empty() ? "" : "  " + rows + "\n");
}

}  // namespace margay::tensors

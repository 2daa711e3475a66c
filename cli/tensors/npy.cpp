#include "tensors/npy.hpp"

#include <algorithm>
#include <regex>

#include "base/errors.hpp"
#include "base/mapping.hpp"
#include "base/text.hpp"

namespace margay::tensors {
namespace {

using model::Array;
using model::ElementType;

/// NumPy's own limit on the headers that it reads.
constexpr std::size_t kLongestHeader = 10000;

/// Such as "f4", or empty for a type that NumPy lacks.
std::string code_of(const ElementType& type) {
  if (type.bits < 8 || type.name.starts_with("bfloat") || type.name.starts_with("float8")) return "";
  return fmt::format("{}{}", std::string_view{"biuf"}[static_cast<std::size_t>(type.kind)], type.bits / 8);
}

struct Header {
  std::string descr;
  bool column_major = false;
  model::Sizes shape;
};

/// It is a Python dict, written by `repr`. Nothing if it has not the three keys.
std::optional<Header> parse_header(const std::string& text) {
  std::smatch descr;
  std::smatch order;
  std::smatch shape;
  if (!std::regex_search(text, descr, std::regex{R"(['"]descr['"] ?: ?(?:['"]([^'"]{1,32})['"]|\[))"}) ||
      !std::regex_search(text, order, std::regex{R"(['"]fortran_order['"] ?: ?(True|False))"}) ||
      !std::regex_search(text, shape,
                         std::regex{R"(['"]shape['"] ?: ?\((( ?\d{1,15}L?(,|(?= ?\)))){0,64}) ?\))"}))
    return std::nullopt;
  Header header{descr[1], order[1] == "True", {}};
  const std::regex number{R"(\d+)"};
  for (std::sregex_iterator size{shape[1].first, shape[1].second, number}; size != std::sregex_iterator{};
       ++size)
    header.shape.push_back(std::stoll(size->str()));
  return header;
}

std::optional<std::size_t> bytes_needed(const Array& array) {
  std::size_t bytes = array.type->bits / 8;
  for (const std::int64_t size : array.shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) return std::nullopt;
  }
  return bytes;
}

std::vector<std::byte> by_rows(const Array& by_columns) {
  const std::size_t width = by_columns.type->bits / 8;
  const std::size_t count = by_columns.count();
  std::vector<std::byte> bytes(by_columns.bytes.size());
  for (std::size_t from = 0; from < count; ++from) {
    std::size_t to = 0;
    std::size_t rest = from;
    for (const std::int64_t dimension : by_columns.shape) {
      const auto size = static_cast<std::size_t>(dimension);
      to = to * size + rest % size;
      rest /= size;
    }
    std::copy_n(&by_columns.bytes[from * width], width, &bytes[to * width]);
  }
  return bytes;
}

Array widened(const Array& array) {
  Array wide{model::find_type(array.type->kind == ElementType::Kind::kFloat ? "float32" : "int8"),
             array.shape};
  wide.bytes.resize(wide.type->bytes_for(array.count()));
  for (std::size_t i = 0; i < array.count(); ++i)
    write_element(*wide.type, wide.bytes, i, read_element(*array.type, array.bytes, i));
  return wide;
}

}  // namespace

Array read_npy(std::string_view content, const std::string& name) {
  const auto refusal = [&](const std::string& cause) { return UsageError{"{} {}", name, cause}; };
  constexpr std::size_t kLengthAt = kNpyMagic.size() + 2;
  if (!content.starts_with(kNpyMagic) || content.size() < kLengthAt + 4) throw refusal("is not an .npy file");
  const std::size_t header_at = kLengthAt + (content[kNpyMagic.size()] == 1 ? 2 : 4);
  std::size_t length = 0;
  std::copy(&content[kLengthAt], content.data() + header_at, reinterpret_cast<char*>(&length));
  const bool is_there = length <= kLongestHeader && header_at + length <= content.size();
  const std::optional<Header> header =
      is_there ? parse_header(std::string{content.substr(header_at, length)}) : std::nullopt;
  if (!header) throw refusal("has a damaged header");

  const std::span types = model::element_types();
  const auto type = std::ranges::find_if(types, [&](const ElementType& each) {
    return header->descr.size() > 1 && code_of(each) == header->descr.substr(1);
  });
  if (type == types.end()) {
    throw refusal(
        fmt::format("holds {}; save plain numbers, as with x.astype(\"float32\")",
                    header->descr.empty() ? "records" : "NumPy's type " + in_quotes(header->descr)));
  }
  Array array{&*type, header->shape};
  const std::span data = std::as_bytes(std::span{content}).subspan(header_at + length);
  if (bytes_needed(array) != data.size())
    throw refusal(fmt::format("has {} bytes of values, which is not what its shape {} takes", data.size(),
                              model::shape_text(array.shape)));
  array.bytes.assign(data.begin(), data.end());
  for (auto value = array.bytes.begin(); header->descr.front() == '>' && value != array.bytes.end();
       value += type->bits / 8)
    std::reverse(value, value + type->bits / 8);
  if (header->column_major) array.bytes = by_rows(array);
  return array;
}

std::string write_npy(const Array& given) {
  const Array array = code_of(*given.type).empty() ? widened(given) : given;
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", code_of(*array.type),
                  listed(array.shape), array.shape.size() == 1 ? "," : "");
  constexpr std::size_t kHeaderAt = kNpyMagic.size() + 4;
  header.resize(round_up(kHeaderAt + header.size() + 1, 64) - kHeaderAt - 1, ' ');
  header += '\n';
  std::string content{kNpyMagic};
  content += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8U)};
  return content.append(header).append(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
}

}  // namespace margay::tensors

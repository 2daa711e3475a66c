#include "plugin/safetensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <utility>

#include "base/errors.hpp"

namespace margay::host {
namespace {

using Json = nlohmann::json;
using Shape = std::span<const std::uint64_t>;

static_assert(std::endian::native == std::endian::little, "the file's numbers are copied as they lie");

constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);
/// The format needs three levels. The rest is room for fields that it may gain.
constexpr std::size_t kMaxDepth = 8;
/// How much of a name, a shape or a list of tensors one message shows.
constexpr std::size_t kShownBytes = 120;
constexpr std::size_t kShownItems = 16;

constexpr std::string_view kExportAgain = "write it with safetensors.torch.save_file";
constexpr std::string_view kCopyAgain = "copy or export it again";

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Quotes text in printable ASCII, so that a file cannot forge log lines or drive the terminal.
std::string escaped(std::string_view text) {
  const Json shown(text.substr(0, kShownBytes));
  return shown.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) +
         (text.size() > kShownBytes ? "..." : "");
}

/// Joins the first few items. Not `fmt::join`, which draws a false -Wstringop-overflow from GCC 12 at -O3.
std::string first_few(const auto& items, auto describe) {
  std::string text;
  std::size_t shown = 0;
  for (const auto& item : items) {
    if (shown != 0) text += ", ";
    if (shown++ == kShownItems) return fmt::format("{}and {} more", text, items.size() - kShownItems);
    text += describe(item);
  }
  return text;
}

std::string shape_text(Shape shape) {
  return fmt::format("[{}]", first_few(shape, [](std::uint64_t extent) { return std::to_string(extent); }));
}

std::string tensor_text(std::string_view name, Shape shape) {
  return fmt::format("tensor {} of shape {}", escaped(name), shape_text(shape));
}

UsageError malformed(std::string_view label, std::string_view why) {
  return UsageError{"{}: not a valid safetensors file: {}; {}", label, why, kExportAgain};
}

void check_file_size(std::string_view label, std::uint64_t file_bytes) {
  if (file_bytes <= TensorFile::kMaxFileBytes) return;
  throw UsageError{"{}: the file has {} bytes and the limit is {} GiB; export only the kernel's tensors",
                   label, file_bytes, TensorFile::kMaxFileBytes >> 30};
}

/// Reads the header's length from the first bytes of a file of `file_bytes`.
std::size_t header_length(std::string_view label, std::span<const std::byte> start,
                          std::uint64_t file_bytes) {
  if (start.size() < kLengthBytes) {
    throw UsageError{"{}: truncated: {} bytes cannot hold a safetensors header; {}", label, start.size(),
                     kCopyAgain};
  }
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);

  if (length > TensorFile::kMaxHeaderBytes) {
    // Only now look for other formats: a valid length may begin with the same byte as a pickle.
    const std::string_view magic = as_text(start);
    if (magic.starts_with("PK\x03\x04") || (magic[0] == '\x80' && magic[1] >= 2 && magic[1] <= 5)) {
      throw UsageError{"{}: this is a zip or pickle, as torch.save writes, not a safetensors file; {}", label,
                       kExportAgain};
    }
    if (magic.starts_with("version ")) {
      throw UsageError{"{}: this is a Git LFS pointer, not the weights; run `git lfs pull`", label};
    }
    throw UsageError{"{}: the header claims {} bytes and the limit is {} MiB; is it a safetensors file?",
                     label, length, TensorFile::kMaxHeaderBytes >> 20};
  }
  if (kLengthBytes + length > file_bytes) {
    throw UsageError{"{}: truncated: the header lacks {} of its {} bytes; {}", label,
                     kLengthBytes + length - file_bytes, length, kCopyAgain};
  }
  return length;
}

/// Refuses bad syntax, deep nesting and repeated keys before a tree is built, which would hide the last.
/// `Json::parse` with a callback could do the same, but takes quadratic time in the number of tensors.
class SyntaxCheck final : public Json::json_sax_t {
 public:
  explicit SyntaxCheck(std::string_view label) : label_{label} {}

  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& name) override {
    if (keys_.back().insert(name).second) return true;
    throw malformed(label_, fmt::format("the header has the key {} twice", escaped(name)));
  }
  bool parse_error(std::size_t position, const std::string&, const Json::exception&) override {
    throw malformed(label_, fmt::format("the header is not JSON at its byte {}", position));
  }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(std::int64_t) override { return true; }
  bool number_unsigned(std::uint64_t) override { return true; }
  bool number_float(double, const std::string&) override { return true; }
  bool string(std::string&) override { return true; }
  bool binary(binary_t&) override { return true; }

 private:
  bool enter() {
    if (keys_.size() == kMaxDepth) {
      throw malformed(label_, fmt::format("the header is nested more than {} deep", kMaxDepth));
    }
    keys_.emplace_back();
    return true;
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::string_view label_;
  std::vector<std::set<std::string>> keys_;  // One set for each open object or array.
};

std::optional<std::vector<std::uint64_t>> whole_numbers(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  if (!std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_number_unsigned))) return std::nullopt;
  return list->get<std::vector<std::uint64_t>>();
}

/// Empty on overflow.
std::optional<std::uint64_t> bytes_for(Shape shape, std::uint64_t element_bytes) {
  if (std::ranges::count(shape, 0U) != 0) return 0;
  std::uint64_t bytes = element_bytes;
  for (const std::uint64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return std::nullopt;
  }
  return bytes;
}

/// IEEE 754 binary16, by hand: GCC 12 has no C++ type for it that both x86-64 and Arm accept.
float from_f16(std::uint16_t half) {
  const std::uint32_t sign = (half & 0x8000U) << 16;
  const std::uint32_t exponent = (half & 0x7C00U) >> 10;
  const std::uint32_t fraction = half & 0x3FFU;
  if (exponent == 0) {
    const float subnormal = static_cast<float>(fraction) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  const std::uint32_t rebiased = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  return std::bit_cast<float>(sign | rebiased << 23 | fraction << 13);
}

float from_bf16(std::uint16_t half) { return std::bit_cast<float>(std::uint32_t{half} << 16); }

}  // namespace

TensorFile TensorFile::open(const std::filesystem::path& path) {
  std::string label = path.string();
  const auto unreadable = [&](std::string_view why) {
    return UsageError{"{}: cannot read it: {}; give the path of a readable safetensors file", label, why};
  };

  // Look before opening: opening a FIFO waits for a writer.
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) throw unreadable(error.message());
  if (is_directory(status)) throw unreadable("it is a directory");
  if (!is_regular_file(status)) throw unreadable("it is not a regular file");
  const std::uint64_t file_bytes = std::filesystem::file_size(path, error);
  if (error) throw unreadable(error.message());
  check_file_size(label, file_bytes);

  std::ifstream file{path, std::ios::binary};
  if (!file) throw unreadable(errno_text());
  std::vector<std::byte> bytes;
  const auto read_up_to = [&](std::size_t size) {
    const std::size_t held = bytes.size();
    bytes.resize(size);
    if (!file.read(reinterpret_cast<char*>(bytes.data() + held), static_cast<std::streamsize>(size - held))) {
      throw unreadable(file.eof() ? "it shrank while it was read" : errno_text());
    }
  };
  read_up_to(std::min<std::uint64_t>(file_bytes, kLengthBytes));
  header_length(label, bytes, file_bytes);  // Refuses the wrong file before gigabytes of it are read.
  read_up_to(file_bytes);
  return {std::move(label), std::move(bytes)};
}

TensorFile::TensorFile(std::string label, std::vector<std::byte> bytes)
    : label_{std::move(label)}, bytes_{std::move(bytes)} {
  check_file_size(label_, bytes_.size());
  const std::size_t length = header_length(label_, bytes_, bytes_.size());
  data_start_ = kLengthBytes + length;
  read_header(as_text(bytes_).substr(kLengthBytes, length));
  check_layout();
}

void TensorFile::read_header(std::string_view text) {
  if (!text.starts_with('{')) throw malformed(label_, "the header does not begin with '{'");
  SyntaxCheck check{label_};
  Json::sax_parse(text, &check);

  const Json header = Json::parse(text);
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name == "__metadata__") continue;
    const auto dtype = entry.find("dtype");
    auto shape = whole_numbers(entry, "shape");
    const auto offsets = whole_numbers(entry, "data_offsets");

    std::string_view lacks;
    if (dtype == entry.end() || !dtype->is_string()) {
      lacks = "a dtype";
    } else if (!shape) {
      lacks = "a shape of whole numbers";
    } else if (!offsets || offsets->size() != 2 || offsets->front() > offsets->back()) {
      lacks = "data_offsets of two 64-bit whole numbers in order";
    }
    if (!lacks.empty()) throw malformed(label_, fmt::format("tensor {} needs {}", escaped(name), lacks));
    tensors_[name] = {dtype->get<std::string>(), std::move(*shape), offsets->front(), offsets->back()};
  }
}

/// The format wants the tensors to cover the data exactly, with no overlap and no hole.
void TensorFile::check_layout() const {
  std::vector<const decltype(tensors_)::value_type*> in_file_order;
  for (const auto& entry : tensors_) in_file_order.push_back(&entry);
  std::ranges::stable_sort(in_file_order, {}, [](auto* entry) {
    return std::pair{entry->second.begin, entry->second.end};
  });

  const std::uint64_t data_bytes = bytes_.size() - data_start_;
  std::uint64_t covered = 0;
  std::string previous = "the header";
  for (const auto* entry : in_file_order) {
    const Tensor& tensor = entry->second;
    std::string current = tensor_text(entry->first, tensor.shape);
    if (tensor.begin < covered) throw malformed(label_, fmt::format("{} overlaps {}", current, previous));
    if (tensor.begin > covered) {
      throw malformed(label_, fmt::format("a hole of {} bytes lies between {} and {}", tensor.begin - covered,
                                          previous, current));
    }
    if (tensor.end > data_bytes) {
      throw UsageError{"{}: truncated: {} lacks {} of its {} bytes; {}",
                       label_,
                       current,
                       tensor.end - data_bytes,
                       tensor.end - tensor.begin,
                       kCopyAgain};
    }
    covered = tensor.end;
    previous = std::move(current);
  }
  if (covered < data_bytes) {
    throw UsageError{"{}: oversized: {} trailing bytes follow {}; {}", label_, data_bytes - covered, previous,
                     kCopyAgain};
  }
}

const TensorFile::Tensor& TensorFile::find(std::string_view name, Shape shape) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    const std::string present = first_few(tensors_, [](const auto& entry) {
      return fmt::format("{} {}", escaped(entry.first), shape_text(entry.second.shape));
    });
    throw UsageError{"{}: {} is missing; the file has {}", label_, tensor_text(name, shape),
                     present.empty() ? "no tensors" : present};
  }
  if (!std::ranges::equal(found->second.shape, shape)) {
    throw UsageError{"{}: tensor {} has shape {}, but the kernel needs {}", label_, escaped(name),
                     shape_text(found->second.shape), shape_text(shape)};
  }
  return found->second;
}

/// Sizes are checked here and not on opening, so that tensors nobody reads may have dtypes unknown to us.
template <class Element>
std::vector<Element> TensorFile::elements(std::string_view name, const Tensor& tensor) const {
  const std::uint64_t held = tensor.end - tensor.begin;
  if (const auto needed = bytes_for(tensor.shape, sizeof(Element)); needed != held) {
    throw malformed(
        label_, fmt::format("{} has {} bytes, but as {} it needs {}", tensor_text(name, tensor.shape), held,
                            tensor.dtype, needed ? std::to_string(*needed) : "2^64 or more"));
  }
  std::vector<Element> values(held / sizeof(Element));
  // Copied as bytes because the format does not promise alignment.
  std::copy_n(bytes_.data() + data_start_ + tensor.begin, held, reinterpret_cast<std::byte*>(values.data()));
  return values;
}

std::vector<float> TensorFile::floats(std::string_view name, Shape shape) const {
  const Tensor& tensor = find(name, shape);
  if (tensor.dtype == "F32") return elements<float>(name, tensor);
  if (tensor.dtype != "F16" && tensor.dtype != "BF16") {
    throw UsageError{"{}: {} has dtype {}, but the kernel needs F32, F16 or BF16; convert it before saving",
                     label_, tensor_text(name, shape), escaped(tensor.dtype)};
  }
  const auto halves = elements<std::uint16_t>(name, tensor);
  std::vector<float> values(halves.size());
  std::ranges::transform(halves, values.begin(), tensor.dtype == "F16" ? from_f16 : from_bf16);
  return values;
}

std::vector<std::int32_t> TensorFile::integers(std::string_view name, Shape shape) const {
  const Tensor& tensor = find(name, shape);
  if (tensor.dtype != "I32") {
    throw UsageError{"{}: {} has dtype {}, but the kernel needs I32; convert it before saving", label_,
                     tensor_text(name, shape), escaped(tensor.dtype)};
  }
  return elements<std::int32_t>(name, tensor);
}

}  // namespace margay::host

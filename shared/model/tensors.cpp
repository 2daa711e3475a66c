#include "model/tensors.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "config/config.hpp"

namespace margay::model {

std::size_t Array::count() const {
  std::size_t elements = 1;
  for (const std::int64_t size : shape) elements *= static_cast<std::size_t>(size);
  return elements;
}

std::size_t count_varying(const Tensors& tensors) {
  std::size_t count = 0;
  for (const Tensor& tensor : tensors)
    count += static_cast<std::size_t>(std::ranges::count_if(tensor.shape, &Dimension::varies));
  return count;
}

std::optional<std::size_t> count_elements(const Sizes& shape) {
  constexpr std::int64_t kMost = std::int64_t{config::kMaxMessage} * 4;
  // An empty tensor costs its sender nothing, so its other dimensions are bounded too.
  std::int64_t product = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || size > kMost) return std::nullopt;
    product *= std::max<std::int64_t>(size, 1);
    if (product > kMost) return std::nullopt;
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : static_cast<std::size_t>(product);
}

std::optional<BodyLayout> lay_out(const Tensors& tensors, std::vector<std::uint32_t> varying) {
  BodyLayout layout{std::move(varying)};
  layout.bytes = layout.prefix().size();
  auto next = layout.varying.begin();
  for (const Tensor& tensor : tensors) {
    BodyLayout::Part& part = layout.parts.emplace_back();
    for (const Dimension& dimension : tensor.shape)
      part.shape.push_back(dimension.varies() ? *next++ : dimension.size);
    const std::optional<std::size_t> elements = count_elements(part.shape);
    if (!elements) return std::nullopt;
    part.at = layout.bytes;
    part.bytes = tensor.type->bytes_for(*elements);
    layout.bytes += part.bytes;
  }
  if (layout.bytes > config::kMaxMessage) return std::nullopt;
  return layout;
}

std::optional<BodyLayout> layout_of(const Tensors& tensors, std::span<const std::byte> body) {
  std::vector<std::uint32_t> varying(count_varying(tensors));
  const std::span prefix = std::as_writable_bytes(std::span{varying});
  if (body.size() < prefix.size()) return std::nullopt;
  std::ranges::copy(body.first(prefix.size()), prefix.begin());
  std::optional<BodyLayout> layout = lay_out(tensors, std::move(varying));
  if (layout && layout->bytes != body.size()) return std::nullopt;
  return layout;
}

bool fits(const Tensor& tensor, const Sizes& shape) {
  return std::ranges::equal(tensor.shape, shape, [](const Dimension& dimension, std::int64_t size) {
    return dimension.varies() || dimension.size == size;
  });
}

void append_varying(const Tensor& tensor, const Sizes& shape, std::vector<std::uint32_t>& varying) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (tensor.shape[axis].varies()) varying.push_back(static_cast<std::uint32_t>(shape[axis]));
  }
}

std::vector<std::byte> pack(const Tensors& tensors, std::span<const Array> arrays) {
  BodyLayout layout;
  for (std::size_t i = 0; i < tensors.size(); ++i)
    append_varying(tensors[i], arrays[i].shape, layout.varying);
  std::vector<std::byte> body{layout.prefix().begin(), layout.prefix().end()};
  for (const Array& array : arrays) body.insert(body.end(), array.bytes.begin(), array.bytes.end());
  return body;
}

std::optional<std::vector<Array>> unpack(const Tensors& tensors, std::span<const std::byte> body) {
  const std::optional<BodyLayout> layout = layout_of(tensors, body);
  if (!layout) return std::nullopt;
  std::vector<Array> arrays;
  for (const BodyLayout::Part& part : layout->parts) {
    const std::span bytes = body.subspan(part.at, part.bytes);
    arrays.push_back({tensors[arrays.size()].type, part.shape, {bytes.begin(), bytes.end()}});
  }
  return arrays;
}

std::string type_text(const Tensor& tensor) {
  std::vector<std::string> sizes;
  sizes.reserve(tensor.shape.size());
  for (const Dimension& dimension : tensor.shape)
    sizes.push_back(dimension.varies() ? as_word(dimension.name) : std::to_string(dimension.size));
  return fmt::format("{}[{}]", tensor.type->name, listed(sizes));
}

std::string shape_text(const Sizes& shape) { return fmt::format("[{}]", listed(shape)); }

}  // namespace margay::model

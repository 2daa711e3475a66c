#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/elements.hpp"

namespace margay::model {

using Sizes = std::vector<std::int64_t>;

struct Dimension {
  static constexpr std::int64_t kVaries = -1;

  [[nodiscard]] bool varies() const { return size == kVaries; }

  std::int64_t size = kVaries;
  std::string name{};  ///< Of one that varies.
};

/// One input or output, as every request has it.
struct Tensor {
  std::string name;
  const ElementType* type = nullptr;
  std::vector<Dimension> shape;
};
using Tensors = std::vector<Tensor>;

/// One tensor's values, row-major.
struct Array {
  [[nodiscard]] std::size_t count() const;

  const ElementType* type = nullptr;
  Sizes shape;
  std::vector<std::byte> bytes{};
};

/// Where the tensors lie in a body: after a little-endian u32 for each dimension that varies.
struct BodyLayout {
  struct Part {
    Sizes shape;
    std::size_t at = 0;
    std::size_t bytes = 0;
  };

  [[nodiscard]] std::span<const std::byte> prefix() const { return std::as_bytes(std::span{varying}); }

  std::vector<std::uint32_t> varying;
  std::vector<Part> parts{};
  std::size_t bytes = 0;
};

std::size_t count_varying(const Tensors& tensors);
/// Nothing if the elements, or a single dimension, would be more than any message has room for.
std::optional<std::size_t> count_elements(const Sizes& shape);

/// Given the size of each dimension that varies. Nothing if no message could hold such a body.
std::optional<BodyLayout> lay_out(const Tensors& tensors, std::vector<std::uint32_t> varying);
/// Nothing unless the body has exactly the size that it says.
std::optional<BodyLayout> layout_of(const Tensors& tensors, std::span<const std::byte> body);
/// Whether that shape is one that the tensor may have.
bool fits(const Tensor& tensor, const Sizes& shape);
/// Appends those of the shape's sizes that vary in the tensor.
void append_varying(const Tensor& tensor, const Sizes& shape, std::vector<std::uint32_t>& varying);

/// Each array must fit its tensor, and be of its type.
std::vector<std::byte> pack(const Tensors& tensors, std::span<const Array> arrays);
std::optional<std::vector<Array>> unpack(const Tensors& tensors, std::span<const std::byte> body);

/// Such as "float32[3, height, width]".
std::string type_text(const Tensor& tensor);
std::string shape_text(const Sizes& shape);

}  // namespace margay::model

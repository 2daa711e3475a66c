#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

/// The tensors that a model takes and gives, as its host and its clients both see them.
namespace margay::model {

/// What a tensor is made of. Elements of under 8 bits share a byte, the first in its lowest bits.
struct ElementType {
  enum class Kind : std::uint8_t { kBool, kSigned, kUnsigned, kFloat };
  /// Which of a float's bit patterns are not finite numbers.
  enum class Specials : std::uint8_t { kIeee, kAllOnes, kNegativeZero, kNone };

  [[nodiscard]] std::uint64_t bytes_for(std::uint64_t count) const { return (count * bits + 7) / 8; }

  std::string_view name;  ///< As NumPy or ml_dtypes has it.
  int onnx;               ///< Its number in ONNX's TensorProto.DataType.
  unsigned bits;
  Kind kind;
  // For floats of 16 bits or fewer.
  unsigned mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::kIeee;
};

std::span<const ElementType> element_types();
// Null if there is none.
const ElementType* find_type(std::string_view name);
const ElementType* find_type(int onnx);

/// It holds every value of every type exactly.
using Number = long double;

Number read_element(const ElementType& type, std::span<const std::byte> data, std::size_t index);
/// A float is rounded to the nearest. False if the type has no such value, as for a fraction or an overflow.
bool write_element(const ElementType& type, std::span<std::byte> data, std::size_t index, Number value);

}  // namespace margay::model

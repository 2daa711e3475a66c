#include "model/elements.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

namespace margay::model {
namespace {

using enum ElementType::Kind;
using enum ElementType::Specials;

static_assert(std::numeric_limits<Number>::digits >= 64 && std::endian::native == std::endian::little);

constexpr std::array<ElementType, 22> kTypes{{
    {"float32", 1, 32, kFloat},
    {"uint8", 2, 8, kUnsigned},
    {"int8", 3, 8, kSigned},
    {"uint16", 4, 16, kUnsigned},
    {"int16", 5, 16, kSigned},
    {"int32", 6, 32, kSigned},
    {"int64", 7, 64, kSigned},
    {"bool", 9, 8, kBool},
    {"float16", 10, 16, kFloat, 10, 15},
    {"float64", 11, 64, kFloat},
    {"uint32", 12, 32, kUnsigned},
    {"uint64", 13, 64, kUnsigned},
    {"bfloat16", 16, 16, kFloat, 7, 127},
    {"float8_e4m3fn", 17, 8, kFloat, 3, 7, kAllOnes},
    {"float8_e4m3fnuz", 18, 8, kFloat, 3, 8, kNegativeZero},
    {"float8_e5m2", 19, 8, kFloat, 2, 15},
    {"float8_e5m2fnuz", 20, 8, kFloat, 2, 16, kNegativeZero},
    {"uint4", 21, 4, kUnsigned},
    {"int4", 22, 4, kSigned},
    {"float4_e2m1fn", 23, 4, kFloat, 1, 1, kNone},
    {"uint2", 25, 2, kUnsigned},
    {"int2", 26, 2, kSigned},
}};

std::uint64_t sign_bit(const ElementType& type) { return std::uint64_t{1} << (type.bits - 1); }
std::uint64_t all_bits(const ElementType& type) { return sign_bit(type) * 2 - 1; }

/// The lowest pattern that is neither negative nor a finite number.
std::uint64_t end_of_finite(const ElementType& type) {
  if (type.specials == kIeee) return sign_bit(type) - (1U << type.mantissa_bits);
  return sign_bit(type) - (type.specials == kAllOnes ? 1 : 0);
}

/// It goes on rising past the finite patterns, as rounding needs.
Number magnitude_of(const ElementType& type, std::uint64_t pattern) {
  const auto exponent = static_cast<int>(pattern >> type.mantissa_bits);
  const std::uint64_t one = 1U << type.mantissa_bits;
  return std::ldexp(static_cast<Number>(pattern % one + (exponent > 0 ? one : 0)),
                    std::max(exponent, 1) - type.bias - static_cast<int>(type.mantissa_bits));
}

Number decode_small_float(const ElementType& type, std::uint64_t pattern) {
  using Limits = std::numeric_limits<Number>;
  if (type.specials == kNegativeZero && pattern == sign_bit(type)) return Limits::quiet_NaN();
  const std::uint64_t rest = pattern & ~sign_bit(type);
  Number value = magnitude_of(type, rest);
  if (rest >= end_of_finite(type))
    value = type.specials == kIeee && rest == end_of_finite(type) ? Limits::infinity() : Limits::quiet_NaN();
  return rest == pattern ? value : -value;
}

std::optional<std::uint64_t> encode_small_float(const ElementType& type, Number value) {
  if (std::isnan(value)) {
    if (type.specials == kNone) return std::nullopt;
    return sign_bit(type) - (type.specials == kNegativeZero ? 0 : 1);
  }
  const std::uint64_t sign = std::signbit(value) ? sign_bit(type) : 0;
  const std::uint64_t end = end_of_finite(type);
  if (std::isinf(value)) return type.specials == kIeee ? std::optional{sign | end} : std::nullopt;
  // Patterns rise with their values, and a tie goes to the even one.
  std::uint64_t low = 0;
  for (std::uint64_t high = end; low < high;) {
    const std::uint64_t pattern = (low + high) / 2;
    const Number halfway = (magnitude_of(type, pattern) + magnitude_of(type, pattern + 1)) / 2;
    if (std::abs(value) > halfway || (std::abs(value) == halfway && pattern % 2 == 1)) {
      low = pattern + 1;
    } else {
      high = pattern;
    }
  }
  if (low == end) return std::nullopt;
  return low == 0 && type.specials == kNegativeZero ? 0 : sign | low;
}

template <class Float, class Bits>
std::optional<std::uint64_t> encode_float(Number value) {
  const auto rounded = static_cast<Float>(value);
  if (std::isinf(rounded) && !std::isinf(value)) return std::nullopt;
  return std::bit_cast<Bits>(rounded);
}

std::optional<std::uint64_t> encode(const ElementType& type, Number value) {
  if (type.kind == kFloat) {
    if (type.bits == 64) return encode_float<double, std::uint64_t>(value);
    return type.bits == 32 ? encode_float<float, std::uint32_t>(value) : encode_small_float(type, value);
  }
  const Number least = type.kind == kSigned ? -static_cast<Number>(sign_bit(type)) : 0;
  const Number most = type.kind == kBool ? 1 : least + static_cast<Number>(all_bits(type));
  if (std::trunc(value) != value || value < least || value > most) return std::nullopt;
  if (value >= 0) return static_cast<std::uint64_t>(value);
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(value)) & all_bits(type);
}

const ElementType* found(const ElementType* type) { return type == kTypes.end() ? nullptr : type; }

}  // namespace

std::span<const ElementType> element_types() { return kTypes; }
const ElementType* find_type(std::string_view name) {
  return found(std::ranges::find(kTypes, name, &ElementType::name));
}
const ElementType* find_type(int onnx) { return found(std::ranges::find(kTypes, onnx, &ElementType::onnx)); }

Number read_element(const ElementType& type, std::span<const std::byte> data, std::size_t index) {
  std::uint64_t pattern = 0;
  std::memcpy(&pattern, &data[index * type.bits / 8], type.bytes_for(1));
  pattern = pattern >> (index * type.bits % 8) & all_bits(type);
  if (type.kind == kBool) return pattern != 0 ? 1 : 0;
  if (type.kind == kUnsigned) return static_cast<Number>(pattern);
  if (type.kind == kSigned)
    return static_cast<Number>(pattern ^ sign_bit(type)) - static_cast<Number>(sign_bit(type));
  if (type.bits == 64) return std::bit_cast<double>(pattern);
  if (type.bits == 32) return std::bit_cast<float>(static_cast<std::uint32_t>(pattern));
  return decode_small_float(type, pattern);
}

bool write_element(const ElementType& type, std::span<std::byte> data, std::size_t index, Number value) {
  const std::optional<std::uint64_t> pattern = encode(type, value);
  if (!pattern) return false;
  std::byte* const place = &data[index * type.bits / 8];
  const std::size_t shift = index * type.bits % 8;
  std::uint64_t word = 0;
  std::memcpy(&word, place, type.bytes_for(1));
  word = (word & ~(all_bits(type) << shift)) | *pattern << shift;
  std::memcpy(place, &word, type.bytes_for(1));
  return true;
}

}  // namespace margay::model

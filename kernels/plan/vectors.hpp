// The formulas for a vector. It has no include guard, since it is included once for each instruction set, in
// that set's namespace.

namespace hn = hwy::HWY_NAMESPACE;

constexpr HWY_CAPPED(float, kStrip) kTag;
constexpr std::size_t kLanes = hn::MaxLanes(kTag);
using Vector = hn::Vec<decltype(kTag)>;

HWY_INLINE Vector like(Vector /*kind*/, float value) { return hn::Set(kTag, value); }
HWY_INLINE Vector choose(hn::Mask<decltype(kTag)> first, Vector a, Vector b) {
  return hn::IfThenElse(first, a, b);
}
HWY_INLINE void store_first(Vector x, std::size_t lanes, float* to) {
#if HWY_MAJOR >= 1
  hn::BlendedStore(x, hn::FirstN(kTag, lanes), kTag, to);
#else
  std::array<float, kLanes> all{};
  hn::StoreU(x, kTag, all.data());
  for (std::size_t i = 0; i < lanes; ++i) to[i] = all[i];
#endif
}
HWY_INLINE Vector or_nan(Vector given, Vector result) { return choose(hn::Eq(given, given), result, given); }

// Highway's functions are exact only within a range, and do not pass a NaN on.
HWY_INLINE Vector exp_of(Vector x) { return or_nan(x, hn::Exp(kTag, hn::Min(x, like(x, 100)))); }
HWY_INLINE Vector expm1_of(Vector x) { return or_nan(x, hn::Expm1(kTag, hn::Min(x, like(x, 100)))); }
HWY_INLINE Vector log1p_of(Vector x) { return or_nan(x, hn::Log1p(kTag, x)); }
HWY_INLINE Vector tanh_of(Vector x) { return or_nan(x, hn::Tanh(kTag, x)); }
HWY_INLINE Vector sqrt_of(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector abs_of(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector integer_bits_of(Vector x) {
  return hn::BitCast(kTag, hn::ConvertTo(hn::RebindToSigned<decltype(kTag)>{}, x));
}

template <std::size_t kTerms>
HWY_INLINE Vector polynomial(Vector x, const std::array<float, kTerms>& highest_first) {
  Vector sum = hn::Zero(kTag);
  for (const float coefficient : highest_first) sum = hn::MulAdd(sum, x, like(x, coefficient));
  return sum;
}

/// Taylor's series near zero, and beyond it formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Vector erf_of(Vector x) {
  constexpr std::array kSeries{-1.0F / 1320, 1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F};
  constexpr std::array kTail{1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0.0F};
  const Vector one = like(x, 1);
  const Vector near = like(x, 1.12837917F) * x * polynomial(x * x, kSeries);
  const Vector t = one / hn::MulAdd(like(x, 0.3275911F), hn::Abs(x), one);
  const Vector far = hn::CopySign(one - polynomial(t, kTail) * exp_of(hn::Neg(x * x)), x);
  return choose(hn::Abs(x) < like(x, 0.5F), near, far);
}

/// For what is rare, and has many special cases.
template <class Scalar>
HWY_INLINE Vector lane_by_lane(Vector a, Vector b, Scalar scalar) {
  std::array<float, kLanes> left{};
  std::array<float, kLanes> right{};
  hn::StoreU(a, kTag, left.data());
  hn::StoreU(b, kTag, right.data());
  for (std::size_t i = 0; i < kLanes; ++i) left[i] = scalar(left[i], right[i]);
  return hn::LoadU(kTag, left.data());
}
HWY_INLINE Vector power_of(Vector base, Vector exponent) { return lane_by_lane(base, exponent, powf); }
HWY_INLINE Vector log_of(Vector x) {
  return lane_by_lane(x, x, [](float value, float /*again*/) { return logf(value); });
}

#define MARGAY_FORMULA HWY_INLINE
#include "formulas.hpp"
#undef MARGAY_FORMULA

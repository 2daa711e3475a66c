#pragma once

#include <cstdint>
#include <type_traits>

#include "detail/checks.hpp"

namespace margay {

/// A pointer and a count. Unlike std::span, device code may use it. With MARGAY_CHECKED defined, an index or
/// a part that lies outside it stops the kernel.
template <class T>
class View {
 public:
  View() = default;
  MARGAY_FN View(T* data, unsigned size) : View{data, size, detail::Viewed::kOther} {}
  MARGAY_FN View(T* data, unsigned size, [[maybe_unused]] detail::Viewed viewed) : data_{data}, size_{size} {
#ifdef MARGAY_CHECKED
    viewed_ = viewed;
#endif
  }
  template <class Mutable>
    requires std::is_same_v<const Mutable, T>
  MARGAY_FN View(View<Mutable> other) : View{other.data(), other.size(), other.viewed_} {}

  [[nodiscard]] MARGAY_FN T* data() const { return data_; }
  [[nodiscard]] MARGAY_FN unsigned size() const { return size_; }
  [[nodiscard]] MARGAY_FN bool empty() const { return size_ == 0; }
  [[nodiscard]] MARGAY_FN T* begin() const { return data_; }
  [[nodiscard]] MARGAY_FN T* end() const { return data_ + size_; }
  MARGAY_FN T& operator[](std::size_t index) const {
    detail::check_index(viewed_, size_, index);
    return data_[index];
  }
  [[nodiscard]] MARGAY_FN View part(unsigned first, unsigned size) const {
    detail::check_part(viewed_, size_, first, size);
    return {data_ + first, size, viewed_};
  }

 private:
  template <class>
  friend class View;

  T* data_ = nullptr;
  unsigned size_ = 0;
#ifdef MARGAY_CHECKED
  detail::Viewed viewed_ = detail::Viewed::kOther;
#else
  static constexpr detail::Viewed viewed_ = detail::Viewed::kOther;
#endif
};

}  // namespace margay

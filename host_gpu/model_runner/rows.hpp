#pragma once

#include <algorithm>

#include "model/tensors.hpp"

namespace margay::runtime {

/// Which dimension of a model's tensor is the batch, if any.
using Axis = std::optional<std::size_t>;

inline model::Sizes with_rows(model::Sizes sample, Axis axis, std::size_t rows) {
  if (axis)
    sample.insert(sample.begin() + static_cast<std::ptrdiff_t>(*axis), static_cast<std::int64_t>(rows));
  return sample;
}

template <class Size>
std::vector<Size> without_axis(std::vector<Size> shape, Axis axis) {
  if (axis) shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(*axis));
  return shape;
}

/// How one sample lies in a batch: in a piece for each index of the dimensions before the batch's.
class RowPlaces {
 public:
  RowPlaces(const model::Sizes& sample, std::size_t sample_bytes, Axis axis, std::size_t rows) : rows_{rows} {
    for (std::size_t i = 0; rows > 1 && i < axis.value_or(0); ++i)
      pieces_ *= static_cast<std::size_t>(sample[i]);
    piece_bytes_ = pieces_ == 0 ? 0 : sample_bytes / pieces_;
  }

  void put(const std::byte* sample, std::size_t row, std::byte* batch) const {
    for (std::size_t piece = 0; piece < pieces_; ++piece)
      std::copy_n(sample + piece * piece_bytes_, piece_bytes_, batch + (piece * rows_ + row) * piece_bytes_);
  }
  void take(const std::byte* batch, std::size_t row, std::byte* sample) const {
    for (std::size_t piece = 0; piece < pieces_; ++piece)
      std::copy_n(batch + (piece * rows_ + row) * piece_bytes_, piece_bytes_, sample + piece * piece_bytes_);
  }

 private:
  std::size_t rows_;
  std::size_t pieces_ = 1;
  std::size_t piece_bytes_ = 0;
};

}  // namespace margay::runtime

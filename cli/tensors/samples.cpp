#include "tensors/samples.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "client/io.hpp"

namespace margay::tensors {
namespace {

using model::Array;
using model::Tensor;

std::string names_of(const auto& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const auto& item : items) names.push_back(as_word(item.name));
  return listed(names);
}

/// In the tensors' order. numpy.savez calls an array that has no name `arr_0`, and so on.
std::vector<Array> match(std::vector<NamedArray> given, const model::Tensors& tensors,
                         const std::string& file) {
  if (given.size() == 1 && tensors.size() == 1) return {std::move(given.front().array)};
  std::vector<Array> arrays;
  for (const Tensor& tensor : tensors) {
    auto found = std::ranges::find(given, tensor.name, &NamedArray::name);
    if (found == given.end())
      found = std::ranges::find(given, fmt::format("arr_{}", arrays.size()), &NamedArray::name);
    if (found != given.end()) arrays.push_back(std::move(found->array));
  }
  if (arrays.size() == tensors.size() && given.size() == tensors.size()) return arrays;
  throw UsageError{"{} holds {}, and the service has {}; give an .npz file with an array for each", file,
                   given.empty()                ? "nothing"
                   : given.front().name.empty() ? "one array"
                                                : names_of(given),
                   names_of(tensors)};
}

/// How many rows it has, or nothing if it is one sample as it is.
std::optional<std::size_t> rows_in(const Array& array, const Tensor& tensor, const std::string& file) {
  if (fits(tensor, array.shape)) return std::nullopt;
  if (!array.shape.empty() && array.shape.front() > 0 &&
      fits(tensor, {array.shape.begin() + 1, array.shape.end()}))
    return static_cast<std::size_t>(array.shape.front());
  throw UsageError{"{} gives {} the shape {}, and the service has {}", file, as_word(tensor.name),
                   model::shape_text(array.shape), type_text(tensor)};
}

Array sample_of(const Array& array, std::size_t row, const Tensor& tensor, const std::string& file) {
  Array sample{tensor.type, {array.shape.end() - std::ssize(tensor.shape), array.shape.end()}};
  const std::size_t count = sample.count();
  sample.bytes.resize(tensor.type->bytes_for(count));
  if (array.type == tensor.type) {
    std::copy_n(array.bytes.data() + row * sample.bytes.size(), sample.bytes.size(), sample.bytes.data());
    return sample;
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (const model::Number value = read_element(*array.type, array.bytes, row * count + i);
        !write_element(*tensor.type, sample.bytes, i, value))
      throw UsageError{"{} gives {} the value {}, which {} cannot hold", file, as_word(tensor.name),
                       static_cast<double>(value), tensor.type->name};
  }
  return sample;
}

}  // namespace

std::vector<std::string> read_bodies(const std::string& path, const model::Tensors& tensors,
                                     std::size_t most_bodies) {
  const std::string file = in_quotes(path);
  const std::vector<Array> arrays =
      match(read_arrays(client::read_input(path, kMostFileBytes), file), tensors, file);
  std::vector<std::optional<std::size_t>> rows;
  std::size_t count = 1;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    rows.push_back(rows_in(arrays[i], tensors[i], file));
    count = std::max(count, rows[i].value_or(1));
  }
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (rows[i].value_or(count) != count)
      throw UsageError{"{} has {} rows for {}, and {} for another tensor", file, rows[i].value_or(1),
                       as_word(tensors[i].name), count};
  }
  if (count > most_bodies) {
    throw UsageError{"{} holds {} samples, and {}", file, count,
                     most_bodies == 1
                         ? "a request holds one; save one row, or send them all with `margay load`"
                         : fmt::format("the most is {}", most_bodies)};
  }

  std::vector<std::string> bodies;
  std::size_t total = 0;
  for (std::size_t row = 0; row < count; ++row) {
    std::vector<Array> sample;
    for (std::size_t i = 0; i < arrays.size(); ++i)
      sample.push_back(sample_of(arrays[i], rows[i] ? row : 0, tensors[i], file));
    const std::vector<std::byte> body = pack(tensors, sample);
    total += body.size();
    if (total > kMostFileBytes)
      throw UsageError{"{} makes more than {} MiB of bodies; use a smaller one", file, kMostFileBytes >> 20U};
    bodies.emplace_back(reinterpret_cast<const char*>(body.data()), body.size());
  }
  return bodies;
}

}  // namespace margay::tensors

#include "call/outputs.hpp"

#include <fstream>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/scalars.hpp"
#include "tensors/npy.hpp"

namespace margay::call {
namespace {

bool names_npy(const std::string& path) { return config::lower_case(path).ends_with(".npy"); }

void write_file(const std::string& path, const std::string& content) {
  std::ofstream file{path, std::ios::binary};
  if (!(file << content << std::flush)) throw Error{"cannot write {}: {}", in_quotes(path), errno_text()};
}

}  // namespace

std::vector<tensors::NamedArray> arrays_in(const std::string& reply, const model::Tensors& outputs) {
  std::optional<std::vector<model::Array>> arrays = unpack(outputs, std::as_bytes(std::span{reply}));
  if (!arrays) throw Error{"a reply of {} bytes is not the outputs that the service describes", reply.size()};
  std::vector<tensors::NamedArray> named;
  for (model::Array& array : *arrays) named.push_back({outputs[named.size()].name, std::move(array)});
  return named;
}

void check_output_file(const std::string& path, const model::Tensors& outputs) {
  if (names_npy(path) && outputs.size() > 1)
    throw UsageError{"--output: the model has {} outputs, and an .npy file holds one; name an .npz file",
                     outputs.size()};
}

void save_reply(const std::string& path, const std::string& reply, const model::Tensors& outputs) {
  if (!tensors::names_numpy_file(path)) return write_file(path, reply);
  const std::vector<tensors::NamedArray> arrays = arrays_in(reply, outputs);
  if (names_npy(path)) return write_file(path, tensors::write_npy(arrays.front().array));
  tensors::write_npz(path, arrays);
}

}  // namespace margay::call

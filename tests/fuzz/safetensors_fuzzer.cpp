#include <array>

#include "base/errors.hpp"
#include "expect.hpp"
#include "plugin/safetensors.hpp"

using margay::testing::expect;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto bytes = std::as_bytes(std::span{data, size});
  constexpr std::array<std::uint64_t, 2> kShape{2, 3};
  try {
    const margay::host::TensorFile file{"fuzz", {bytes.begin(), bytes.end()}};
    if (size % 2 == 0) {
      expect(file.floats("a", kShape).size() == 6, "a tensor has the shape that was asked for");
    } else {
      expect(file.integers("b", kShape).size() == 6, "a tensor has the shape that was asked for");
    }
  } catch (const margay::UsageError& error) {
    expect(std::string_view{error.what()}.find("fuzz") != std::string_view::npos, "an error names the file");
  }
  return 0;
}

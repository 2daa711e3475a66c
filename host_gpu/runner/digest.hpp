#pragma once

#include <fcntl.h>
#include <sodium.h>

#include <array>
#include <filesystem>
#include <vector>

#include "base/errors.hpp"
#include "base/handles.hpp"
#include "base/text.hpp"

namespace margay::host {

/// Of what a service serves. Of one file alone it is what `b2sum -l 256` prints.
class Digest {
 public:
  Digest() {
    if (sodium_init() < 0) throw Error{"cannot start libsodium"};
    crypto_generichash_init(&state_, nullptr, 0, crypto_generichash_BYTES);
  }

  void add(std::string_view bytes) {
    crypto_generichash_update(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  }

  void add_file(const std::filesystem::path& path) {
    const FileDescriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
    std::vector<char> block(std::size_t{1} << 16U);
    ssize_t bytes = file ? 0 : -1;
    while (file && (bytes = read(file.get(), block.data(), block.size())) > 0)
      add({block.data(), static_cast<std::size_t>(bytes)});
    if (bytes < 0) throw UsageError{"cannot read {}: {}", in_quotes(path.native()), errno_text()};
  }

  [[nodiscard]] std::string text() const {
    crypto_generichash_state state = state_;
    std::array<unsigned char, crypto_generichash_BYTES> sum{};
    crypto_generichash_final(&state, sum.data(), sum.size());
    std::array<char, 2 * crypto_generichash_BYTES + 1> hex{};
    return std::string{"blake2b:"} + sodium_bin2hex(hex.data(), hex.size(), sum.data(), sum.size());
  }

 private:
  crypto_generichash_state state_{};
};

}  // namespace margay::host

#include "tensors/npz.hpp"

#include <zip.h>

#include <deque>

#include "base/errors.hpp"
#include "base/handles.hpp"
#include "base/text.hpp"
#include "config/scalars.hpp"
#include "tensors/npy.hpp"

namespace margay::tensors {
namespace {

using Archive = Owned<zip_t, zip_discard>;
using Source = Owned<zip_source_t, zip_source_free>;

Archive open_archive(std::string_view content, const std::string& name) {
  Source source{zip_source_buffer_create(content.data(), content.size(), 0, nullptr)};
  Archive archive{source ? zip_open_from_source(source.get(), ZIP_RDONLY, nullptr) : nullptr};
  if (!archive)
    throw UsageError{"{} is not a whole .npy or .npz file; save it with numpy.save or numpy.savez", name};
  [[maybe_unused]] const auto* now_the_archives = source.release();
  return archive;
}

}  // namespace

bool names_numpy_file(const std::string& path) {
  const std::string lower = config::lower_case(path);
  return lower.ends_with(".npy") || lower.ends_with(".npz");
}

std::vector<NamedArray> read_arrays(std::string_view content, const std::string& name) {
  const auto too_large = [&] {
    return UsageError{"{} holds more than {} MiB; use a smaller one", name, kMostFileBytes >> 20U};
  };
  if (content.size() > kMostFileBytes) throw too_large();
  if (content.starts_with(kNpyMagic)) return {{"", read_npy(content, name)}};
  const Archive archive = open_archive(content, name);
  std::vector<NamedArray> arrays;
  std::size_t room = kMostFileBytes;
  for (zip_uint64_t index = 0; std::cmp_less(index, zip_get_num_entries(archive.get(), 0)); ++index) {
    zip_stat_t entry{};
    const Owned<zip_file_t, zip_fclose> file{zip_fopen_index(archive.get(), index, 0)};
    if (!file || zip_stat_index(archive.get(), index, 0, &entry) != 0)
      throw UsageError{"cannot unpack {}: {}", name, zip_strerror(archive.get())};
    if (entry.size > room) throw too_large();
    room -= entry.size;
    std::string bytes(entry.size, '\0');
    // The checksum is compared only by a read that finds the end.
    char beyond = 0;
    if (!std::cmp_equal(zip_fread(file.get(), bytes.data(), bytes.size()), bytes.size()) ||
        zip_fread(file.get(), &beyond, 1) != 0)
      throw UsageError{"cannot unpack {}: {}", name, zip_file_strerror(file.get())};
    std::string key = entry.name;
    if (key.ends_with(".npy")) key.resize(key.size() - 4);
    arrays.push_back({key, read_npy(bytes, fmt::format("{} in {}", in_quotes(key), name))});
  }
  return arrays;
}

void write_npz(const std::string& path, std::span<const NamedArray> arrays) {
  std::deque<std::string> files;  // libzip reads them as it closes the archive.
  Archive archive{zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr)};
  const auto failure = [&] {
    return Error{"cannot write {}: {}", in_quotes(path),
                 archive ? zip_strerror(archive.get()) : errno_text()};
  };
  if (!archive) throw failure();
  for (const auto& [name, array] : arrays) {
    const std::string& file = files.emplace_back(write_npy(array));
    Source source{zip_source_buffer(archive.get(), file.data(), file.size(), 0)};
    if (!source || zip_file_add(archive.get(), (name + ".npy").c_str(), source.get(), 0) < 0) throw failure();
    [[maybe_unused]] const auto* now_the_archives = source.release();
  }
  if (zip_close(archive.get()) != 0) throw failure();
  [[maybe_unused]] const auto* freed = archive.release();
}

}  // namespace margay::tensors

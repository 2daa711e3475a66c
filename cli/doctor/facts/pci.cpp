#include <algorithm>

#include "doctor/facts/read.hpp"

namespace margay::doctor {
namespace {

/// The lines of `resource` after these are the ROM and SR-IOV's.
constexpr std::size_t kBars = 6;

/// "0000:3b:00.0" has four fields, and the "0000:3a" of a host bridge two.
bool is_hex_fields(std::string_view name, std::size_t count) {
  const Words fields = split(name, ":.");
  return fields.size() == count && std::ranges::all_of(fields, [](const std::string& field) {
           return to_number(field, 16).has_value();
         });
}

/// A line is a start, an end and flags. Unused BARs are zeros, and so is the second half of a 64-bit one.
std::vector<std::uint64_t> read_bar_bytes(const Tree& tree, const Path& file) {
  const std::vector<Words> rows = tree.table(file);
  if (rows.size() < kBars) return {};
  std::vector<std::uint64_t> sizes;
  for (std::size_t bar = 0; bar < kBars; ++bar) {
    if (rows[bar].size() != 3) return {};
    const auto start = to_number(rows[bar][0], 16);
    const auto end = to_number(rows[bar][1], 16);
    if (!start || !end || *end < *start) return {};
    if (*end != 0) sizes.push_back(*end - *start + 1);
  }
  return sizes;
}

}  // namespace

std::optional<PciDevice> read_pci_device(const Tree& tree, const Path& link) {
  PciDevice device;
  Path walked;
  Path folder;
  for (const Path& part : tree.resolve(link)) {
    walked /= part;
    const std::string& name = part.native();
    const bool on_path = device.path.empty() ? name.starts_with("pci") && is_hex_fields(name.substr(3), 2)
                                             : is_hex_fields(name, 4);
    if (!on_path) continue;
    device.path.push_back(name);
    folder = walked;
  }
  if (device.path.size() < 2) return std::nullopt;

  // A machine with one node says -1.
  if (const auto node = tree.number(folder / "numa_node")) device.numa_node = static_cast<unsigned>(*node);
  if (tree.has(folder / "iommu_group"))
    device.iommu = tree.text(folder / "iommu_group/type").value_or("unknown");
  device.bar_bytes = read_bar_bytes(tree, folder / "resource");
  return device;
}

}  // namespace margay::doctor

#include "edge/linux/lost_fragments.hpp"

#include <fstream>
#include <sstream>
#include <string>

namespace margay::nf {
namespace {

/// The file begins with a line of IPv4's names, and a line of their values.
std::uint64_t over_ipv4() {
  std::ifstream file{"/proc/net/snmp"};
  std::string line;
  std::getline(file, line);
  std::istringstream names{line};
  std::uint64_t count = 0;
  for (std::string name, value; names >> name && name != "ReasmFails";) file >> value;
  file >> count;
  return count;
}

/// Each line has a name and its value. Without IPv6 there is no such file.
std::uint64_t over_ipv6() {
  std::ifstream file{"/proc/net/snmp6"};
  std::uint64_t count = 0;
  for (std::string name; file >> name >> count;) {
    if (name == "Ip6ReasmFails") return count;
  }
  return 0;
}

}  // namespace

std::uint64_t reassembly_failures() { return over_ipv4() + over_ipv6(); }

}  // namespace margay::nf

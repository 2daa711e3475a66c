#include "base/ip.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <vector>

namespace margay {

std::string to_string(const IpAddress& address) {
  const IpAddress::Bytes bytes = address.bytes();
  std::array<char, INET6_ADDRSTRLEN> text{};
  return address.is_v4() ? inet_ntop(AF_INET, &bytes[12], text.data(), text.size())
                         : inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
}

std::string to_string(const IpNetwork& network) {
  return fmt::format("{}/{}", to_string(network.address), network.prefix);
}

std::string to_string(const IpEndpoint& endpoint) {
  const std::string address = to_string(endpoint.address);
  return fmt::format("{}:{}", endpoint.address.is_v4() ? address : "[" + address + "]", endpoint.port);
}

std::string addresses_text(std::span<const IpNetwork> networks) {
  std::vector<std::string> texts;
  for (const IpNetwork& network : networks) texts.push_back(to_string(network.address));
  return fmt::format("{}", fmt::join(texts, ", "));
}

}  // namespace margay

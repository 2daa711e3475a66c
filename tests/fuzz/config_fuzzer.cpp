#include <algorithm>

#include "base/errors.hpp"
#include "config/fragments.hpp"
#include "config/reader.hpp"
#include "expect.hpp"

using margay::testing::expect;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace margay::config;
  try {
    const Config config = read_text({reinterpret_cast<const char*>(data), size}, "/fuzz.yaml");
    expect(!config.groups.empty() && !config.services.empty(), "there is something to serve");
    for (const Service& service : config.services) {
      expect(service.header_bytes <= service.max_request &&
                 service.max_request <=
                     (service.takes_connections() ? kMaxMessage : largest_request(config.network)),
             "max_request is in range");
    }
    for (const Group& group : config.groups) {
      for (const Rings& rings : group.rings) {
        expect(rings.host < config.hosts.size() && rings.service < config.services.size(),
               "references resolve");
      }
    }
  } catch (const margay::UsageError& error) {
    const std::string_view message = error.what();
    expect(message.starts_with("/fuzz.yaml"), "an error names the file");
    expect(std::ranges::none_of(message, [](unsigned char byte) { return byte < ' '; }),
           "an error is one line of text");
  }
  return 0;
}

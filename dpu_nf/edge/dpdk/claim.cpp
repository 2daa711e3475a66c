#include "edge/dpdk/claim.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/errors.hpp"

namespace margay::nf {

std::optional<FileDescriptor> claim(std::string_view name) {
  FileDescriptor holder{checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket")};
  // A path that starts with a zero is abstract: it has no file that could be left behind.
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::size_t length =
      fmt::format("margay-nf/{}", name).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  const int result = bind(holder.get(), reinterpret_cast<const sockaddr*>(&address),
                          static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length));
  if (result < 0 && errno == EADDRINUSE) return std::nullopt;
  checked(result, "claim the port");
  return holder;
}

}  // namespace margay::nf

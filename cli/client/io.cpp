#include "client/io.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/errors.hpp"
#include "base/local_addresses.hpp"
#include "base/socket_name.hpp"
#include "base/text.hpp"
#include "config/scalars.hpp"

namespace margay::client {

namespace {

/// Linux would take another interface's address for multicast over loopback, or 0.0.0.0 if there is none.
void bind_if_loopback(const FileDescriptor& socket, unsigned interface) {
  for (const LocalAddress& local : local_addresses()) {
    const IpAddress& own = local.network.address;
    if (local.interface != interface || !own.is_v4() || !own.is_loopback()) continue;
    const SocketName name{IpEndpoint{own, 0}};
    checked(bind(socket.get(), name.get(), name.size()), "send from a loopback address");
    return;
  }
}

}  // namespace

FileDescriptor connect_to(const IpEndpoint& address, unsigned interface) {
  const std::string action = "send to " + to_string(address);
  const SocketName peer{address};
  FileDescriptor socket{checked(::socket(peer.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0), action)};
  if (interface != 0) {
    checked(setsockopt(socket.get(), SOL_SOCKET, SO_BINDTOIFINDEX, &interface, sizeof interface),
            "keep a socket to one interface");
  }
  if (interface != 0 && address.address.is_v4() && address.address.is_multicast())
    bind_if_loopback(socket, interface);
  if (connect(socket.get(), peer.get(), peer.size()) == 0) return socket;
  const std::string cause = errno_text();
  const bool lacks_interface =
      interface == 0 && (address.address.is_multicast() || address.address.is_link_local());
  throw Error{"cannot {}: {}{}", action, cause, lacks_interface ? "; name the way out with --interface" : ""};
}

bool has_route(const IpEndpoint& address, unsigned interface) {
  try {
    return static_cast<bool>(connect_to(address, interface));
  } catch (const Error&) {
    return false;
  }
}

bool wait_until_readable(const FileDescriptor& descriptor, Duration limit) {
  limit = std::max(limit, Duration::zero());
  const timespec timeout{.tv_sec = limit / std::chrono::seconds{1},
                         .tv_nsec = (limit % std::chrono::seconds{1}).count()};
  pollfd watch{.fd = descriptor.get(), .events = POLLIN, .revents = 0};
  return ppoll(&watch, 1, &timeout, nullptr) > 0;
}

std::string read_input(const std::string& file, std::size_t most) {
  const auto unreadable = [&] {
    const std::string cause = errno_text();
    return UsageError{"cannot read {}: {}", file == "-" ? "standard input" : in_quotes(file), cause};
  };
  const FileDescriptor input{file == "-" ? dup(STDIN_FILENO) : open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!input) throw unreadable();
  std::string bytes;
  std::array<char, 16384> piece{};
  while (bytes.size() <= most) {
    const ssize_t size = read(input.get(), piece.data(), piece.size());
    if (size < 0) throw unreadable();
    if (size == 0) break;
    bytes.append(piece.data(), static_cast<std::size_t>(size));
  }
  return bytes;
}

void flush_output() { checked(std::fflush(stdout), "write to standard output"); }

}  // namespace margay::client

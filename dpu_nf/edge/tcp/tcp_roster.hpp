#pragma once

#include <cstddef>

namespace margay::nf {

class TcpStream;

/// What an edge knows of its streams, which they keep true as they come and go.
struct TcpRoster {
  std::size_t count = 0;
  TcpStream* latest = nullptr;  ///< That epoll reported.
};

}  // namespace margay::nf

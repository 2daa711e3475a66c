#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "control/messages.hpp"
#include "control/stream.hpp"
#include "host/link/link.hpp"

namespace margay::nf {

/// What the links of one connection share. It must outlive them.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Connects the link at `index` of the grant's layout. It may block, so no lcore calls it.
  virtual std::unique_ptr<Link> open_link(std::size_t index, PacketMemory packets) = 0;
  /// How an open link is set up, for the log. Empty if there is nothing to tell.
  [[nodiscard]] virtual std::string describe(std::size_t /*index*/) const { return {}; }
  /// Throws if the device has reported that the links cannot go on.
  virtual void tend() {}
};

/// `grant` must outlive the transport.
std::unique_ptr<Transport> make_shm_transport(control::Stream& stream, const control::Grant& grant);
std::unique_ptr<Transport> make_verbs_transport(const config::Host& host, const control::Grant& grant,
                                                std::stop_token stop);

}  // namespace margay::nf

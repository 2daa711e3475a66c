#pragma once

#include <rdma/rdma_cma.h>

#include <optional>

#include "base/clock.hpp"
#include "control/messages.hpp"
#include "verbs/states.hpp"

/// The steps of rdma_cm that both ends of a queue pair share.
namespace margay::verbs {

using CmId = Owned<rdma_cm_id, rdma_destroy_id>;

/// The private data of a link's connection request. rdma_cm pads a shorter one with zeros.
struct LinkRequest {
  control::VerbsPass pass;
  std::uint64_t most_path_mtu;  ///< In bytes. Release 0.1.0 sends none, and keeps what rdma_cm chose.
};

/// A copy of an event that has been acknowledged, so that destroying its id cannot block.
struct CmEvent {
  rdma_cm_event_type type{};
  int status = 0;
  rdma_cm_id* id = nullptr;
  std::uint8_t responder_resources = 0;
  control::VerbsPass pass{};   ///< The start of a connection request's private data, or else zero.
  unsigned most_path_mtu = 0;  ///< What follows it in a LinkRequest.
};

class CmChannel {
 public:
  CmChannel();

  CmId make_id();
  std::optional<CmEvent> next(Duration wait);

 private:
  Owned<rdma_event_channel, rdma_destroy_event_channel> channel_;
};

ibv_device_attr device_limits(ibv_context& device);

}  // namespace margay::verbs

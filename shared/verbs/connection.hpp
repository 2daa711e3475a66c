#pragma once

#include <rdma/rdma_cma.h>

#include <optional>

#include "base/clock.hpp"
#include "control/messages.hpp"
#include "verbs/handles.hpp"

/// The steps of rdma_cm that both ends of a queue pair share.
namespace margay::verbs {

using CmId = Owned<rdma_cm_id, rdma_destroy_id>;

/// A copy of an event that has been acknowledged, so that destroying its id cannot block.
struct CmEvent {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;
  std::uint8_t responder_resources;
  control::VerbsPass pass;  ///< The start of a connection request's private data, or else zero.
};

class CmChannel {
 public:
  CmChannel();

  CmId make_id();
  std::optional<CmEvent> next(Duration wait);

 private:
  Owned<rdma_event_channel, rdma_destroy_event_channel> channel_;
};

/// Takes a new queue pair to the ready-to-send state, with the attributes that rdma_cm negotiated, as
/// `adjust` leaves them.
void make_ready(rdma_cm_id& id, ibv_qp& queue_pair, void (*adjust)(ibv_qp_attr&) = nullptr);

ibv_device_attr device_limits(ibv_context& device);

}  // namespace margay::verbs

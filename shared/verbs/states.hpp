#pragma once

#include <rdma/rdma_cma.h>

#include <functional>

#include "verbs/handles.hpp"

/// Takes a queue pair through its states with the attributes that rdma_cm negotiated. The client library
/// uses it too.
namespace margay::verbs {

/// Changes those attributes, before each state.
using Adjust = std::function<void(ibv_qp_attr&)>;

inline void enter_state(rdma_cm_id& id, ibv_qp& queue_pair, ibv_qp_state state, const Adjust& adjust = {}) {
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  int mask = 0;
  checked(rdma_init_qp_attr(&id, &attributes, &mask), "read the queue pair's attributes");
  if (adjust) adjust(attributes);
  if (const int cause = ibv_modify_qp(&queue_pair, &attributes, mask); cause != 0) {
    throw Error{"cannot make the queue pair ready: {}", errno_text(cause)};
  }
}

/// Takes it to the ready-to-send state.
inline void make_ready(rdma_cm_id& id, ibv_qp& queue_pair, const Adjust& adjust) {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})
    enter_state(id, queue_pair, state, adjust);
}

constexpr unsigned bytes_of(ibv_mtu mtu) { return 128U << mtu; }

/// The largest path MTU that the id's own port carries.
inline ibv_mtu port_mtu(const rdma_cm_id& id) {
  ibv_port_attr port{};
  if (const int cause = ibv_query_port(id.verbs, id.port_num, &port); cause != 0) {
    throw Error{"cannot query the RDMA port: {}", errno_text(cause)};
  }
  return port.active_mtu;
}

/// With RoCE, rdma_cm takes the path MTU from the connecting side's interface alone. Both ends must lower it
/// alike, since each refuses a packet of another size. A limit of zero is none.
inline void limit_path_mtu(ibv_qp_attr& attributes, unsigned most_bytes) {
  while (most_bytes != 0 && attributes.path_mtu > IBV_MTU_256 && bytes_of(attributes.path_mtu) > most_bytes)
    attributes.path_mtu = static_cast<ibv_mtu>(attributes.path_mtu - 1);
}

}  // namespace margay::verbs

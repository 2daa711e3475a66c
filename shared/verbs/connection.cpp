#include "verbs/connection.hpp"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <cstring>

namespace margay::verbs {

CmChannel::CmChannel() : channel_{rdma_create_event_channel()} {
  if (!channel_ && errno == EPERM) {
    throw Error{
        "cannot open /dev/infiniband/rdma_cm: {}; under systemd, allow it with DeviceAllow, and restart the "
        "unit "
        "once rdma_ucm is loaded",
        errno_text(EPERM)};
  }
  created(channel_.get(), "an rdma_cm channel");
  // librdmacm swallows some late events and reads again, which would wait for good.
  checked(fcntl(channel_->fd, F_SETFL, O_NONBLOCK), "set up an rdma_cm channel");
}

CmId CmChannel::make_id() {
  rdma_cm_id* id = nullptr;
  checked(rdma_create_id(channel_.get(), &id, nullptr, RDMA_PS_TCP), "create an rdma_cm id");
  return CmId{id};
}

std::optional<CmEvent> CmChannel::next(Duration wait) {
  pollfd watched{channel_->fd, POLLIN, 0};
  if (poll(&watched, 1, static_cast<int>(wait / std::chrono::milliseconds{1})) <= 0) return std::nullopt;
  rdma_cm_event* raw = nullptr;
  const int status = rdma_get_cm_event(channel_.get(), &raw);
  if (status != 0 && errno == EAGAIN) return std::nullopt;
  checked(status, "read an rdma_cm event");
  const Owned<rdma_cm_event, rdma_ack_cm_event> event{raw};

  const rdma_conn_param& offer = event->param.conn;
  CmEvent copy{event->event, event->status, event->id, offer.responder_resources, {}};
  if (copy.type == RDMA_CM_EVENT_CONNECT_REQUEST && offer.private_data_len > 0) {
    LinkRequest request{};
    std::memcpy(&request, offer.private_data, std::min<std::size_t>(offer.private_data_len, sizeof request));
    copy.pass = request.pass;
    copy.most_path_mtu = static_cast<unsigned>(request.most_path_mtu);
  }
  return copy;
}

ibv_device_attr device_limits(ibv_context& device) {
  ibv_device_attr limits{};
  if (const int cause = ibv_query_device(&device, &limits); cause != 0) {
    throw Error{"cannot query the RDMA device: {}", errno_text(cause)};
  }
  return limits;
}

}  // namespace margay::verbs

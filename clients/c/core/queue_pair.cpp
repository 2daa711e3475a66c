#include "core/queue_pair.hpp"

#include <fcntl.h>

#include <algorithm>

#include "core/failure.hpp"
#include "verbs/states.hpp"

namespace margay::client {
namespace {

namespace pieces = verbs::pieces;

/// InfiniBand's reason for a rejection when nothing listens, which RoCE shares. iWARP gives an errno.
constexpr int kInvalidServiceId = 8;
/// rdma_resolve_addr may sit out all of this while ARP runs, and then succeed.
constexpr int kResolveMs = 2000;
constexpr const char* kCheckTheDevice = "check with `rdma link` that there is an active RDMA device";

template <class Resource>
Resource* made(Resource* resource, std::string_view what) {
  if (resource != nullptr) return resource;
  const int cause = errno;
  throw Failure{Fault::kSystem, "cannot create {}: {}; {}", what, errno_text(cause),
                cause == ENOMEM || cause == EPERM ? "raise the locked-memory limit (ulimit -l)"
                : cause == EMFILE                 ? "raise the limit on open files (ulimit -n)"
                                                  : kCheckTheDevice};
}

void never_block(int descriptor) {
  checked(fcntl(descriptor, F_SETFL, O_NONBLOCK), "set up an RDMA event channel");
}

std::span<const std::uint8_t> private_data(const rdma_cm_event& event) {
  const rdma_conn_param& answer = event.param.conn;
  return {static_cast<const std::uint8_t*>(answer.private_data), answer.private_data_len};
}

std::string meaning_of_refusal(std::uint16_t number) {
  switch (static_cast<pieces::Refusal>(number)) {
    case pieces::Refusal::kBadHello:
      return "bad hello; it speaks another version of the RDMA client protocol";
    case pieces::Refusal::kNotAllowed:
      return "not allowed; its network.allow leaves this address out";
    case pieces::Refusal::kTooManyConnections:
      return "too many connections; the service is at its max_connections";
    case pieces::Refusal::kNoResources:
      return "out of resources; see the log of margay-nf";
  }
  return fmt::format("reason {}, which this version does not know", number);
}

}  // namespace

QueuePair::QueuePair(const Destination& destination, const pieces::Hello& hello, Time deadline)
    : name_{name_of(destination)},
      events_{made(rdma_create_event_channel(), "an rdma_cm channel")},
      memory_((kDepth + kReceives) * std::size_t{pieces::kBytes}) {
  never_block(events_->fd);
  find_route(destination, deadline);
  make_queues();
  connect(hello, deadline);
}

QueuePair::~QueuePair() { rdma_disconnect(id_.get()); }

void QueuePair::find_route(const Destination& destination, Time deadline) {
  rdma_cm_id* id = nullptr;
  checked(rdma_create_id(events_.get(), &id, nullptr, RDMA_PS_TCP), "create an rdma_cm id");
  id_.reset(id);
  SocketName peer{destination.address, destination.interface};
  if (rdma_resolve_addr(id, nullptr, peer.get(), kResolveMs) != 0)
    throw Failure{Fault::kSystem, "cannot connect to {}: {}; {}", name_, errno_text(), kCheckTheDevice};
  await(RDMA_CM_EVENT_ADDR_RESOLVED, deadline);
  checked(rdma_resolve_route(id, kResolveMs), "find an RDMA route");
  await(RDMA_CM_EVENT_ROUTE_RESOLVED, deadline);
}

void QueuePair::make_queues() {
  domain_.reset(made(ibv_alloc_pd(id_->verbs), "an RDMA protection domain"));
  notices_.reset(made(ibv_create_comp_channel(id_->verbs), "an RDMA completion channel"));
  never_block(notices_->fd);
  completions_.reset(made(ibv_create_cq(id_->verbs, kDepth + kReceives, nullptr, notices_.get(), 0),
                          "an RDMA completion queue"));
  region_.reset(made(ibv_reg_mr(domain_.get(), memory_.data(), memory_.size(), IBV_ACCESS_LOCAL_WRITE),
                     "an RDMA memory region"));

  ibv_qp_init_attr wanted{};
  wanted.send_cq = wanted.recv_cq = completions_.get();
  wanted.cap.max_send_wr = kDepth;
  wanted.cap.max_recv_wr = kReceives;
  wanted.cap.max_send_sge = wanted.cap.max_recv_sge = 1;
  wanted.qp_type = IBV_QPT_RC;
  wanted.sq_sig_all = 1;
  queues_.reset(made(ibv_create_qp(domain_.get(), &wanted), "an RDMA queue pair"));
  verbs::enter_state(*id_, *queues_, IBV_QPS_INIT);

  // Before connecting, since the server does not retry a SEND that finds no receive.
  for (std::size_t i = 0; i < kReceives; ++i) post_receive(kDepth + i);
  ask_for_notice();
  if (failure_) throw Failure{Fault::kSystem, "{}", *failure_};
}

void QueuePair::connect(const pieces::Hello& hello, Time deadline) {
  // Its rnr_retry_count is for the server's SENDs, and stays 0. Ours comes with the acceptance:
  // rdma_connect(3).
  const pieces::HelloAndMtu greeting = pieces::with_mtu(hello, 1);
  rdma_conn_param offer{};
  offer.private_data = greeting.data();
  offer.private_data_len = sizeof greeting;
  offer.qp_num = queues_->qp_num;
  offer.retry_count = 6;  // Soft-RoCE takes 7 to mean for ever, and would never report a dead path.
  checked(rdma_connect(id_.get(), &offer), "ask for an RDMA connection");
  const Event acceptance = await(RDMA_CM_EVENT_CONNECT_RESPONSE, deadline);
  granted_ = pieces::read_hello(private_data(*acceptance)).value_or(0);
  if (granted_ == 0)
    throw Failure{Fault::kRefused, "refused: what listens on {} is not the rdma_port of a service", name_};
  const unsigned most = std::min<unsigned>(pieces::mtu_after_hello(private_data(*acceptance)), IBV_MTU_4096);
  verbs::make_ready(*id_, *queues_, [&](ibv_qp_attr& attributes) {
    if (most != 0) verbs::limit_path_mtu(attributes, verbs::bytes_of(static_cast<ibv_mtu>(most)));
  });
  checked(rdma_establish(id_.get()), "establish the RDMA connection");
}

QueuePair::Event QueuePair::next_event() {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(events_.get(), &event) == 0) return Event{event};
  if (errno == EAGAIN) return nullptr;
  throw Failure{Fault::kSystem, "cannot read an rdma_cm event: {}", errno_text()};
}

QueuePair::Event QueuePair::await(rdma_cm_event_type wanted, Time deadline) {
  for (;;) {
    Event event = next_event();
    if (!event) {
      if (Clock::now() >= deadline) {
        throw Failure{
            Fault::kNoReply,
            "cannot connect to {}: no answer in time; check the address, and that its machine has RDMA",
            name_};
      }
      wait_for(watching(events_->fd), deadline);
    } else if (event->event == RDMA_CM_EVENT_REJECTED) {
      report_rejection(*event);
    } else if (event->status != 0 || event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
      throw Failure{Fault::kSystem,
                    "cannot connect to {}: {} ({}); {} on the way there",
                    name_,
                    errno_text(event->status < 0 ? -event->status : ENODEV),
                    rdma_event_str(event->event),
                    kCheckTheDevice};
    } else if (event->event == wanted) {
      return event;
    }
  }
}

void QueuePair::report_rejection(const rdma_cm_event& event) const {
  if (const auto reason = pieces::read_hello(private_data(event)))
    throw Failure{Fault::kRefused, "refused: {} rejected the connection: {}", name_,
                  meaning_of_refusal(*reason)};
  if (event.status == kInvalidServiceId || event.status == -ECONNREFUSED)
    throw Failure{Fault::kRefused, "refused: nothing listens on {}", name_};
  throw Failure{
      Fault::kRefused,
      "refused: {} rejected the connection with status {}; check that it is the rdma_port of a service",
      name_, event.status};
}

ibv_sge QueuePair::element(std::size_t index, std::size_t bytes) {
  return {reinterpret_cast<std::uintptr_t>(buffer(index).data()), static_cast<std::uint32_t>(bytes),
          region_->lkey};
}

void QueuePair::send(std::size_t bytes) {
  ibv_send_wr request{};
  request.wr_id = posted_++ % kDepth;
  ibv_sge piece = element(request.wr_id, bytes);
  request.sg_list = &piece;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  ibv_send_wr* refused = nullptr;
  if (const int cause = ibv_post_send(queues_.get(), &request, &refused)) fail(errno_text(cause));
}

void QueuePair::post_receive(std::size_t index) {
  ibv_sge room = element(index, pieces::kBytes);
  ibv_recv_wr request{.wr_id = index, .next = nullptr, .sg_list = &room, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  if (const int cause = ibv_post_recv(queues_.get(), &request, &refused)) fail(errno_text(cause));
}

void QueuePair::ask_for_notice() {
  if (const int cause = ibv_req_notify_cq(completions_.get(), 0)) fail(errno_text(cause));
}

void QueuePair::poll(const PieceReceiver& receiver) {
  // A notice is given once, and only for what completes after it was asked for. So ask first, and poll then.
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(notices_.get(), &queue, &context) == 0) {
    ibv_ack_cq_events(queue, 1);
    ask_for_notice();
  }

  std::array<ibv_wc, kDepth + kReceives> done{};
  const int count = ibv_poll_cq(completions_.get(), static_cast<int>(done.size()), done.data());
  if (count < 0) fail("its completion queue cannot be read");
  for (const ibv_wc& completion : std::span{done}.first(static_cast<std::size_t>(std::max(count, 0)))) {
    if (completion.status != IBV_WC_SUCCESS) {
      fail(ibv_wc_status_str(completion.status));
    } else if (completion.wr_id < kDepth) {
      ++completed_;
    } else {
      receiver(buffer(completion.wr_id).first(completion.byte_len));
      post_receive(completion.wr_id);
    }
  }
}

void QueuePair::check_for_end() {
  // Other events come on healthy connections too, as verbs/events.hpp tells.
  while (const Event event = next_event()) {
    if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) fail("the RDMA device was removed");
    if (event->event != RDMA_CM_EVENT_DISCONNECTED || failure_) continue;
    failure_ = fmt::format(
        "{} closed the connection: check the service's idle_timeout and message_timeout, and that the server "
        "still runs",
        name_);
  }
}

void QueuePair::fail(std::string_view cause) {
  if (failure_) return;
  failure_ = fmt::format("the connection to {} failed: {}", name_, cause);
  ibv_qp_attr broken{};
  broken.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(queues_.get(), &broken,
                IBV_QP_STATE);  // This flushes the receives, which wakes whoever waits.
  rdma_disconnect(id_.get());
}

Watched QueuePair::watched() const {
  return {pollfd{notices_->fd, POLLIN, 0}, pollfd{events_->fd, POLLIN, 0}};
}

}  // namespace margay::client

#include "edge/rdma/rdma_acceptor.hpp"

#include <spdlog/spdlog.h>

#include "edge/listening.hpp"

namespace margay::nf {
namespace {

namespace pieces = verbs::pieces;

constexpr Duration kEventWait = std::chrono::milliseconds{10};
/// A group takes a stopped queue pair's last completions meanwhile. Destroying it would discard them, and
/// their buffers with them.
constexpr Duration kFlushTime = std::chrono::seconds{1};

/// rdma_cm would let the client choose these, and so hold the shared send buffers for as long as it liked.
void distrust(ibv_qp_attr& attributes) {
  attributes.qp_access_flags = 0;
  attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 0;
  attributes.rnr_retry = 0;
  attributes.retry_cnt = 6;
  attributes.timeout = 16;       // 268 ms.
  attributes.min_rnr_timer = 8;  // 0.16 ms, where the default is 655.
}

pieces::Refusal refusal_for(Closed reason) {
  if (reason == Closed::kBadFraming) return pieces::Refusal::kBadHello;
  if (reason == Closed::kNotAllowed) return pieces::Refusal::kNotAllowed;
  return reason == Closed::kMaxConnections ? pieces::Refusal::kTooManyConnections
                                           : pieces::Refusal::kNoResources;
}

}  // namespace

RdmaAcceptor::~RdmaAcceptor() {
  halt();
  for (auto& [id, client] : clients_) rdma_disconnect(id);
}

void RdmaAcceptor::start() {
  thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
}

void RdmaAcceptor::listen(const config::Config& config, std::size_t service,
                          std::span<const LocalAddress> addresses) {
  const std::optional<std::uint16_t> port = config.services[service].rdma_port;
  if (!port) return;
  for (const LocalAddress& local : addresses)
    listen(config, service, SocketName{{local.network.address, *port}, local.interface});
}

void RdmaAcceptor::let_in() {
  for (Listener& listener : listeners_) listener.lets_in = true;
}

void RdmaAcceptor::forget_new_listeners() {
  listeners_.remove_if([](const Listener& listener) { return !listener.lets_in; });
}

void RdmaAcceptor::stop_listening(std::size_t service) {
  listeners_.remove_if([&](const Listener& listener) { return listener.service == service; });
}

void RdmaAcceptor::listen(const config::Config& config, std::size_t service, const SocketName& name) {
  const config::Service& plan = config.services[service];
  Listener& listener =
      listeners_.emplace_back(Listener{channel_.make_id(), service, config::queues_of(config, plan)});
  rdma_cm_id* id = listener.id.get();
  id->context = &listener;  // A request's id inherits it.
  int one_family = 1;
  SocketName address = name;
  if (rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &one_family, sizeof one_family) != 0 ||
      rdma_bind_addr(id, address.get()) != 0 || rdma_listen(id, SOMAXCONN) != 0) {
    const int cause = errno;
    throw Error{"cannot serve {} on {} (RDMA): {}; {}", plan.name, to_string(name.endpoint()),
                errno_text(cause),
                cause == ENODEV ? "list only addresses whose interfaces `rdma link` shows, or a wildcard"
                                : remedy_for_bind(cause, name.endpoint().address)};
  }
}

void RdmaAcceptor::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    try {
      destroy_released();
      if (const std::optional<verbs::CmEvent> event = channel_.next(kEventWait)) handle(*event);
    } catch (const Error& error) {
      if (const auto note = failures_.pass()) spdlog::warn("RDMA clients: {}{}", error.what(), *note);
      std::this_thread::sleep_for(kEventWait);
    }
  }
}

void RdmaAcceptor::handle(const verbs::CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) return answer_request(event);
  const auto found = clients_.find(event.id);
  if (found == clients_.end()) {
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL)
      throw Error{"a device has gone; restart margay-nf once it is back"};
    return;
  }
  Client& client = found->second;
  client.established |= event.type == RDMA_CM_EVENT_ESTABLISHED;
  // A change of a neighbour raises UNREACHABLE on a healthy connection too.
  if (!client.established || event.type == RDMA_CM_EVENT_DISCONNECTED ||
      event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    hang_up(client);
    client.mail->tell_group([&](RdmaMail::News& news) { news.hung_up.push_back(client.key); });
  }
}

void RdmaAcceptor::answer_request(const verbs::CmEvent& event) {
  verbs::CmId id{event.id};
  const Listener& listener = *static_cast<const Listener*>(id->context);
  const unsigned queue = listener.queues[turn_++ % listener.queues.size()];
  const auto refuse = [&](Closed reason) {
    const pieces::Hello hello = pieces::make_hello(static_cast<std::uint16_t>(refusal_for(reason)));
    rdma_reject(id.get(), hello.data(), sizeof hello);
    if (!listener.lets_in) return;
    mail_[queue].tell_group([&](RdmaMail::News& news) {
      news.refusals.push_back({listener.service, reason});
    });
  };
  if (mail_[queue].draining || !listener.lets_in) return refuse(Closed::kDrained);
  const auto offer = std::bit_cast<std::array<std::uint8_t, sizeof event.pass>>(event.pass);
  const auto credits = pieces::read_hello(offer);
  if (!credits) return refuse(Closed::kBadFraming);
  auto verdict = doors_[listener.service].admit(SocketName{*rdma_get_peer_addr(id.get())}.endpoint());
  if (const Closed* reason = std::get_if<Closed>(&verdict)) return refuse(*reason);
  try {
    accept(id, queue, pieces::mtu_after_hello(offer) != 0,
           {nullptr, nullptr, listener.service, *credits, std::get<Door::Pass>(std::move(verdict))});
  } catch (const Error&) {
    refuse(Closed::kNoResources);
    throw;
  }
}

/// It takes the id, unless it throws.
void RdmaAcceptor::accept(verbs::CmId& id, unsigned queue, bool may_lower_mtu, RdmaMail::Client client) {
  SharedQueues& queues = queues_.try_emplace({id->verbs, queue}, *id->verbs).first->second;
  verbs::QueuePair queue_pair = queues.make_queue_pair();
  const ibv_mtu own_mtu = verbs::port_mtu(*id);
  verbs::make_ready(*id, *queue_pair, [&](ibv_qp_attr& attributes) {
    distrust(attributes);
    if (may_lower_mtu) verbs::limit_path_mtu(attributes, verbs::bytes_of(own_mtu));
  });
  client.queues = &queues;
  client.queue_pair = queue_pair.get();

  const pieces::HelloAndMtu hello = pieces::with_mtu(pieces::make_hello(kServerCredits),
                                                     static_cast<std::uint8_t>(may_lower_mtu ? own_mtu : 0));
  rdma_conn_param terms{};
  terms.private_data = hello.data();
  terms.private_data_len = sizeof hello;
  terms.rnr_retry_count = 7;  // For ever.
  terms.srq = 1;
  terms.qp_num = queue_pair->qp_num;

  const QueuePairKey key{&queues, terms.qp_num};
  rdma_cm_id* const raw = ids_[key] = id.get();
  RdmaMail& mail = mail_[queue];
  clients_.emplace(raw, Client{std::move(id), std::move(queue_pair), key, &mail});
  // The group must know of it before its first piece can come.
  mail.tell_group([&](RdmaMail::News& news) { news.clients.push_back(std::move(client)); });
  if (rdma_accept(raw, &terms) != 0)
    mail.tell_group([&](RdmaMail::News& news) { news.hung_up.push_back(key); });
}

void RdmaAcceptor::hang_up(Client& client) {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(client.queue_pair.get(), &attributes, IBV_QP_STATE);
  rdma_disconnect(client.id.get());
}

void RdmaAcceptor::destroy_released() {
  const Time now = Clock::now();
  for (RdmaMail& mail : mail_) {
    std::vector<QueuePairKey> keys;
    {
      const std::scoped_lock lock{mail.mutex};
      keys.swap(mail.released);
    }
    for (const QueuePairKey& key : keys) {
      hang_up(clients_.at(ids_.at(key)));
      released_.emplace_back(now + kFlushTime, key);
    }
  }
  for (; !released_.empty() && released_.front().first < now; released_.pop_front())
    clients_.erase(ids_.extract(released_.front().second).mapped());
}

}  // namespace margay::nf

#pragma once

#include <deque>
#include <list>
#include <map>
#include <thread>

#include "base/local_addresses.hpp"
#include "base/log_limit.hpp"
#include "base/socket_name.hpp"
#include "config/steering.hpp"
#include "edge/rdma/rdma_mail.hpp"
#include "verbs/connection.hpp"

namespace margay::nf {

/// Makes and destroys the queue pairs of RDMA clients. That takes milliseconds, so it has a thread of its
/// own.
class RdmaAcceptor {
 public:
  RdmaAcceptor(std::size_t groups, std::deque<Door>& doors) : doors_{doors}, mail_(groups) {}
  RdmaAcceptor(const RdmaAcceptor&) = delete;
  RdmaAcceptor& operator=(const RdmaAcceptor&) = delete;
  ~RdmaAcceptor();

  /// The thread inherits the caller's blocked signals.
  void start();
  void halt() { thread_ = {}; }

  // Only while it is halted.
  /// Clients are refused until `let_in`.
  void listen(const config::Config& config, std::size_t service, std::span<const LocalAddress> addresses);
  void let_in();
  void forget_new_listeners();
  void stop_listening(std::size_t service);

  [[nodiscard]] RdmaMail& mail_of(unsigned queue) { return mail_[queue]; }

 private:
  struct Listener {
    verbs::CmId id;
    std::size_t service = 0;
    config::Queues queues;
    bool lets_in = false;
  };

  struct Client {
    verbs::CmId id;
    verbs::QueuePair queue_pair;
    QueuePairKey key;
    RdmaMail* mail = nullptr;
    bool established = false;
  };

  void listen(const config::Config& config, std::size_t service, const SocketName& name);
  void run(const std::stop_token& stop);
  void handle(const verbs::CmEvent& event);
  void answer_request(const verbs::CmEvent& event);
  void accept(verbs::CmId& id, unsigned queue, bool may_lower_mtu, RdmaMail::Client client);
  static void hang_up(Client& client);
  void destroy_released();

  std::deque<Door>& doors_;
  verbs::CmChannel channel_;
  std::list<Listener> listeners_;
  std::map<std::pair<ibv_context*, unsigned>, SharedQueues> queues_;
  std::map<rdma_cm_id*, Client> clients_;
  std::map<QueuePairKey, rdma_cm_id*> ids_;
  std::deque<std::pair<Time, QueuePairKey>> released_;  ///< With the time at which each may be destroyed.
  std::deque<RdmaMail> mail_;
  std::size_t turn_ = 0;
  LogLimit failures_{5, std::chrono::seconds{1}};
  std::jthread thread_;
};

}  // namespace margay::nf

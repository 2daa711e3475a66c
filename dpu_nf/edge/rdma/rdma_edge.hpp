#pragma once

#include <map>

#include "edge/rdma/rdma_stream.hpp"
#include "edge/stream/connections.hpp"

namespace margay::nf {

/// One group's RDMA clients. It takes them from the acceptor, and passes their completions to their streams.
class RdmaEdge {
 public:
  /// `connections` is indexed by service.
  RdmaEdge(RdmaMail& mail, const std::vector<Connections*>& connections)
      : mail_{mail}, connections_{connections} {}

  [[nodiscard]] bool has_clients() const { return !peers_.empty(); }
  /// True if anything completed.
  bool poll(Time now);
  void keep_house(Time now);
  void stop_listening() { mail_.draining = true; }

 private:
  void read_mail(Time now);
  void complete(SharedQueues& queues, const ibv_wc& completion);
  void tell(std::vector<QueuePairKey>& keys, void (RdmaStream::*note)());

  RdmaMail& mail_;
  const std::vector<Connections*>& connections_;
  BlockPool pool_{std::size_t{2} << 20U};
  std::vector<SharedQueues*> devices_;
  std::map<QueuePairKey, RdmaPeer> peers_;
  RdmaNotes notes_;
  std::vector<QueuePairKey> hung_up_;  ///< Their last pieces may still be in a completion queue.
  std::vector<QueuePairKey> told_;
  Time next_recovery_;
};

}  // namespace margay::nf

#pragma once

#include <string>

#include "host/link/verbs_plan.hpp"
#include "verbs/handles.hpp"

namespace margay::nf {

VerbsFacts query_facts(ibv_context& device, unsigned max_reads_at_host);

/// An RC queue pair that only sends, and its completion queue, for one thread at a time.
class SendQueue {
 public:
  SendQueue(ibv_pd& domain, const VerbsPlan& plan, unsigned wanted_inline_bytes);

  [[nodiscard]] ibv_qp& queue_pair() const { return *queue_pair_; }
  [[nodiscard]] ibv_cq& completions() const { return *completions_; }
  [[nodiscard]] unsigned depth() const { return depth_; }
  [[nodiscard]] unsigned pieces() const { return pieces_; }
  [[nodiscard]] unsigned inline_bytes() const { return inline_bytes_; }
  /// What the device and the connection came to, for the log.
  [[nodiscard]] std::string describe() const;

 private:
  ibv_pd& lock_free_domain(ibv_pd& domain);
  bool create(ibv_pd& domain, QueueSize size);

  unsigned depth_;
  unsigned pieces_;
  unsigned inline_bytes_ = 0;
  bool mlx5dv_;
  verbs::ThreadDomain thread_domain_;
  verbs::ProtectionDomain parent_domain_;
  verbs::CompletionQueue completions_;
  verbs::QueuePair queue_pair_;
};

}  // namespace margay::nf

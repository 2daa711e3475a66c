#pragma once

#include <functional>

#include "config/config.hpp"

namespace margay::nf {

/// What the DPU's RDMA device and the host report.
struct VerbsFacts {
  bool mlx5 = false;  ///< mlx5dv supports the device, and its query worked.
  unsigned max_send_queue = 0;
  unsigned max_completions = 0;
  unsigned max_reads_sent = 0;
  unsigned max_reads_at_host = 0;
  unsigned max_pieces = 1;
};

/// How to make a connection's queue pairs.
struct VerbsPlan {
  bool mlx5dv = false;  ///< Create through mlx5dv, with small READ results carried in their completions.
  unsigned send_queue = 0;
  unsigned read_depth = 0;
  unsigned pieces = 1;  ///< The most in one WRITE.

  bool operator==(const VerbsPlan&) const = default;
};

/// Throws if the devices cannot carry a link.
VerbsPlan plan_verbs(const config::Rdma& wanted, const VerbsFacts& facts);

struct QueueSize {
  unsigned depth = 0;
  unsigned inline_bytes = 0;

  bool operator==(const QueueSize&) const = default;
};

/// No query tells what a device will take: mlx5 may report as `max_qp_wr` its count of 64-byte blocks, of
/// which a work request needs four to eight. So this asks for fewer inline bytes, and then for less depth,
/// until `create` returns 0 in place of an errno. Returns the last size that it tried.
QueueSize fit_queue(QueueSize wanted, const std::function<int(QueueSize)>& create);

inline bool should_flush(config::Flush setting, bool host_needs_flush) {
  return setting == config::Flush::kAuto ? host_needs_flush : setting == config::Flush::kAlways;
}

}  // namespace margay::nf

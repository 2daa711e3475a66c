#include "host/link/send_queue.hpp"

#include <arpa/inet.h>
#include <infiniband/mlx5dv.h>

#include <array>

#include "verbs/connection.hpp"

namespace margay::nf {

VerbsFacts query_facts(ibv_context& device, unsigned max_reads_at_host) {
  const ibv_device_attr limits = verbs::device_limits(device);
  mlx5dv_context mlx5{};
  return {.mlx5 = mlx5dv_is_supported(device.device) && mlx5dv_query_device(&device, &mlx5) == 0,
          .max_send_queue = static_cast<unsigned>(limits.max_qp_wr),
          .max_completions = static_cast<unsigned>(limits.max_cqe),
          .max_reads_sent = static_cast<unsigned>(limits.max_qp_init_rd_atom),
          .max_reads_at_host = max_reads_at_host,
          .max_pieces = static_cast<unsigned>(limits.max_sge)};
}

SendQueue::SendQueue(ibv_pd& domain, const VerbsPlan& plan, unsigned wanted_inline_bytes)
    : depth_{plan.send_queue}, pieces_{plan.pieces}, mlx5dv_{plan.mlx5dv} {
  completions_.reset(verbs::created(
      ibv_create_cq(domain.context, static_cast<int>(depth_), nullptr, nullptr, 0), "a completion queue"));
  ibv_pd& own_domain = lock_free_domain(domain);
  depth_ = fit_queue({depth_, wanted_inline_bytes}, [&](QueueSize size) {
             return create(own_domain, size) ? 0 : errno;
           }).depth;
  verbs::created(queue_pair_.get(), mlx5dv_
                                        ? "a queue pair through mlx5dv, which `rdma: {mlx5dv: false}` avoids"
                                        : "a queue pair");
}

/// A thread domain spares the queue pair its locks and gives it a doorbell of its own. Not every device has
/// them.
ibv_pd& SendQueue::lock_free_domain(ibv_pd& domain) {
  ibv_td_init_attr thread{};
  thread_domain_.reset(ibv_alloc_td(domain.context, &thread));
  if (!thread_domain_) return domain;
  ibv_parent_domain_init_attr parent{};
  parent.pd = &domain;
  parent.td = thread_domain_.get();
  parent_domain_.reset(ibv_alloc_parent_domain(domain.context, &parent));
  return parent_domain_ ? *parent_domain_ : domain;
}

bool SendQueue::create(ibv_pd& domain, QueueSize size) {
  ibv_qp_init_attr_ex attributes{};
  attributes.send_cq = attributes.recv_cq = completions_.get();
  attributes.cap = {.max_send_wr = size.depth,
                    .max_recv_wr = 1,
                    .max_send_sge = pieces_,
                    .max_recv_sge = 1,
                    .max_inline_data = size.inline_bytes};
  attributes.qp_type = IBV_QPT_RC;
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD;
  attributes.pd = &domain;

  // mlx5 otherwise scatters into completions only on queue pairs that signal every work request.
  mlx5dv_qp_init_attr mlx5{};
  mlx5.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
  mlx5.create_flags = MLX5DV_QP_CREATE_ALLOW_SCATTER_TO_CQE;
  queue_pair_.reset(mlx5dv_ ? mlx5dv_create_qp(domain.context, &attributes, &mlx5)
                            : ibv_create_qp_ex(domain.context, &attributes));
  inline_bytes_ = attributes.cap.max_inline_data;
  return queue_pair_ != nullptr;
}

std::string SendQueue::describe() const {
  ibv_qp_attr state{};
  ibv_qp_init_attr created{};
  ibv_gid gid{};
  const int mask = IBV_QP_PATH_MTU | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_AV;
  if (const int cause = ibv_query_qp(queue_pair_.get(), &state, mask, &created); cause != 0) {
    throw Error{"cannot query the queue pair: {}", errno_text(cause)};
  }
  const ibv_global_route& route = state.ah_attr.grh;
  checked(ibv_query_gid(queue_pair_->context, state.ah_attr.port_num, route.sgid_index, &gid),
          "query the GID");
  std::array<char, INET6_ADDRSTRLEN> gid_text{};
  inet_ntop(AF_INET6, gid.raw, gid_text.data(), gid_text.size());
  return fmt::format(
      "{} through {}, {} thread domain, GID {} ({}), path MTU {}, traffic class {}, send queue {}, "
      "READ depth {}, inline {} bytes",
      ibv_get_device_name(queue_pair_->context->device),
      mlx5dv_ ? "mlx5dv with scatter to CQE" : "generic verbs", parent_domain_ ? "with a" : "no",
      route.sgid_index, gid_text.data(), verbs::bytes_of(state.path_mtu), route.traffic_class, depth_,
      state.max_rd_atomic, inline_bytes_);
}

}  // namespace margay::nf

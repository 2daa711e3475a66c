#include "edge/rdma/shared_queues.hpp"

#include <algorithm>

#include "verbs/connection.hpp"

namespace margay::nf {
namespace {

constexpr std::uint32_t kSoftRoceVendor = 0xFFFFFF;

ibv_srq* create_receive_queue(ibv_pd& domain) {
  ibv_srq_init_attr attributes{};
  attributes.attr.max_wr = SharedQueues::kReceives;
  attributes.attr.max_sge = 1;
  return verbs::created(ibv_create_srq(&domain, &attributes), "a shared receive queue");
}

}  // namespace

SharedQueues::SharedQueues(ibv_context& device)
    : memory_{Mapping::anonymous(std::size_t{kReceives + kSends} * verbs::pieces::kBytes)},
      domain_{verbs::created(ibv_alloc_pd(&device), "an RDMA protection domain")},
      region_{verbs::register_memory(*domain_, memory_.data(), memory_.size(), IBV_ACCESS_LOCAL_WRITE)},
      completions_{verbs::created(ibv_create_cq(&device, 2 * (kReceives + kSends), nullptr, nullptr, 0),
                                  "an RDMA completion queue")},
      receives_{create_receive_queue(*domain_)},
      loses_receives_{verbs::device_limits(device).vendor_id == kSoftRoceVendor} {
  for (unsigned number = 0; number < kReceives; ++number) post_receive(number);
  for (unsigned number = kReceives; number < kReceives + kSends; ++number) unused_sends_.push_back(number);
}

verbs::QueuePair SharedQueues::make_queue_pair() const {
  ibv_qp_init_attr attributes{};
  attributes.send_cq = attributes.recv_cq = completions_.get();
  attributes.srq = receives_.get();
  attributes.cap.max_send_wr = kSendsEach;
  attributes.cap.max_send_sge = 1;
  attributes.qp_type = IBV_QPT_RC;
  attributes.sq_sig_all = 1;
  return verbs::QueuePair{verbs::created(ibv_create_qp(domain_.get(), &attributes), "a queue pair")};
}

std::span<const ibv_wc> SharedQueues::poll(std::span<ibv_wc> completions) const {
  const int count = ibv_poll_cq(completions_.get(), static_cast<int>(completions.size()), completions.data());
  return completions.first(static_cast<std::size_t>(std::max(count, 0)));
}

void SharedQueues::recycle(const ibv_wc& completion) {
  if (!is_receive(completion)) return unused_sends_.push_back(completion.wr_id);
  newest_completed_ = std::max(newest_completed_, serials_[completion.wr_id]);
  post_receive(completion.wr_id);
}

void SharedQueues::post_receive(std::uint64_t number) {
  ibv_sge place{reinterpret_cast<std::uintptr_t>(buffer(number)), verbs::pieces::kBytes, region_->lkey};
  ibv_recv_wr request{.wr_id = number, .next = nullptr, .sg_list = &place, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  // The queue has room for every buffer, so only a device that has gone refuses one.
  if (ibv_post_srq_recv(receives_.get(), &request, &refused) == 0) serials_[number] = ++posted_;
}

bool SharedQueues::send(ibv_qp& queue_pair, std::size_t bytes) {
  ibv_sge piece{reinterpret_cast<std::uintptr_t>(send_buffer()), static_cast<std::uint32_t>(bytes),
                region_->lkey};
  ibv_send_wr request{};
  request.wr_id = unused_sends_.back();
  request.sg_list = &piece;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(&queue_pair, &request, &refused) != 0) return false;
  unused_sends_.pop_back();
  return true;
}

/// A NIC completes the receive of a piece that a dead client left half sent. Soft-RoCE forgets it.
void SharedQueues::recover_lost_receives() {
  if (!loses_receives_) return;
  for (unsigned number = 0; number < kReceives; ++number) {
    if (serials_[number] < overdue_below_) post_receive(number);
  }
  overdue_below_ = newest_completed_;
}

}  // namespace margay::nf

#include "edge/rdma/rdma_edge.hpp"

namespace margay::nf {

bool RdmaEdge::poll(Time now) {
  std::array<ibv_wc, 64> room;  // NOLINT(*-member-init): ibv_poll_cq fills what it reports
  if (mail_.has_news) read_mail(now);
  const std::size_t hung_up_before = hung_up_.size();
  bool any = false;
  bool emptied = true;
  // By index, since the mail may bring a device.
  for (std::size_t i = 0; i < devices_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    SharedQueues& queues = *devices_[i];
    const std::span<const ibv_wc> completions = queues.poll(room);
    if (mail_.has_news) read_mail(now);  // One of them may be a new client's first.
    for (const ibv_wc& completion : completions) complete(queues, completion);
    any |= !completions.empty();
    emptied &= completions.size() < room.size();
  }
  if (any) tell(notes_.starved, &RdmaStream::note_room);
  if (emptied && hung_up_.size() == hung_up_before) tell(hung_up_, &RdmaStream::note_hung_up);
  return any;
}

void RdmaEdge::read_mail(Time now) {
  RdmaMail::News news;
  {
    const std::scoped_lock lock{mail_.mutex};
    std::swap(news, mail_.news);
    mail_.has_news = false;
  }
  for (RdmaMail::Client& client : news.clients) {
    if (std::ranges::count(devices_, client.queues) == 0) devices_.push_back(client.queues);
    const RdmaPeer fresh{*client.queues, *client.queue_pair};
    RdmaPeer& peer = peers_.emplace(fresh.key(), fresh).first->second;
    connections_[client.service]->adopt(std::make_unique<RdmaStream>(peer, client.credits, pool_, notes_),
                                        std::move(client.pass), now);
  }
  for (const auto& [service, reason] : news.refusals) connections_[service]->count_refusal(reason);
  hung_up_.insert(hung_up_.end(), news.hung_up.begin(), news.hung_up.end());
}

void RdmaEdge::complete(SharedQueues& queues, const ibv_wc& completion) {
  const auto found = peers_.find({&queues, completion.qp_num});
  if (found == peers_.end()) return queues.recycle(completion);
  RdmaPeer& peer = found->second;
  const bool received = SharedQueues::is_receive(completion);
  if (peer.stream != nullptr) {
    if (completion.status != IBV_WC_SUCCESS) {
      peer.stream->note_failure(completion.status);
    } else if (received) {
      // A WRITE with an immediate value takes a receive too, and leaves another client's bytes in it.
      peer.stream->note_piece(completion.opcode == IBV_WC_RECV ? queues.piece_of(completion)
                                                               : std::span<const std::byte>{});
    }
  }
  queues.recycle(completion);
  if (received) return;
  --peer.sends;
  if (peer.stream != nullptr) {
    peer.stream->note_room();
  } else if (peer.sends == 0) {
    notes_.gone.push_back(found->first);
  }
}

/// A stream that is told may add itself to the list again.
void RdmaEdge::tell(std::vector<QueuePairKey>& keys, void (RdmaStream::*note)()) {
  told_.swap(keys);
  for (const QueuePairKey& key : told_) {
    const auto found = peers_.find(key);
    if (found == peers_.end() || found->second.stream == nullptr) continue;
    found->second.starved = false;
    (found->second.stream->*note)();
  }
  told_.clear();
}

void RdmaEdge::keep_house(Time now) {
  if (now >= next_recovery_) {
    next_recovery_ = now + std::chrono::seconds{5};
    for (SharedQueues* queues : devices_) queues->recover_lost_receives();
  }
  if (notes_.gone.empty()) return;
  const std::unique_lock lock{mail_.mutex, std::try_to_lock};
  if (!lock) return;
  for (const QueuePairKey& key : notes_.gone) {
    peers_.erase(key);
    mail_.released.push_back(key);
  }
  notes_.gone.clear();
}

}  // namespace margay::nf

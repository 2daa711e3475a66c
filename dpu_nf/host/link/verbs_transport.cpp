#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "base/socket_name.hpp"
#include "config/scalars.hpp"
#include "control/session.hpp"
#include "host/link/transport.hpp"
#include "host/link/trial_transfer.hpp"
#include "host/link/verbs_link.hpp"
#include "verbs/events.hpp"

namespace margay::nf {
namespace {

/// Whether a capability lifts the limit depends on the user namespace, so this asks Linux by trying.
bool may_lock_without_limit() {
  rlimit locked{};
  if (getrlimit(RLIMIT_MEMLOCK, &locked) != 0) return false;
  if (locked.rlim_cur == RLIM_INFINITY) return true;
  // Pages that nothing may touch count against the limit, and take no memory.
  const std::size_t bytes = locked.rlim_cur + (std::size_t{1} << 20U);
  void* trial = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

constexpr int kResolveMilliseconds = 2000;
constexpr Duration kCompletionWait = std::chrono::microseconds{20};
/// 4.096 us * 2^14 is 67 ms. The kernel's default waits up to 2 s before it resends a lost packet. ConnectX
/// firmware raises this to a floor of its own, so there it is `lost_after` that gives a dead path up.
constexpr std::uint8_t kAckTimeout = 14;
/// Soft-RoCE takes 7 to mean for ever.
constexpr std::uint8_t kRetries = 6;

class VerbsTransport final : public Transport {
 public:
  VerbsTransport(const config::Host& host, const control::Grant& grant, std::stop_token stop)
      : host_{host},
        peer_{host.address.address, grant.verbs.port},
        grant_{grant},
        stop_{std::move(stop)},
        mirror_{Mapping::anonymous(grant.layout.region_bytes)} {}

  std::unique_ptr<Link> open_link(std::size_t index, PacketMemory packets) override {
    rdma_cm_id& id = *ids_.emplace_back(channel_.make_id());
    resolve(id);
    if (!domain_) {
      // The route to the host chooses the device. On a BlueField only some of them can do RDMA.
      domain_.reset(verbs::created(ibv_alloc_pd(id.verbs), "a protection domain"));
      registration_ =
          verbs::register_memory(*domain_, mirror_.data(), mirror_.size(), IBV_ACCESS_LOCAL_WRITE);
    }
    const VerbsPlan plan = plan_verbs(host_.rdma, query_facts(*id.verbs, grant_.verbs.max_reads));
    auto link =
        std::make_unique<VerbsLink>(*domain_, *registration_, grant_.layout.links[index], grant_.verbs, plan);
    connect(id, link->send_queue().queue_pair(), index, plan.read_depth);
    descriptions_.push_back(link->send_queue().describe());
    if (plan.pieces > 1 && !packets.empty()) descriptions_.back() += let_gather(*link, packets);
    prove_full_size(*link, index);
    return link;
  }

  [[nodiscard]] std::string describe(std::size_t index) const override { return descriptions_[index]; }

  void tend() override {
    while (const std::optional<verbs::CmEvent> event = channel_.next(Duration::zero())) {
      if (verbs::judge_at_dpu(*event) == verbs::Verdict::kEnded) throw ended(*event);
    }
  }

 private:
  /// Returns what came of it, for the log.
  std::string let_gather(VerbsLink& link, PacketMemory packets) try {
    // Under a limit, this could take what another host's rings need.
    if (!may_lock_without_limit()) return ", copying all bodies, since locked memory is limited";
    link.gather_from(*domain_, packets);
    return fmt::format(", gathering up to {} bodies a WRITE", link.most_pieces());
  } catch (const Error& error) {
    return fmt::format(", copying all bodies ({})", error.what());
  }

  void resolve(rdma_cm_id& id) {
    SocketName address{peer_};
    if (rdma_resolve_addr(&id, nullptr, address.get(), kResolveMilliseconds) != 0) {
      throw unreachable(errno_text());
    }
    await(id, RDMA_CM_EVENT_ADDR_RESOLVED);
    std::uint8_t ack_timeout = kAckTimeout;
    checked(
        rdma_set_option(&id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout, sizeof ack_timeout),
        "set the RDMA acknowledgement timeout");
    if (std::optional<std::uint8_t> traffic_class = host_.rdma.traffic_class) {
      checked(
          rdma_set_option(&id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &*traffic_class, sizeof *traffic_class),
          "set the RoCE traffic class");
    }
    checked(rdma_resolve_route(&id, kResolveMilliseconds), "resolve the RDMA route");
    await(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
  }

  void connect(rdma_cm_id& id, ibv_qp& queue_pair, std::size_t index, unsigned read_depth) {
    const unsigned most_path_mtu = grant_.verbs.path_mtu.value_or(0);
    const verbs::LinkRequest request{{grant_.verbs.token, index}, most_path_mtu};
    rdma_conn_param offer{};
    offer.private_data = &request;
    offer.private_data_len = sizeof request;
    offer.initiator_depth = static_cast<std::uint8_t>(read_depth);
    offer.retry_count = kRetries;
    offer.qp_num = queue_pair.qp_num;
    checked(rdma_connect(&id, &offer), "connect over RDMA");
    await(id, RDMA_CM_EVENT_CONNECT_RESPONSE);
    verbs::make_ready(id, queue_pair,
                      [&](ibv_qp_attr& terms) { verbs::limit_path_mtu(terms, most_path_mtu); });
    checked(rdma_establish(&id), "establish the RDMA connection");
  }

  /// A connection is made of small packets, which pass a switch that drops those of the path MTU.
  void prove_full_size(Link& link, std::size_t index) const {
    const Extent extent = trial_extent(grant_.layout.links[index]);
    const Time deadline = Clock::now() + control::kSetupLimit;
    const char* failure = try_transfer(link, extent, [&] {
      std::this_thread::sleep_for(kCompletionWait);
      return Clock::now() < deadline && !stop_.stop_requested();
    });
    if (failure == nullptr) return;
    throw Error{
        "a trial transfer of {} bytes failed: {}; see that both interfaces, and every switch and bridge port "
        "between them, have the same MTU, and run `margay doctor` on both machines. The link is {}",
        extent.bytes, failure, descriptions_[index]};
  }

  void await(const rdma_cm_id& id, rdma_cm_event_type wanted) {
    const Time deadline = Clock::now() + control::kSetupLimit;
    while (Clock::now() < deadline && !stop_.stop_requested()) {
      const std::optional<verbs::CmEvent> event = channel_.next(std::chrono::milliseconds{20});
      if (!event) continue;
      const verbs::Verdict verdict = verbs::judge_at_dpu(*event, &id, wanted);
      if (verdict == verbs::Verdict::kProceed) return;
      if (verdict == verbs::Verdict::kEnded) throw ended(*event);
      if (verdict == verbs::Verdict::kRefuse) {
        throw unreachable(fmt::format("{}, status {}", rdma_event_str(event->type), event->status));
      }
    }
    throw unreachable(fmt::format("no {}", rdma_event_str(wanted)));
  }

  static Error ended(const verbs::CmEvent& event) {
    return Error{"the RDMA link ended with {}", rdma_event_str(event.type)};
  }

  [[nodiscard]] Error unreachable(const std::string& cause) const {
    return Error{"cannot reach {} over RDMA: {}; check `rdma link`, and try rping between the two machines",
                 to_string(peer_.address), cause};
  }

  const config::Host& host_;
  IpEndpoint peer_;
  const control::Grant& grant_;
  std::stop_token stop_;
  std::vector<std::string> descriptions_;
  verbs::CmChannel channel_;
  std::vector<verbs::CmId> ids_;
  Mapping mirror_;
  verbs::ProtectionDomain domain_;
  verbs::MemoryRegion registration_;
};

}  // namespace

std::unique_ptr<Transport> make_verbs_transport(const config::Host& host, const control::Grant& grant,
                                                std::stop_token stop) {
  return std::make_unique<VerbsTransport>(host, grant, std::move(stop));
}

}  // namespace margay::nf

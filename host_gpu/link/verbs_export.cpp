#include "link/verbs_export.hpp"

#include <sodium.h>

#include "base/socket_name.hpp"
#include "config/scalars.hpp"
#include "control/stream.hpp"

namespace margay::host {
namespace {

/// Never IBV_ACCESS_RELAXED_ORDERING, under which a counter could land before the batch that it announces.
constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

std::uint64_t fresh_token() {
  std::uint64_t token = 0;
  randombytes_buf(&token, sizeof token);
  return token;
}

}  // namespace

VerbsExport::VerbsExport(const config::Host& host, const Region& region, std::size_t links)
    : listener_{channel_.make_id()},
      links_(links),
      access_{.token = fresh_token()},
      gate_{access_.token, links} {
  SocketName address{IpEndpoint{host.address.address, 0}};
  if (rdma_bind_addr(listener_.get(), address.get()) != 0 || listener_->verbs == nullptr) {
    throw Error{"no RDMA device has the address {}; `rdma link` lists the devices and their interfaces",
                to_string(host.address.address)};
  }
  checked(rdma_listen(listener_.get(), static_cast<int>(links)), "listen for RDMA connections");
  domain_.reset(verbs::created(ibv_alloc_pd(listener_->verbs), "a protection domain"));
  register_region(region);
  unused_completions_.reset(
      verbs::created(ibv_create_cq(listener_->verbs, 1, nullptr, nullptr, 0), "a completion queue"));

  access_.port = ntohs(rdma_get_src_port(listener_.get()));
  access_.rkey = registration_->rkey;
  access_.max_reads = static_cast<std::uint32_t>(verbs::device_limits(*listener_->verbs).max_qp_rd_atom);
  access_.path_mtu = verbs::bytes_of(verbs::port_mtu(*listener_));
}

void VerbsExport::register_region(const Region& region) {
  const MemoryFacts facts{region.for_host == nullptr, region.gpu_supports_rdma,
                          static_cast<bool>(region.dma_buf)};
  std::string failures;
  for (const Registration method : registrations_for(facts)) {
    void* memory = facts.in_gpu ? region.for_workers : region.for_host;
    access_.address = reinterpret_cast<std::uintptr_t>(memory);
    registration_.reset(method == Registration::kDmaBuf
                            ? ibv_reg_dmabuf_mr(domain_.get(), 0, region.bytes, access_.address,
                                                region.dma_buf.get(), kAccess)
                            : ibv_reg_mr(domain_.get(), memory, region.bytes, kAccess));
    method_ = method;
    if (registration_) return;
    const std::string cause = errno_text();
    failures += fmt::format(" ({}: {})", name_of(method), cause);
  }
  throw Error{"cannot register {} bytes of rings with {}{}. {}", region.bytes, device_name(), failures,
              registration_remedy(facts)};
}

void VerbsExport::tend() {
  while (const std::optional<verbs::CmEvent> event = channel_.next(Duration::zero())) {
    const verbs::Verdict verdict = gate_.judge(*event);
    if (verdict == verbs::Verdict::kProceed) accept(*event);
    if (verdict == verbs::Verdict::kRefuse) rdma_reject(verbs::CmId{event->id}.get(), nullptr, 0);
    if (verdict == verbs::Verdict::kEnded)
      throw Error{"its RDMA link ended with {}", rdma_event_str(event->type)};
  }
}

void VerbsExport::accept(const verbs::CmEvent& request) {
  verbs::CmId id{request.id};
  ibv_qp_init_attr attributes{};
  attributes.send_cq = attributes.recv_cq = unused_completions_.get();
  attributes.cap = {
      .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1, .max_inline_data = 0};
  attributes.qp_type = IBV_QPT_RC;
  verbs::QueuePair queue_pair{verbs::created(ibv_create_qp(domain_.get(), &attributes), "a queue pair")};
  verbs::make_ready(*id, *queue_pair,
                    [&](ibv_qp_attr& terms) { verbs::limit_path_mtu(terms, request.most_path_mtu); });

  rdma_conn_param answer{};
  answer.qp_num = queue_pair->qp_num;
  answer.responder_resources = request.responder_resources;
  checked(rdma_accept(id.get(), &answer), "accept an RDMA connection");
  links_[request.pass.link] = {std::move(id), std::move(queue_pair)};
}

}  // namespace margay::host

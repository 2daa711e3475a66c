// Rings in GPU memory, as a verbs link has them, with the GPU's copy engine in the place of the NIC.

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "base/errors.hpp"
#include "config/reader.hpp"
#include "support/rig.hpp"
#include "workers/workers.hpp"

namespace margay::testing {
namespace {

class CopyEngineLink final : public nf::Link {
 public:
  CopyEngineLink(const host::Region& region, const ring::LinkLayout& layout, cudaStream_t stream)
      : region_{region.for_workers},
        layout_{layout},
        stream_{stream},
        mirror_(region.bytes),
        landing_(std::size_t{nf::kMaxLooks} * ring::kMaxSlotBytes),
        done_(layout.workers.size()) {}

  [[nodiscard]] std::byte* image() override { return mirror_.data(); }
  [[nodiscard]] std::byte* landing() override { return landing_.data(); }
  [[nodiscard]] unsigned send_queue_depth() const override { return 256; }
  [[nodiscard]] std::span<const ring::Counter> done() const override { return done_; }

  void post(const nf::Chain& chain, std::span<const ring::Counter> published) override {
    for (const nf::Extent batch : chain.writes)
      copy(region_ + batch.offset, image() + batch.offset, batch.bytes);
    if (chain.publish.count > 0)
      copy(region_ + layout_.published_at, published.data(), published.size_bytes());
    for (const nf::Extent batch : chain.reads)
      copy(image() + batch.offset, region_ + batch.offset, batch.bytes);
    for (const nf::Look& look : chain.looks) copy(look.to, region_ + look.slot.offset, look.slot.bytes);
    if (chain.poll.count > 0) copy(done_.data(), region_ + layout_.done_at, done().size_bytes());
    ++completed_;
  }

  Progress poll() override { return {.chains = std::exchange(completed_, 0)}; }

 private:
  void copy(void* to, const void* from, std::size_t bytes) const {
    cudaError_t status = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_);
    if (status == cudaSuccess) status = cudaStreamSynchronize(stream_);
    if (status != cudaSuccess) throw Error{"cannot copy: {}", cudaGetErrorString(status)};
  }

  std::byte* region_;
  const ring::LinkLayout& layout_;
  cudaStream_t stream_;
  std::vector<std::byte> mirror_;
  std::vector<std::byte> landing_;
  std::vector<ring::Counter> done_;
  unsigned completed_ = 0;
};

void check_echo(nf::Group<MemoryEdge>& group, MemoryEdge& edge) {
  std::mt19937 random{1};
  std::map<std::uint64_t, std::string> waiting;
  for (std::uint64_t id = 0; id < 20000 || !waiting.empty();) {
    for (; id < 20000 && waiting.size() < (id < 1000 ? 1 : 200); ++id) {  // The first go by the slots.
      std::string& body = waiting[id] = std::string(random() % (id < 1000 ? 250 : 1400), '\0');
      for (char& byte : body) byte = static_cast<char>(random());
      edge.deliver({{kClientAddress, 1}, 1, margay_request(id, body)});
    }
    group.poll_once(Clock::now());
    for (const MemoryEdge::Packet& reply : edge.take_replies()) {
      const Answer answer = parse_answer(reply.payload);
      ASSERT_EQ(answer, (Answer{answer.id, framing::Status::kOk, waiting.at(answer.id)}));
      waiting.erase(answer.id);
    }
  }
}

class VerbsRings : public ::testing::TestWithParam<std::string> {};

TEST_P(VerbsRings, LieWhereTheConfigSaysAndServeExactly) {
  if (const auto obstacle = host::why_no_gpu()) {
    ASSERT_EQ(std::getenv("MARGAY_REQUIRE_GPU"), nullptr) << *obstacle;
    GTEST_SKIP() << "no usable GPU: " << *obstacle;
  }
  const config::Config config = config::read_text(fmt::format(R"(
version: 1
network: {{address: 198.18.0.2/24}}
hosts: [{{name: a, link: verbs, endpoint: 198.19.0.1:1, backend: cuda, key_file: k, rdma: {{rings_in: {}}}}}]
services: [{{name: s, udp_port: 1, kernel: echo, framing: margay}}]
groups: [{{lcore: 0, queue: 0, rings: [{{service: s, host: a, count: 4, bytes: 32KiB}}]}}]
)",
                                                              GetParam()),
                                                  "/test.yaml");
  std::unique_ptr<host::Device> device = host::open_device(config.hosts.front(), config.idle);
  cudaStream_t raw_stream = nullptr;  // Made before the workers start, as everything must be.
  ASSERT_EQ(cudaStreamCreateWithFlags(&raw_stream, cudaStreamNonBlocking), cudaSuccess);
  const Owned<CUstream_st, cudaStreamDestroy> stream{raw_stream};
  host::Workers workers{config, 0, std::move(device)};
  const host::Loan loan = workers.lend({.links = {{{"s", 4, config.services.front().max_body(), false}}},
                                        .features = control::own_features()});

  const host::Region& region = loan.region();
  cudaPointerAttributes memory{};
  ASSERT_EQ(cudaPointerGetAttributes(&memory, region.for_workers), cudaSuccess);
  EXPECT_EQ(memory.type, GetParam() == "gpu" ? cudaMemoryTypeDevice : cudaMemoryTypeHost);
  fmt::print("dma-buf exported: {}, GPUDirect RDMA: {}, needs flush: {}\n", static_cast<bool>(region.dma_buf),
             region.gpu_supports_rdma, region.needs_flush);

  const ring::LinkLayout& layout = loan.layout().links.front();
  nf::Channel channel{std::make_unique<CopyEngineLink>(region, layout, stream.get()), layout, {}};
  channel.begin_proof();
  while (!channel.advance_proof(Clock::now())) ASSERT_EQ(channel.failure(), nullptr) << channel.failure();

  MemoryEdge edge;
  nf::Group group{config, config.groups.front(), edge};
  group.set_receiving(true);
  group.handoff(0).offer(channel);
  check_echo(group, edge);
}

INSTANTIATE_TEST_SUITE_P(Cuda, VerbsRings, ::testing::Values("gpu", "pinned"));

}  // namespace
}  // namespace margay::testing

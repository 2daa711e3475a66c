#include "base/mapping.hpp"
#include "control/session.hpp"
#include "host/link/shm_link.hpp"
#include "host/link/transport.hpp"

namespace margay::nf {
namespace {

class ShmTransport final : public Transport {
 public:
  ShmTransport(const FileDescriptor& memfd, const ring::Layout& layout)
      : layout_{layout}, region_{Mapping::of_sealed(memfd, layout.region_bytes)} {}

  std::unique_ptr<Link> open_link(std::size_t index, PacketMemory /*packets*/) override {
    return std::make_unique<ShmLink>(region_.data(), layout_.links[index]);
  }

 private:
  const ring::Layout& layout_;
  Mapping region_;
};

}  // namespace

std::unique_ptr<Transport> make_shm_transport(control::Stream& stream, const control::Grant& grant) {
  return std::make_unique<ShmTransport>(stream.read_descriptor(Clock::now() + control::kSetupLimit),
                                        grant.layout);
}

}  // namespace margay::nf

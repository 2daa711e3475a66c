#pragma once

#include <map>

#include "device/device.hpp"

namespace margay::host {

/// Passes everything on to a device, and notes where the host sees the mailbox of its only worker.
class MailboxTap final : public Device {
 public:
  MailboxTap(std::unique_ptr<Device> device, detail::Mailbox*& mailbox)
      : device_{std::move(device)}, mailbox_{mailbox} {}

  [[nodiscard]] bool on_gpu() const override { return device_->on_gpu(); }
  [[nodiscard]] std::uint64_t on_chip_limit() const override { return device_->on_chip_limit(); }
  std::byte* allocate(const void* initial, std::size_t bytes) override {
    return device_->allocate(initial, bytes);
  }
  Region make_rdma_region(std::size_t bytes) override { return device_->make_rdma_region(bytes); }
  void launch() override { device_->launch(); }

  Region make_host_region(std::size_t bytes) override {
    Region region = device_->make_host_region(bytes);
    for_host_[region.for_workers] = region.for_host;
    return region;
  }

  LoadedKernel& load(ResidentKernel kernel) override {
    mailbox_ = static_cast<detail::Mailbox*>(for_host_.at(kernel.specs.front().mailbox));
    return device_->load(std::move(kernel));
  }

 private:
  std::unique_ptr<Device> device_;
  detail::Mailbox*& mailbox_;
  std::map<const void*, void*> for_host_;
};

}  // namespace margay::host

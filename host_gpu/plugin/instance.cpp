#include "plugin/instance.hpp"

#include "base/errors.hpp"
#include "plugin/arguments.hpp"
#include "plugin/library.hpp"
#include "plugin/safetensors.hpp"

namespace margay::host {
namespace {

/// The host's end of margay::Setup. Exceptions do not cross the C table: each becomes a returned text.
class SetupServer {
 public:
  SetupServer(const config::Config& config, const config::Service& service, Device& device)
      : arguments_{service, config.directory}, extensions_{service, device}, device_{device} {}

  detail::HostTable table(const config::Host& host, const config::Service& service) {
    return {
        .host = this,
        .host_name = host.name.c_str(),
        .on_gpu = device_.on_gpu(),
        .max_body = service.max_body(),
        .on_chip_limit = device_.on_chip_limit(),
        .argument = guarded<&SetupServer::argument>,
        .open_tensors = guarded<&SetupServer::open_tensors>,
        .tensor = guarded<&SetupServer::tensor>,
        .allocate = guarded<&SetupServer::allocate>,
        .refuse = [](void* self, const char* reason) { static_cast<SetupServer*>(self)->error_ = reason; }};
  }

  [[nodiscard]] const std::string& refusal() const { return error_; }
  [[nodiscard]] const Arguments& arguments() const { return arguments_; }
  [[nodiscard]] const Extensions& extensions() const { return extensions_; }
  [[nodiscard]] Manners manners() const { return manners_; }

 private:
  template <auto kMethod, class... Args>
  static const char* guarded(void* context, Args... args) {
    auto& self = *static_cast<SetupServer*>(context);
    try {
      (self.*kMethod)(args...);
      return nullptr;
    } catch (const std::exception& error) {
      self.error_ = error.what();
      return self.error_.c_str();
    }
  }

  void argument(detail::ArgumentQuery* query) {
    static constexpr detail::HostExtensions kExtensions{
        sizeof kExtensions, guarded<&SetupServer::use_envelopes>, guarded<&SetupServer::peer>,
        guarded<&SetupServer::counter>, guarded<&SetupServer::allow_express>};
    if (query->type != detail::ArgumentType::kExtensions) return arguments_.answer(*query);
    query->text = reinterpret_cast<const char*>(&kExtensions);
  }

  void allow_express(std::size_t usual_bytes) {
    manners_.allows_express = true;
    manners_.usual_body = static_cast<std::uint32_t>(std::min<std::size_t>(usual_bytes, ring::kMaxSlotBytes));
  }
  void use_envelopes() { extensions_.use_envelopes(); }
  void peer(const char* name, std::size_t answer_bytes, std::size_t question_bytes, std::uint32_t* number) {
    *number = extensions_.peer(name, answer_bytes, question_bytes);
  }
  void counter(const char* name, const char* help, std::uint64_t** count) {
    *count = extensions_.counter(name, help);
  }

  void open_tensors(const char* name, const void* bytes, std::size_t size, std::uint32_t* file) {
    *file = static_cast<std::uint32_t>(files_.size());
    const auto* first = static_cast<const std::byte*>(bytes);
    files_.push_back(first == nullptr ? TensorFile::open(name) : TensorFile{name, {first, first + size}});
  }

  void tensor(detail::TensorQuery* query) {
    const TensorFile& file = files_.at(query->file);
    const std::span shape{query->shape, query->rank};
    const auto give = [&](const auto& values) {
      query->values = values.data();
      query->count = values.size();
    };
    if (query->integers) {
      give(integers_ = file.integers(query->name, shape));
    } else {
      give(floats_ = file.floats(query->name, shape));
    }
  }

  void allocate(const void* initial, std::size_t size, void** memory) {
    manners_.shares_state |= initial == nullptr && size > 0;
    *memory = device_.allocate(initial, size);
  }

  Arguments arguments_;
  Extensions extensions_;
  Manners manners_;
  Device& device_;
  std::vector<TensorFile> files_;
  std::vector<float> floats_;
  std::vector<std::int32_t> integers_;
  std::string error_;
};

void require_possible(const Instance& instance, const Device& device) {
  const detail::Needs& needs = instance.needs;
  if (needs.threads == 0 || needs.threads > 1024 || needs.threads % detail::kWarp != 0) {
    throw UsageError{"the kernel asks for {} threads, not a multiple of 32 up to 1024", needs.threads};
  }
  if (needs.default_batch == 0 || needs.default_batch > ring::kMaxBatch) {
    throw UsageError{"the kernel's default batch is {}, not 1 to {}", needs.default_batch, ring::kMaxBatch};
  }
  if (needs.on_chip_bytes > device.on_chip_limit()) {
    throw UsageError{"the kernel asks for {} bytes on chip, and {} fit", needs.on_chip_bytes,
                     device.on_chip_limit()};
  }
}

void require_carried(const ring::Shape& shape, const config::Service& service) {
  const std::uint64_t room = shape.room_wanted(shape.max_body);
  if (!service.takes_connections() && room > ring::kMaxBody) {
    throw UsageError{
        "the kernel's reply room is more than the {} bytes of a datagram; lower max_request, or add a "
        "tcp_port",
        ring::kMaxBody};
  }
  if (room > ring::kMaxWideBody)
    throw UsageError{"the kernel's reply room is more than the {} bytes of a message", ring::kMaxWideBody};
  if (service.tick && !describe_kernel(service.kernel).features.contains(detail::kEnvelopesFeature)) {
    throw UsageError{
        "a `tick` needs the feature {}, which this plug-in lacks; rebuild it with this release's header",
        detail::kEnvelopesFeature};
  }
  if (shape.has_wide() && !describe_kernel(service.kernel).features.contains(detail::kWideBatchesFeature)) {
    throw UsageError{
        "requests and replies of over {} bytes need the feature {}, which this plug-in lacks; rebuild it "
        "with this release's header, or lower max_request",
        ring::kMaxBody, detail::kWideBatchesFeature};
  }
}

}  // namespace

Instance instantiate(const config::Config& config, const config::Host& host, const config::Service& service,
                     Device& device) try {
  const detail::KernelTable& kernel = find_kernel(service.kernel, device.on_gpu());
  SetupServer server{config, service, device};
  const detail::HostTable table = server.table(host, service);
  detail::Needs needs;
  void* object = kernel.create(&table, &needs);
  if (object == nullptr) throw UsageError{"{}", server.refusal()};

  Instance instance{&kernel,
                    {object, kernel.destroy},
                    needs,
                    {.max_batch = service.batch.value_or(needs.default_batch),
                     .max_body = service.max_body(),
                     .room_bytes = needs.room_bytes,
                     .room_per_byte = needs.room_like_request != 0 ? 1U : 0U},
                    server.arguments().paths(),
                    server.extensions().counters(),
                    server.extensions().peers(),
                    server.manners()};
  server.extensions().widen(instance.shape);
  server.arguments().require_all_used();
  require_possible(instance, device);
  require_carried(instance.shape, service);
  return instance;
} catch (const UsageError& error) {
  throw UsageError{"{}: service {}: {}", service.where, service.name, error.what()};
}

Instance instantiate_plan(const config::Config& config, const config::Host& host,
                          const config::Service& service, Device& device, const detail::KernelTable& kernel,
                          const plan::Plan& plan, const ring::Shape& shape) {
  SetupServer server{config, service, device};
  const plan::HostTableWithPlan table{server.table(host, service), &plan,
                                      service.batch.value_or(ring::kMaxBatch)};
  detail::Needs needs;
  void* object = kernel.create(&table, &needs);
  if (object == nullptr) throw UsageError{"{}", server.refusal()};
  return {&kernel, {object, kernel.destroy}, needs, shape, {}, {}, {}, server.manners()};
}

detail::WorkerSpec make_spec(const Instance& instance, const ring::WorkerLayout& layout, Device& device) {
  detail::WorkerSpec spec{};
  spec.requests = layout.requests;
  spec.replies = layout.replies;
  spec.own = device.allocate(nullptr, instance.needs.own_bytes);
  spec.own_bytes = instance.needs.own_bytes;
  spec.on_chip_bytes = static_cast<std::uint32_t>(instance.needs.on_chip_bytes);
  spec.max_batch = layout.shape.max_batch;
  return spec;
}

void prepare_mailbox(detail::Mailbox& mailbox, const Instance& instance, const ring::WorkerLayout& layout) {
  mailbox.has_envelopes = instance.shape.envelope_bytes;
  mailbox.slot_bytes = layout.access.slot_bytes;
  mailbox.calls_on_chip = instance.manners.allows_express ? 1 : 0;
  mailbox.shares_state = instance.manners.shares_state ? 1 : 0;
}

}  // namespace margay::host

#pragma once

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "batch.hpp"

namespace margay {
namespace detail {

inline void throw_if(const char* error) {
  if (error != nullptr) throw std::runtime_error{error};
}

}  // namespace detail

/// A safetensors file, for as long as set-up lasts. Values come in row-major order.
class Tensors {
 public:
  using Shape = std::initializer_list<std::uint64_t>;

  /// An F32, F16 or BF16 tensor.
  [[nodiscard]] std::vector<float> floats(const std::string& name, Shape shape) const {
    return read<float>(name, shape);
  }
  /// An I32 tensor.
  [[nodiscard]] std::vector<std::int32_t> integers(const std::string& name, Shape shape) const {
    return read<std::int32_t>(name, shape);
  }

 private:
  friend class Setup;

  Tensors(const detail::HostTable& host, const std::string& name, const void* bytes, std::size_t size)
      : host_{&host} {
    detail::throw_if(host.open_tensors(host.host, name.c_str(), bytes, size, &file_));
  }

  template <class T>
  [[nodiscard]] std::vector<T> read(const std::string& name, Shape shape) const {
    detail::TensorQuery query{
        file_, name.c_str(), shape.begin(), shape.size(), std::is_integral_v<T>, nullptr, 0};
    detail::throw_if(host_->tensor(host_->host, &query));
    const auto* values = static_cast<const T*>(query.values);
    return std::vector<T>(values, values + query.count);
  }

  const detail::HostTable* host_;
  std::uint32_t file_ = 0;
};

/// What a kernel's constructor gets. It runs on the host, once for each service, and throws to refuse.
/// The host owns all memory that comes from here. On the GPU, only `serve` may touch it.
class Setup {
 public:
  Setup(const detail::HostTable& host, detail::Needs& needs) : host_{host}, needs_{needs} {}

  [[nodiscard]] bool on_gpu() const { return host_.on_gpu; }
  [[nodiscard]] std::string host_name() const { return host_.host_name; }
  /// The largest body that the service admits.
  [[nodiscard]] unsigned max_request() const { return host_.max_body; }

  /// One of the service's `args` that must be given. T is an integer or floating type, bool, std::string or
  /// std::filesystem::path (which starts at the config file). An argument that nobody asks for is an error.
  template <class T>
  T arg(const std::string& name) {
    return find<T>(name, true).value_or(T{});
  }
  template <class T>
  T arg(const std::string& name, T fallback) {
    return find<T>(name, false).value_or(std::move(fallback));
  }
  template <class T>
    requires std::is_arithmetic_v<T>
  T arg(const std::string& name, T fallback, std::type_identity_t<T> least, std::type_identity_t<T> most) {
    return find<T>(name, false, least, most).value_or(fallback);
  }
  std::string arg(const std::string& name, const char* fallback) { return arg<std::string>(name, fallback); }
  bool has_arg(const std::string& name) { return find<std::string>(name, false).has_value(); }

  [[nodiscard]] Tensors tensors(const std::filesystem::path& file) const {
    return {host_, file.string(), nullptr, 0};
  }
  /// A file that is compiled into the kernel. Errors call it `label`.
  [[nodiscard]] Tensors tensors(const std::string& label, const void* bytes, std::size_t size) const {
    return {host_, label, bytes, size};
  }

  /// A copy of a vector, array or string for all the service's workers to read.
  template <class Values, class T = typename Values::value_type>
  View<const T> read_only(const Values& values) {
    return allocate<T>(values.data(), values.size(), detail::Viewed::kReadOnly);
  }
  /// Lets small calls lie in the GPU's shared memory, and a lone one come by the express slots. The kernel
  /// must then not give a request or a reply to `__ldg`, or to anything else that takes only global memory.
  /// And whatever its workers share must come from `shared`. A host that has no express slots ignores it.
  /// `usual_bytes` is the size of its requests, if they have only one.
  void express(std::size_t usual_bytes = 0) {
    const detail::HostExtensions* offered = find_extensions();
    if (offered != nullptr && offered->size > offsetof(detail::HostExtensions, allow_express))
      detail::throw_if(offered->allow_express(host_.host, usual_bytes));
  }
  /// Zeroed memory that all the service's workers on this host may write.
  template <class T>
  View<T> shared(std::size_t count) {
    return allocate<T>(nullptr, count, detail::Viewed::kShared);
  }
  template <class T>
  PerWorker<T> per_worker(std::size_t count) {
    return reserve<T, false>(needs_.own_bytes, count);
  }
  /// Like `per_worker`, but in the GPU's shared memory: fast and scarce.
  template <class T>
  OnChip<T> on_chip(std::size_t count) {
    return reserve<T, true>(needs_.on_chip_bytes, count);
  }
  /// The bytes that `on_chip` can still give.
  [[nodiscard]] std::size_t on_chip_room() const {
    return host_.on_chip_limit - std::min(host_.on_chip_limit, needs_.on_chip_bytes);
  }

  /// One of the service's `peers`. A longer answer than `answer_bytes` counts as a failure.
  Peer peer(const std::string& name, std::size_t answer_bytes, std::size_t question_bytes = 250) {
    Peer peer;
    detail::throw_if(
        extensions("peers").peer(host_.host, name.c_str(), answer_bytes, question_bytes, &peer.terms_.peer));
    peer.terms_.most_answer_bytes = static_cast<std::uint32_t>(answer_bytes);
    peer.question_bytes_ = static_cast<std::uint32_t>(question_bytes);
    return peer;
  }
  /// For `Call::origin`.
  Origins origins() {
    detail::throw_if(extensions("origins").use_envelopes(host_.host));
    return {};
  }
  /// It is exported as margay_kernel_NAME_total.
  Counter counter(const std::string& name, const std::string& help) {
    Counter counter;
    detail::throw_if(extensions("counters").counter(host_.host, name.c_str(), help.c_str(), &counter.count_));
    return counter;
  }

  /// The most bytes in a reply. Without one of these two, replies are empty.
  void reply_room(std::size_t bytes) {
    needs_.room_bytes = checked_room(bytes);
    needs_.room_like_request = 0;
  }
  void reply_room_like_request(std::size_t extra_bytes = 0) {
    needs_.room_bytes = checked_room(extra_bytes);
    needs_.room_like_request = 1;
  }
  /// Threads in a GPU worker: a multiple of 32 up to 1024, by default 128.
  void threads(unsigned count) { needs_.threads = count; }
  /// The most calls in a batch when the service has no `batch`; by default 32.
  void default_batch(unsigned calls) { needs_.default_batch = calls; }

 private:
  [[nodiscard]] const detail::HostExtensions* find_extensions() const {
    detail::ArgumentQuery query{};
    query.name = "";
    query.type = detail::ArgumentType::kExtensions;
    detail::throw_if(host_.argument(host_.host, &query));
    return reinterpret_cast<const detail::HostExtensions*>(query.text);
  }
  [[nodiscard]] const detail::HostExtensions& extensions(const std::string& feature) const {
    if (const detail::HostExtensions* offered = find_extensions()) return *offered;
    throw std::runtime_error{"the kernel uses " + feature + ", which this margay-host lacks; upgrade it"};
  }

  template <class T>
  static constexpr detail::ArgumentType argument_type() {
    using enum detail::ArgumentType;
    static_assert(
        std::is_arithmetic_v<T> || std::is_same_v<T, std::string> || std::is_same_v<T, std::filesystem::path>,
        "an argument is a number, bool, std::string or std::filesystem::path");
    return std::is_same_v<T, bool>          ? kBoolean
           : std::is_integral_v<T>          ? kInteger
           : std::is_floating_point_v<T>    ? kReal
           : std::is_same_v<T, std::string> ? kText
                                            : kPath;
  }

  template <class T>
  std::optional<T> find(const std::string& name, bool required, T least = std::numeric_limits<T>::lowest(),
                        T most = std::numeric_limits<T>::max()) {
    detail::ArgumentQuery query{};
    query.name = name.c_str();
    query.type = argument_type<T>();
    query.required = required;
    if constexpr (std::is_integral_v<T>) {
      constexpr auto kMost = std::numeric_limits<std::int64_t>::max();
      query.least_integer = static_cast<std::int64_t>(+least);
      query.most_integer = std::cmp_less(+most, kMost) ? static_cast<std::int64_t>(+most) : kMost;
    } else if constexpr (std::is_floating_point_v<T>) {
      query.least_real = static_cast<double>(least);
      query.most_real = static_cast<double>(most);
    }
    detail::throw_if(host_.argument(host_.host, &query));
    if (!query.found) return std::nullopt;
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(query.integer);
    } else if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(query.real);
    } else {
      return T{query.text};
    }
  }

  /// The host holds the room to its own limit, once it is sure to see all of it.
  static std::uint32_t checked_room(std::size_t bytes) {
    if (!std::in_range<std::uint32_t>(bytes))
      throw std::length_error{"the kernel's reply room is 4 GiB or more"};
    return static_cast<std::uint32_t>(bytes);
  }

  template <class T>
  static unsigned checked_count(std::size_t count) {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= ring::kAlignment);
    if (!std::in_range<int>(count)) throw std::length_error{"a block of memory has 2^31 elements or more"};
    return static_cast<unsigned>(count);
  }

  template <class T>
  View<T> allocate(const T* initial, std::size_t count, detail::Viewed viewed) {
    const unsigned size = checked_count<T>(count);
    void* memory = nullptr;
    detail::throw_if(host_.allocate(host_.host, initial, size * sizeof(T), &memory));
    return {static_cast<T*>(memory), size, viewed};
  }

  template <class T, bool kOnChip>
  static WorkerMemory<T, kOnChip> reserve(std::uint64_t& used, std::size_t count) {
    WorkerMemory<T, kOnChip> memory;
    memory.offset_ = used;
    memory.count_ = checked_count<T>(count);
    used += (count * sizeof(T) + ring::kAlignment - 1) / ring::kAlignment * ring::kAlignment;
    return memory;
  }

  const detail::HostTable& host_;
  detail::Needs& needs_;
};

}  // namespace margay

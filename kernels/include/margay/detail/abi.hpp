#pragma once

#include <cstddef>
#include <cstdint>

#include "ring/rails.hpp"

/// What margay-host and a compiled kernel share: plain data and C functions, so that the two may come from
/// different compilers. Plug-ins outlive releases, so nothing here moves or grows: released_layout.hpp pins
/// it. What is new takes spare bytes, or lies behind PluginInfo.
namespace margay::detail {

/// What a plug-in's second symbol, `margay_plugin_info`, returns. A later version may append fields.
struct PluginInfo {
  std::uint32_t version;  ///< First in every version.
  std::uint32_t feature_count;
  /// The names of what the plug-in can do beyond its version. A host passes over those it does not know.
  const char* const* features;
};

/// A host refuses a plug-in of a later version than its own. So raise this only for a change that an earlier
/// host would misread, and make any other a feature. Version 1 is a plug-in with no second symbol.
inline constexpr std::uint32_t kPluginVersion = 2;

inline constexpr unsigned kWarp = 32;

enum class Order : std::uint32_t { kPark, kServe, kExit };

/// An order with a serial number, so that the host can tell which one was acknowledged.
MARGAY_FN constexpr std::uint32_t order_word(std::uint32_t serial, Order order) {
  return serial << 2U | static_cast<std::uint32_t>(order);
}
MARGAY_FN constexpr Order order_of(std::uint32_t word) { return static_cast<Order>(word & 3U); }

/// The plug-in's workers fill in Mailbox::error_cause and Mailbox::asked_bytes.
inline constexpr const char* kErrorCausesFeature = "error_causes";

/// The plug-in's workers read wide batches.
inline constexpr const char* kWideBatchesFeature = "wide_batches";

/// The plug-in's workers read envelopes, and so know a tick.
inline constexpr const char* kEnvelopesFeature = "envelopes";

/// Why a call ended in a kernel error. A call with no ending leaves no word.
enum class ErrorCause : std::uint32_t { kNone, kFailed, kReplyTooLong, kQuestionTooLong };

/// What a view shows, so that an error can name it.
enum class Viewed : std::uint32_t {
  kNone,
  kOther,
  kBatch,
  kRequest,
  kReply,
  kPerWorker,
  kOnChip,
  kShared,
  kReadOnly,
  kAnswer,
  kQuestion,
};

/// An access outside a view, which a plug-in that was built with MARGAY_CHECKED has found.
struct BadIndex {
  Viewed viewed;  ///< Written last.
  std::uint32_t view_size;
  std::int64_t index;
  std::int64_t part_size;  ///< Negative unless the access is View::part.
};

/// How the host talks to one worker. It lies in host memory that no DPU can reach.
struct alignas(128) Mailbox {
  // Written by the host, `order` last.
  std::uint32_t order;
  std::uint32_t by_flow;
  std::uint64_t* published;
  std::uint64_t* done;
  // Written by the worker.
  std::uint32_t acknowledged;
  std::uint32_t violated;  ///< The DPU broke the ring protocol, and the worker has parked itself.
  std::uint32_t pulse;     ///< Goes up by one as a batch begins and as it ends, so it is odd inside one.
  // Written by the workers of plug-ins from version 2 on.
  ErrorCause error_cause;     ///< Of the latest call that had one. The host may reset it between batches.
  std::uint64_t asked_bytes;  ///< The reply that was too long.
  BadIndex bad_index;         ///< From a GPU worker, just before it traps.
  // Written by the host, before its first order.
  std::uint32_t has_envelopes;
  std::uint32_t slot_bytes;    ///< Of each of its express slots.
  std::uint8_t calls_on_chip;  ///< The kernel has called Setup::express.
  std::uint8_t shares_state;   ///< It has called Setup::shared.
  // Written by the host, before each order to serve.
  std::uint8_t uses_slots;
  std::uint32_t* bell;  ///< Null unless the DPU can ring it. A plug-in's workers never read it.
};

/// What is fixed about a worker for as long as the host runs.
struct WorkerSpec {
  Mailbox* mailbox;
  std::byte* region;
  ring::Ring requests;
  ring::Ring replies;
  std::byte* own;
  std::uint64_t own_bytes;
  std::uint32_t on_chip_bytes;
  std::uint32_t max_batch;
  std::uint32_t index;
  std::uint32_t naps;  ///< A GPU worker polls less often once it has been idle for a while.
};

enum class Step : std::uint8_t { kNone, kServe, kObey, kExpress };

/// A worker's running state, shared by its lanes. It starts as zero but for `spec`.
struct WorkerState {
  WorkerSpec spec;
  std::uint64_t* published;  ///< Null while parked.
  std::uint64_t* done;
  std::uint32_t order;
  std::uint8_t by_flow;
  std::uint8_t calls_on_chip;
  std::uint8_t shares_state;
  std::uint8_t slot_cells;  ///< Zero unless this DPU uses the slots.
  std::uint32_t served;     ///< The count that `done` holds.
  std::uint32_t announced;  ///< The count last seen in `published`.
  std::uint32_t request_at;
  std::uint32_t reply_at;
  std::uint32_t polls;
  std::uint32_t unsound;
  std::uint32_t pulse;
  Step step;
  ring::Tag tag;             ///< Of the next express request.
  std::uint8_t reply_words;  ///< Of the last express reply.
  std::uint32_t trapping;    ///< A lane of this GPU worker is reporting a bad index.
  std::uint16_t has_envelopes;
  std::uint16_t fresh;  ///< No request has come since its own memory was cleared.
  /// With `descriptors` it has the form of a request batch, as `results` has of a reply batch. So the places
  /// that a small batch leaves unused can hold its bodies and its room.
  ring::BatchHeader header;
  // C arrays, since device code cannot call std::array's members.
  ring::Descriptor descriptors[ring::kMaxBatch];  // NOLINT(modernize-avoid-c-arrays)
  ring::Result results[ring::kMaxBatch];          // NOLINT(modernize-avoid-c-arrays)
};

struct Barrier {
  void (*wait)(void* context);
  void* context;
};

/// One CPU thread's place in a worker. The CPU backend has one lane a worker; tests run many.
struct Lane {
  unsigned index = 0;
  unsigned lanes = 1;
  unsigned lanes_per_team = 1;
  const Barrier* all = nullptr;
  const Barrier* team = nullptr;
};

enum class Turn : std::uint32_t { kIdle, kWorked, kExited };

/// What a kernel's set-up asks for.
struct Needs {
  std::uint32_t room_bytes = 0;
  std::uint32_t room_like_request = 0;
  std::uint32_t threads = 128;
  std::uint32_t default_batch = 32;
  std::uint64_t own_bytes = 0;
  std::uint64_t on_chip_bytes = 0;
};

enum class ArgumentType : std::uint32_t { kInteger, kReal, kBoolean, kText, kPath, kExtensions };

/// A question about one of `args`, and its answer.
struct ArgumentQuery {
  const char* name;
  ArgumentType type;
  bool required;
  std::int64_t least_integer, most_integer;
  double least_real, most_real;

  bool found;
  std::int64_t integer;
  double real;
  const char* text;  ///< Valid until the next call.
};

struct TensorQuery {
  std::uint32_t file;
  const char* name;
  const std::uint64_t* shape;
  std::size_t rank;
  bool integers;

  const void* values;  ///< Valid until the next call.
  std::size_t count;
};

/// What the host offers a kernel's set-up. Each call returns null, or the text of its error.
struct HostTable {
  void* host;
  const char* host_name;
  bool on_gpu;
  std::uint32_t max_body;
  std::uint64_t on_chip_limit;
  const char* (*argument)(void* host, ArgumentQuery* query);
  /// Opens the file at `name`, or, given `bytes`, a file that is already in memory.
  const char* (*open_tensors)(void* host, const char* name, const void* bytes, std::size_t size,
                              std::uint32_t* file);
  const char* (*tensor)(void* host, TensorQuery* query);
  /// Memory on the backend, filled from `initial` or else with zeros.
  const char* (*allocate)(void* host, const void* initial, std::size_t size, void** memory);
  void (*refuse)(void* host, const char* reason);
};

/// What a later host offers as well, since a HostTable cannot grow. An argument query of the type kExtensions
/// finds it in `text`, which an earlier host leaves null. A later version may append fields.
struct HostExtensions {
  std::size_t size;
  const char* (*use_envelopes)(void* host);
  /// Gives the peer's number.
  const char* (*peer)(void* host, const char* name, std::size_t answer_bytes, std::size_t question_bytes,
                      std::uint32_t* number);
  const char* (*counter)(void* host, const char* name, const char* help, std::uint64_t** count);
  const char* (*allow_express)(void* host, std::size_t usual_bytes);
};

struct Grid {
  const WorkerSpec* specs;
  unsigned workers;
  unsigned threads;
  std::uint32_t on_chip_bytes;
  bool shares_gpu;
  void* stream;
};

struct KernelTable {
  std::uint32_t ring_format;  ///< First in every format.
  const char* name;
  /// Returns the instance, or null after calling `refuse`.
  void* (*create)(const HostTable* host, Needs* needs);
  void (*destroy)(void* instance);
  Turn (*cpu_turn)(const void* instance, WorkerState* state, std::byte* on_chip, const Lane* lane);
  // Null when nvcc did not compile the kernel. Each returns null, or the text of its error.
  const char* (*gpu_load)(const Grid* grid, int* workers_per_multiprocessor);
  const char* (*gpu_launch)(const void* instance, const Grid* grid);
};

}  // namespace margay::detail

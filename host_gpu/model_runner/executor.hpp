#pragma once

#include "model_runner/batcher.hpp"
#include "model_runner/ring_worker.hpp"

namespace margay::runtime {

/// The one thread that serves all of a model's workers. It runs the oldest call with all that wait and have
/// its shape, and never waits for more.
class Executor {
 public:
  Executor(Session& session, const Interface& model, const Settings& settings, std::size_t max_batch);

  /// Returns once every worker has been told to exit.
  void serve(std::span<RingWorker> workers);

 private:
  static constexpr double kQuickest = 1e-15;

  void run_oldest();

  const Interface& model_;
  Idle idle_;
  Duration longest_run_;
  std::size_t most_rows_;
  Batcher batcher_;
  std::deque<Call> waiting_;
  std::vector<Call> running_;
  std::optional<model::BodyLayout> layout_;
  double seconds_per_byte_ = kQuickest;  ///< In the last run.
};

}  // namespace margay::runtime

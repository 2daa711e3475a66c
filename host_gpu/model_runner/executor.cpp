#include "model_runner/executor.hpp"

#include "base/idler.hpp"
#include "ring/bell.hpp"

namespace margay::runtime {
namespace {

constexpr Duration kParkedNap = std::chrono::milliseconds{2};
/// No reply leaves until its run has ended, so a run should take only such a part of the service's `timeout`.
constexpr int kRunsPerTimeout = 8;

bool has_layout(const Call& call, const model::BodyLayout& layout) {
  return call.body.size() == layout.bytes &&
         std::ranges::equal(call.body.first(layout.prefix().size()), layout.prefix());
}

}  // namespace

Executor::Executor(Session& session, const Interface& model, const Settings& settings, std::size_t max_batch)
    : model_{model},
      idle_{settings.idle},
      longest_run_{Duration{settings.timeout_ns} / kRunsPerTimeout},
      most_rows_{model.batched() ? max_batch : 1},
      batcher_{session, model, settings.service, most_rows_} {
  session.limit().start(Duration{settings.timeout_ns});
}

void Executor::serve(std::span<RingWorker> workers) {
  Idler idler{idle_};
  while (!std::ranges::all_of(workers, &RingWorker::exited)) {
    bool worked = false;
    for (RingWorker& worker : workers) worked |= worker.poll(waiting_);
    if (!waiting_.empty()) {
      run_oldest();
      worked = true;
    }
    if (!worked && std::ranges::none_of(workers, &RingWorker::lent)) std::this_thread::sleep_for(kParkedNap);
    idler.after_turn(worked, [&](Duration longest) {
      ring::Nap nap;
      for (const RingWorker& worker : workers) nap.end_for(worker.bell(), worker.done());
      nap.take(longest);
    });
  }
}

void Executor::run_oldest() {
  const Call oldest = waiting_.front();
  waiting_.pop_front();
  if (!layout_ || !has_layout(oldest, *layout_)) layout_ = model::layout_of(model_.inputs, oldest.body);
  if (!layout_) {
    *oldest.result = ring::Result::of(ring::Outcome::kBadRequest, 0);
    return oldest.worker->end_call(oldest);
  }

  const auto row_bytes = static_cast<double>(layout_->bytes + 1);
  const double rows_allowed =
      std::min(static_cast<double>(most_rows_), seconds(longest_run_) / (seconds_per_byte_ * row_bytes));
  running_.assign(1, oldest);
  for (auto call = waiting_.begin();
       call != waiting_.end() && static_cast<double>(running_.size() + 1) <= rows_allowed;) {
    if (has_layout(*call, *layout_)) {
      running_.push_back(*call);
      call = waiting_.erase(call);
    } else {
      ++call;
    }
  }

  for (const Call& call : running_) call.worker->begin_run();
  const Time began = Clock::now();
  batcher_.run(*layout_, running_);
  const double took = seconds(Clock::now() - began);
  for (const Call& call : running_) call.worker->end_call(call);
  seconds_per_byte_ = std::max(took / (row_bytes * static_cast<double>(running_.size())), kQuickest);
}

}  // namespace margay::runtime

#pragma once

#include "detail/places.hpp"
#include "handles.hpp"
#include "team.hpp"

namespace margay {

enum class Failure : std::uint8_t { kBadRequest, kKernelError };

/// One request. It must end in `reply`, `fail`, `no_reply` or `ask`, or it is a kernel error. Every lane of
/// the call's team makes the same ending; a later ending replaces an earlier one.
class Call {
 public:
  /// The body, 16-byte aligned, as the whole elements that it holds.
  template <class T = std::uint8_t>
  [[nodiscard]] MARGAY_FN View<const T> request() const {
    static_assert(alignof(T) <= ring::kAlignment);
    return {reinterpret_cast<const T*>(body_), static_cast<unsigned>(body_bytes_ / sizeof(T)),
            detail::Viewed::kRequest};
  }

  /// The same for all requests from one UDP address and port, or one connection, or with one
  /// `dispatch_key`, and almost surely for no other. Never zero.
  [[nodiscard]] MARGAY_FN std::uint64_t flow() const { return flow_; }
  /// The call's place in its batch.
  [[nodiscard]] MARGAY_FN unsigned index() const { return index_; }

  /// Whether it is one of the service's ticks, which have no body.
  [[nodiscard]] MARGAY_FN bool is_tick() const { return state_->has_envelopes != 0 && envelope().tick != 0; }
  [[nodiscard]] MARGAY_FN Origin origin(Origins /*asked_for*/) const {
    const ring::Envelope copy = envelope();
    Origin origin{{}, copy.port, copy.one_way != 0, copy.arrival_ns};
    for (unsigned i = 0; i < sizeof origin.address; ++i) origin.address[i] = copy.address[i];
    return origin;
  }

  /// How many of its questions have come back.
  [[nodiscard]] MARGAY_FN unsigned step() const { return state_->has_envelopes != 0 ? envelope().step : 0; }
  /// Of the last question.
  [[nodiscard]] MARGAY_FN Answer answer_status() const {
    return state_->has_envelopes != 0 ? static_cast<Answer>(envelope().answer) : Answer::kFailed;
  }
  [[nodiscard]] MARGAY_FN bool asked(Peer peer) const {
    return step() > 0 && envelope().peer == peer.terms_.peer;
  }
  /// What was found, 16-byte aligned, as the whole elements that it holds.
  template <class T = std::uint8_t>
  [[nodiscard]] MARGAY_FN View<const T> answer() const {
    static_assert(alignof(T) <= ring::kAlignment);
    const std::byte* first = body_ + ring::aligned(body_bytes_);
    const auto room =
        static_cast<unsigned>(detail::request_batch(*state_) + state_->header.request_bytes - first);
    const unsigned bytes = state_->has_envelopes != 0 ? envelope().answer_bytes : 0;
    return {reinterpret_cast<const T*>(first),
            static_cast<unsigned>((bytes < room ? bytes : room) / sizeof(T)), detail::Viewed::kAnswer};
  }

  /// Ends this step with a question of so many zeroed bytes, for the kernel to fill. The call comes back once
  /// the peer has answered or failed. A question that is too long is a kernel error, and gives an empty view.
  // NOLINTNEXTLINE(modernize-use-nodiscard): zeros are a question
  MARGAY_FN View<std::uint8_t> ask(Peer peer, std::size_t bytes) const {
    if (bytes > peer.question_bytes_) [[unlikely]] {
      end(ring::Outcome::kKernelError, 0);
      explain(detail::ErrorCause::kQuestionTooLong, bytes);
      return {nullptr, 0, detail::Viewed::kQuestion};
    }
    const View<std::uint8_t> room = reply(sizeof(ring::Question) + bytes);
    if (room.empty()) return room;
    if (team_.leads()) {
      *reinterpret_cast<ring::Question*>(room_) = peer.terms_;
      state_->results[index_] = ring::Result::question_of(room.size());
    }
    return {room.data() + sizeof(ring::Question), static_cast<unsigned>(bytes), detail::Viewed::kQuestion};
  }

  /// Answers with `count` zeroed elements for the kernel to fill. Asking for more than the reply room is a
  /// kernel error, and gives an empty view.
  template <class T = std::uint8_t>
  MARGAY_FN View<T> reply(std::size_t count) const {  // NOLINT(modernize-use-nodiscard): zeros are an answer
    // Other lanes may still be writing an earlier reply.
    team_.sync();
    const View<T> out = reply_unzeroed<T>(count);
    const unsigned bytes = ring::aligned(static_cast<unsigned>(out.size() * sizeof(T)));
    for (const unsigned i : team_.share(bytes / ring::kAlignment)) {
#ifdef __CUDA_ARCH__
      reinterpret_cast<detail::Chunk*>(room_)[i] = {};
#else
      std::memset(room_ + std::size_t{i} * ring::kAlignment, 0, ring::kAlignment);
#endif
    }
    team_.sync();
    return out;
  }

  /// Like `reply`, but the kernel must write every byte: what it skips is an earlier client's data.
  template <class T = std::uint8_t>
  [[nodiscard]] MARGAY_FN View<T> reply_unzeroed(std::size_t count) const {
    static_assert(alignof(T) <= ring::kAlignment);
    const bool fits = count <= room_bytes_ / sizeof(T);
    const unsigned granted = fits ? static_cast<unsigned>(count) : 0;
    end(fits ? ring::Outcome::kReply : ring::Outcome::kKernelError, granted * sizeof(T));
    if (!fits) [[unlikely]] {
      constexpr std::uint64_t kMost = ~std::uint64_t{0};
      explain(detail::ErrorCause::kReplyTooLong, count <= kMost / sizeof(T) ? count * sizeof(T) : kMost);
    }
    return {reinterpret_cast<T*>(room_), granted, detail::Viewed::kReply};
  }

  MARGAY_FN void fail(Failure failure = Failure::kBadRequest) const {
    end(failure == Failure::kBadRequest ? ring::Outcome::kBadRequest : ring::Outcome::kKernelError, 0);
    if (failure != Failure::kBadRequest) explain(detail::ErrorCause::kFailed, 0);
  }

  /// Sends nothing. The request counts as one-way.
  MARGAY_FN void no_reply() const { end(ring::Outcome::kNoReply, 0); }

 private:
  friend class Batch;

  MARGAY_FN Call(detail::WorkerState& state, unsigned index, Team team)
      : Call{state, ring::Places{state.descriptors[index], state.header.wide()}, index, team} {}
  MARGAY_FN Call(detail::WorkerState& state, ring::Places places, unsigned index, Team team)
      : body_{detail::request_batch(state) + places.body_at},
        room_{detail::reply_batch(state) + places.room_at},
        state_{&state},
        flow_{state.descriptors[index].flow},
        body_bytes_{places.body_bytes},
        room_bytes_{places.room_bytes},
        index_{index},
        team_{team} {}

  [[nodiscard]] MARGAY_FN const ring::Envelope& envelope() const {
    return reinterpret_cast<const ring::Envelope*>(body_)[-1];
  }

  MARGAY_FN void end(ring::Outcome outcome, std::size_t bytes) const {
    if (team_.leads()) state_->results[index_] = ring::Result::of(outcome, static_cast<std::uint32_t>(bytes));
  }

  /// A result has no place for the cause of a kernel error, so that goes to the host, for `margay-host try`.
  MARGAY_FN void explain(detail::ErrorCause cause, std::uint64_t asked_bytes) const {
    if (!team_.leads()) return;
    detail::store_relaxed(state_->spec.mailbox->error_cause, cause);
    detail::store_relaxed(state_->spec.mailbox->asked_bytes, asked_bytes);
  }

  const std::byte* body_;
  std::byte* room_;
  detail::WorkerState* state_;
  std::uint64_t flow_;
  unsigned body_bytes_;
  unsigned room_bytes_;
  unsigned index_;
  Team team_;
};

}  // namespace margay

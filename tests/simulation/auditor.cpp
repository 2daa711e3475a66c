#include "auditor.hpp"

#include "base/errors.hpp"

namespace margay::testing {

using enum framing::Status;

MemoryEdge::Packet Auditor::ask(std::size_t service, std::uint16_t client_port, Errand errand,
                                const std::string& filler, Time arrival) {
  const auto id = static_cast<std::uint32_t>(requests_.size());
  std::string body(sizeof(Summons), '\0');
  std::memcpy(&body[offsetof(Summons, id)], &id, sizeof id);
  body[offsetof(Summons, errand)] = static_cast<char>(errand);
  body += filler;
  requests_.push_back({.service = service,
                       .client_port = client_port,
                       .errand = errand,
                       .body = body,
                       .arrival = arrival,
                       .most_runs = accounts_[service].terms.idempotent ? 2U : 1U});
  return {{kClientAddress, client_port}, static_cast<std::uint16_t>(service + 1), margay_request(id, body)};
}

void Auditor::hear(const std::vector<MemoryEdge::Packet>& replies, Time now) {
  std::vector<Answer> answers;
  for (const MemoryEdge::Packet& reply : replies) {
    const Answer& answer = answers.emplace_back(parse_answer(reply.payload));
    const Request& request = requests_.at(answer.id);
    if (reply.client.port != request.client_port || reply.service_port != request.service + 1) {
      throw Error{"request {} was answered to another client", answer.id};
    }
    if (!explained(request, answer, now)) {
      throw Error{"nothing explains the answer to request {}, of status {}", answer.id,
                  static_cast<int>(answer.status)};
    }
    accounts_[request.service].has_been_full |= answer.status == framing::Status::kBusy;
  }
  for (const Answer& answer : answers) {
    if (std::exchange(requests_[answer.id].status, answer.status)) {
      throw Error{"request {} was answered twice", answer.id};
    }
  }

  const auto settled = [](const Request& request) {
    return request.status || (request.errand == Errand::kNoReply && request.runs > 0);
  };
  while (first_unanswered_ < requests_.size() && settled(requests_[first_unanswered_])) ++first_unanswered_;
  for (std::size_t id = first_unanswered_; id < requests_.size(); ++id) {
    const Request& request = requests_[id];
    if (!settled(request) && now - request.arrival > accounts_[request.service].terms.timeout + kTick) {
      throw Error{"request {} still waits after its timeout", id};
    }
  }
}

bool Auditor::explained(const Request& request, const Answer& answer, Time now) const {
  const Account& account = accounts_[request.service];
  const Duration age = now - request.arrival;
  const bool ran_in_time = request.runs > 0 && age <= account.terms.timeout;
  if (answer.status != kOk && !answer.body.empty()) return false;
  switch (answer.status) {
    case kOk:
      if (request.errand == Errand::kEcho || request.errand == Errand::kAsk)
        return ran_in_time && answer.body == request.body;
      return ran_in_time && request.errand == Errand::kClaimWithoutWriting &&
             answer.body == std::string(request.body.size(), '\0');
    case kBadRequest:
      return ran_in_time && request.errand == Errand::kRefuse;
    case kKernelError:
      return ran_in_time && (request.errand == Errand::kForget || request.errand == Errand::kAsk);
    case kBusy:
      if (age == Duration::zero() && backlog_may_be_full(request, &request)) return true;
      // It made way for a more modest client's, which may have come in the same pass.
      if (request.runs < request.most_runs &&
          backlog_may_be_full(request, requests_.data() + requests_.size()))
        return true;
      return age > account.terms.timeout / 8 && request.runs < request.most_runs;
    case kNoHost:
      return request.runs == 0 && last_without_host_ >= request.arrival;
    case kHostLost:
      return last_loss_ >= request.arrival;
    case kTimedOut:
      return age > account.terms.timeout;
    case kTooLarge:
    case kDeadlinePassed:  // These clients send none.
      break;
  }
  return false;
}

/// Clients are not told when a request that has no reply ends, so those count until their timeout.
bool Auditor::backlog_may_be_full(const Request& request, const Request* end) const {
  const Service& terms = accounts_[request.service].terms;
  // Under overload, the last places are kept for modest clients.
  const unsigned kept = accounts_[request.service].has_been_full
                            ? std::max(terms.backlog / 8, std::min(terms.backlog / 2, 4U))
                            : 0;
  return terms.backlog - kept <= std::count_if(requests_.data(), end, [&](const Request& earlier) {
           return earlier.service == request.service && !earlier.status &&
                  request.arrival - earlier.arrival <= terms.timeout + kTick;
         });
}

void Auditor::close_books(const nf::Ledger& ledger) const {
  std::vector<nf::ServiceLedger> heard(accounts_.size());
  for (const Request& request : requests_) {
    nf::ServiceLedger& service = heard[request.service];
    ++service.requests;
    if (!request.status) {
      ++(request.errand == Errand::kNoReply && request.runs > 0 ? service.one_way : service.in_flight);
    } else if (request.status == kOk) {
      ++service.replies;
    } else {
      ++service.dropped[static_cast<nf::Drop>(static_cast<int>(*request.status) - 1)];
    }
  }
  const auto entries = [](const nf::ServiceLedger& service) {
    return std::tuple{service.requests, service.replies, service.one_way, service.in_flight,
                      service.dropped.counts};
  };
  if (!std::ranges::equal(heard, ledger.services, {}, entries, entries)) {
    throw Error{"the ledger differs from what the clients counted"};
  }
}

void Auditor::note_runs(std::size_t host) {
  for (std::size_t id = 0; id < requests_.size(); ++id) {
    Request& request = requests_[id];
    if (std::exchange(request.runs, runs_[id]) == runs_[id]) continue;
    if (request.runs > request.most_runs) throw Error{"request {} ran {} times", id, request.runs};
    request.ran_at = host;
  }
}

void Auditor::note_kernel_fault(std::size_t host) {
  for (Request& request : requests_) {
    if (request.ran_at == host) request.most_runs = request.runs;
  }
}

void Auditor::note_connection_ended(std::size_t host) {
  for (Request& request : requests_) {
    if (request.ran_at == host) request.ran_at.reset();
  }
}

}  // namespace margay::testing

#include "support/rig.hpp"

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/reader.hpp"
#include "edge/stream/connections.hpp"
#include "host/link/shm_link.hpp"

namespace margay::testing {
namespace {

constexpr std::size_t kIdAt = 8;

config::Config config_of(const std::vector<std::string>& services, const std::vector<std::string>& rings) {
  std::string text = R"(
version: 1
network: {address: 198.18.0.2/24}
hosts: [{name: a, link: shm, endpoint: a}, {name: b, link: shm, endpoint: b}]
services:
)";
  for (std::size_t i = 0; i < services.size(); ++i) {
    const char* framing = services[i].find("framing:") == std::string::npos ? "framing: margay, " : "";
    text += fmt::format("  - {{udp_port: {}, {}{}}}\n", i + 1, framing, services[i]);
  }
  text += "groups:\n  - lcore: 0\n    queue: 0\n    rings:\n";
  for (const std::string& keys : rings) text += fmt::format("      - {{{}}}\n", keys);
  return config::read_text(text, "/rig.yaml");
}

}  // namespace

std::string margay_request(std::uint64_t id, const std::string& body) {
  std::string datagram{"MG\1\0\0\0\0\0", kIdAt};
  return datagram.append(reinterpret_cast<const char*>(&id), sizeof id).append(body);
}

Answer parse_answer(const std::string& datagram) {
  if (!datagram.starts_with("MG\1\1")) throw Error{"{} is not a reply", in_quotes(datagram)};
  Answer answer{0, static_cast<framing::Status>(datagram[4]), datagram.substr(sizeof(framing::Header))};
  std::memcpy(&answer.id, &datagram[kIdAt], sizeof answer.id);
  return answer;
}

Rig::Rig(const std::vector<std::string>& services, const std::vector<std::string>& rings,
         const nf::MakePeer& make_peer, bool across_bus)
    : config_{config_of(services, rings)}, group_{config_, config_.groups.front(), edge_, make_peer} {
  hosts_.emplace_back(config_, 0, across_bus);
  if (std::ranges::any_of(config_.groups.front().rings,
                          [](const config::Rings& each) { return each.host == 1; })) {
    hosts_.emplace_back(config_, 1);
  }
  listeners_.tcp.resize(1);
  for (const config::Service& service : config_.services)
    listeners_.doors.emplace_back(config_.network, service);
  group_.take_connections(config_, config_.groups.front(), listeners_);
  group_.set_receiving(true);
}

void Rig::offer(std::size_t host_index, std::unique_ptr<nf::Link> link, bool flush) {
  SteppedHost& lender = host(host_index);
  lender.lend();
  if (!link) link = std::make_unique<nf::ShmLink>(lender.region().data(), lender.layout());
  channels_[host_index] =
      std::make_unique<nf::Channel>(std::move(link), lender.layout(), nf::Channel::Options{.flush = flush});
  places_[host_index] = std::vector<nf::ChannelHandoff::Place>(lender.workers());
  handoff(host_index).offer(*channels_[host_index], places_[host_index]);
}

void Rig::blame(std::size_t host_index, std::size_t service, nf::ChannelHandoff::Blame blame) {
  auto place = places_[host_index].begin();
  for (const config::Rings& rings : config_.groups.front().rings) {
    for (unsigned i = 0; rings.host == host_index && i < rings.count; ++i, ++place) {
      if (rings.service == service) place->blame = blame;
    }
  }
  handoff(host_index).has_blamed = true;
}

void Rig::connect(std::size_t host_index, std::unique_ptr<nf::Link> link, bool flush) {
  offer(host_index, std::move(link), flush);
  pass(kTick);
}

void Rig::order(std::size_t host_index, nf::ChannelHandoff::Order order) {
  handoff(host_index).order = order;
  pass(kTick);
}

std::uint64_t Rig::send(const std::string& body, std::size_t service, std::uint16_t flow) {
  return send_from({kClientAddress, flow}, body, service);
}

std::uint64_t Rig::send_from(const IpEndpoint& client, const std::string& body, std::size_t service) {
  edge_.deliver({client, config_.services[service].udp_port.value_or(0), margay_request(next_id_, body)});
  return next_id_++;
}

std::shared_ptr<StreamClient> Rig::open_stream(std::size_t service) {
  auto client = std::make_shared<StreamClient>();
  group_.connections_of(service).adopt(std::make_unique<MemoryStream>(client),
                                       std::get<nf::Door::Pass>(listeners_.doors[service].admit({})), now_);
  return client;
}

void Rig::pass(Duration elapsed) {
  group_.poll_once(now_ += elapsed);
  const auto balances = [](const nf::ServiceLedger& each) {
    return each.requests == each.replies + each.one_way + each.dropped.sum() + each.in_flight;
  };
  for (std::size_t i = 0; i < config_.services.size(); ++i) {
    const nf::ServiceLoad& load = ledger().loads[i];
    if (!balances(ledger().services[i]) || !balances(load.ticks)) throw Error{"the ledger does not balance"};
    for (const nf::PeerLedger& peer : load.peers) {
      if (peer.questions - peer.heard.sum() > ledger().services[i].in_flight + load.ticks.in_flight)
        throw Error{"a question has outlived its call"};
    }
  }
}

void Rig::settle(std::optional<std::size_t> stalled) {
  // A batch takes three passes, of which some find no worker busy.
  for (unsigned quiet = 0; quiet < 4; ++quiet) {
    pass();
    for (SteppedHost& each : hosts_) {
      for (std::size_t worker = 0; worker < each.workers(); ++worker) {
        if (&each == &host() && worker == stalled) continue;
        if (each.turn(worker) != detail::Turn::kIdle) quiet = 0;
      }
    }
  }
}

std::vector<Answer> Rig::take_answers() {
  std::vector<Answer> answers;
  for (const MemoryEdge::Packet& reply : edge_.take_replies()) answers.push_back(parse_answer(reply.payload));
  return answers;
}

}  // namespace margay::testing

#include "serve/wording.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>
#include <vector>

namespace margay::serve {
namespace {

using Phrase = std::pair<std::string_view, std::string_view>;

/// By how a key's path begins.
constexpr std::array<Phrase, 9> kOptionOfKey{{{"network", "--listen"},
                                              {"services[0].udp_port", "--listen"},
                                              {"services[0].tcp_port", "--listen"},
                                              {"services[0].max_request", "--max-request"},
                                              {"services[0].framing", "--framing"},
                                              {"services[0].args", "--arg"},
                                              {"hosts[0].backend", "--backend"},
                                              {"groups[0].rings", "--workers"},
                                              {"metrics", "--metrics"}}};

/// Where the programs themselves speak of those keys. tests/serve/test_refusals.py meets most of these.
constexpr std::array<Phrase, 7> kOptionInMessage{
    {{"cannot serve `metrics` on", "--metrics: cannot listen on"},
     {"`backend: cuda`", "--backend cuda"},
     {"`backend: cpu`", "--backend cpu"},
     {"or use the cpu backend", "or use --backend cpu"},
     {"`count` or `max_dpus`", "--workers"},
     {"fewer workers or smaller rings", "fewer --workers"},
     {"`kernel` names", "a plug-in is"}}};

/// Every place that a running program may name, in an order that a changed copy keeps.
std::vector<config::Location> locations_in(const config::Config& config) {
  std::vector<config::Location> all{config.network.where};
  for (const config::Host& host : config.hosts) all.push_back(host.where);
  for (const config::Service& service : config.services) {
    all.push_back(service.where);
    for (const auto& [name, argument] : service.args) all.push_back(argument.where);
  }
  for (const config::Group& group : config.groups) {
    all.push_back(group.where);
    for (const config::Rings& rings : group.rings) all.push_back(rings.where);
  }
  return all;
}

/// The length of the quoted text at the front, as `in_quotes` writes it.
std::size_t quoted_length(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2U : 1U;
  return std::min(at + 1, text.size());
}

}  // namespace

Wording Wording::for_options(const config::Config& served) {
  Wording wording;
  for (const auto& [key, option] : kOptionInMessage) wording.replacements_.emplace(key, option);
  for (const config::Location& where : locations_in(served)) wording.replacements_[where + ": "] = "";
  const config::Service& service = served.services.front();
  wording.replacements_[fmt::format("{}: service {}: ", service.where, service.name)] = "";
  wording.replacements_[fmt::format("cannot serve {} on ", service.name)] = "--listen: cannot listen on ";
  for (const auto& [name, argument] : service.args) wording.replacements_[argument.where] = "--arg";
  return wording;
}

Wording Wording::for_file(const config::Config& served, const config::Config& original) {
  Wording wording;
  const std::vector<config::Location> ours = locations_in(served);
  const std::vector<config::Location> theirs = locations_in(original);
  for (std::size_t i = 0; i < ours.size(); ++i) wording.replacements_.emplace(ours[i], theirs.at(i));
  return wording;
}

std::string Wording::operator()(std::string_view message) const {
  std::string reworded;
  while (!message.empty()) {
    // Quoted text is the user's own.
    std::size_t taken = message.front() == '"' ? quoted_length(message) : 1;
    std::string_view put = message.substr(0, taken);
    // Of the phrases that match, the longest sorts last. So line 12 is not taken for line 1.
    for (auto each = replacements_.lower_bound(std::string(1, message.front()));
         each != replacements_.end() && each->first.front() == message.front(); ++each) {
      if (!message.starts_with(each->first)) continue;
      taken = each->first.size();
      put = each->second;
    }
    reworded += put;
    message.remove_prefix(taken);
  }
  return reworded;
}

std::string name_the_option(std::string_view message) {
  const auto after_colon = [](std::string_view text) {
    const std::size_t colon = text.find(": ");
    return colon == std::string_view::npos ? text : text.substr(colon + 2);
  };
  const std::string_view from_key = after_colon(message);
  for (const auto& [key, option] : kOptionOfKey) {
    if (from_key.starts_with(key)) return fmt::format("{}: {}", option, after_colon(from_key));
  }
  return std::string{from_key};
}

}  // namespace margay::serve

#include <arpa/inet.h>
#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "base/program.hpp"
#include "peer.hpp"

namespace margay::bench {
namespace {

Duration from_seconds(double time) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>{time});
}

int run(int argc, char** argv) {
  CLI::App app{"The benchmarks' socket server and load generator.", "socket-peer"};
  app.require_subcommand(1);
  std::string address;
  std::uint16_t port = 0;
  const auto add_command = [&](const char* name, const char* purpose) {
    CLI::App* command = app.add_subcommand(name, purpose);
    command->add_option("address", address, "The server's")->required()->check(CLI::ValidIPV4);
    command->add_option("port", port, "The server's")->required();
    return command;
  };

  const std::map<std::string, Wait> waits{
      {"block", Wait::kBlock}, {"poll", Wait::kPoll}, {"yield", Wait::kYield}};
  Echo echo;
  std::string wait = "poll";
  std::string hop_wait = "poll";
  CLI::App* server = add_command("echo", "Echo datagrams until killed");
  server->add_option("--wait", wait, "What to do when idle")->check(CLI::IsMember(waits));
  server->add_flag("--sockperf", echo.sockperf, "Answer sockperf ping-pong");
  server->add_option("--hop-cpu", echo.hop_cpu, "Pass each burst through a thread on this CPU");
  server->add_option("--hop-wait", hop_wait, "What that does when idle")
      ->check(CLI::IsMember({"poll", "yield"}));
  bool tcp = false;
  server->add_flag("--tcp", tcp, "Serve connections instead");

  unsigned bytes = 64;
  double length = 1;
  double stall = 1;
  const auto add_load = [&](const char* name, const char* purpose, unsigned most_bytes) {
    CLI::App* command = add_command(name, purpose);
    command->add_option("--bytes", bytes, "Of each body")->check(CLI::Range(8U, most_bytes));
    command->add_option("--seconds", length, "Length of the run")->check(CLI::Range(0.01, 1e6));
    command->add_option("--stall-after", stall, "Seconds of silence that fail it")
        ->check(CLI::Range(0.01, 1e6));
    return command;
  };
  CLI::App* client = add_load("load", "Load an echo server, check every reply, and print JSON", kMostBytes);
  Flows flows;
  CLI::Option* count =
      client->add_option("--flows", flows.count, "Send this many from one socket, to a loopback address")
          ->check(CLI::Range(1, 1024));
  client->add_option("--window", flows.window, "Requests in flight in each")
      ->check(CLI::Range(1, 32))
      ->needs(count);

  const std::map<std::string, Protocol> protocols{
      {"margay", Protocol::kMargay}, {"raw", Protocol::kRaw}, {"redis", Protocol::kRedis}};
  std::string protocol;
  CLI::App* tcp_client = add_load("tcp-load", "The same over TCP", 8U << 20U);
  tcp_client->add_option("--protocol", protocol, "The server's")->required()->check(CLI::IsMember(protocols));
  tcp_client->add_option("--connections", flows.count, "How many")->required()->check(CLI::Range(1, 1000));
  tcp_client->add_option("--depth", flows.window, "Requests in flight on each")->check(CLI::Range(1, 4096));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const sockaddr_in where{AF_INET, htons(port), {inet_addr(address.c_str())}, {}};
  echo.wait = waits.at(wait);
  echo.hop_wait = waits.at(hop_wait);
  if (server->parsed()) (tcp ? serve_tcp : serve)(where, echo);
  const Load load{bytes, from_seconds(length), from_seconds(stall)};
  const Outcome outcome = tcp_client->parsed() ? generate_on_tcp(where, load, flows, protocols.at(protocol))
                          : flows.count > 0    ? generate_on_loopback(where, load, flows)
                                               : generate(where, load);
  fmt::print("{{\"replies\": {}, \"seconds\": {}, \"waited\": {}}}\n", outcome.replies,
             seconds(outcome.taken), seconds(outcome.waited));
  return 0;
}

}  // namespace
}  // namespace margay::bench

int main(int argc, char** argv) {
  return margay::run_program("socket-peer", [&] { return margay::bench::run(argc, argv); });
}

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

  unsigned bytes = 64;
  double length = 1;
  double stall = 1;
  CLI::App* client = add_command("load", "Load an echo server, check every reply, and print JSON");
  client->add_option("--bytes", bytes, "Of UDP payload")->check(CLI::Range(8U, kMostBytes));
  client->add_option("--seconds", length, "Length of the run")->check(CLI::Range(0.01, 1e6));
  client->add_option("--stall-after", stall, "Seconds of silence that fail it")->check(CLI::Range(0.01, 1e6));
  Flows flows;
  CLI::Option* count =
      client->add_option("--flows", flows.count, "Send this many from one socket, to a loopback address")
          ->check(CLI::Range(1, 1024));
  client->add_option("--window", flows.window, "Requests in flight in each")
      ->check(CLI::Range(1, 32))
      ->needs(count);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const sockaddr_in where{AF_INET, htons(port), {inet_addr(address.c_str())}, {}};
  echo.wait = waits.at(wait);
  echo.hop_wait = waits.at(hop_wait);
  if (server->parsed()) serve(where, echo);
  const Load load{bytes, from_seconds(length), from_seconds(stall)};
  const Outcome outcome = flows.count > 0 ? generate_on_loopback(where, load, flows) : generate(where, load);
  fmt::print("{{\"replies\": {}, \"seconds\": {}, \"waited\": {}}}\n", outcome.replies,
             seconds(outcome.taken), seconds(outcome.waited));
  return 0;
}

}  // namespace
}  // namespace margay::bench

int main(int argc, char** argv) {
  return margay::run_program("socket-peer", [&] { return margay::bench::run(argc, argv); });
}

#include "doctor/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <optional>
#include <thread>

#include "base/errors.hpp"
#include "base/handles.hpp"

namespace margay::doctor {
namespace {

constexpr std::size_t kMaxOutputBytes = std::size_t{1} << 20U;

/// A process that is killed if it has not ended when its owner goes.
class Child {
 public:
  Child(std::vector<std::string>& command, const FileDescriptor& output) {
    std::vector<char*> arguments(command.size() + 1);
    for (std::size_t index = 0; index < command.size(); ++index) arguments[index] = command[index].data();

    posix_spawn_file_actions_t actions{};
    posix_spawn_file_actions_init(&actions);
    const Owned<posix_spawn_file_actions_t, posix_spawn_file_actions_destroy> owner{&actions};
    int failure = posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
    if (failure == 0)
      failure = posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ);
    if (failure != 0) throw Error{"it cannot be started: {}", errno_text(failure)};
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (reaped_) return;
    kill(id_, SIGKILL);
    // A process that is stuck in a GPU driver outlives even this signal.
    static_cast<void>(wait_until(Clock::now() + std::chrono::seconds{1}));
  }

  /// Its wait status, if it ends in time.
  std::optional<int> wait_until(Time deadline) {
    int status = 0;
    while (waitpid(id_, &status, WNOHANG) == 0) {
      if (Clock::now() >= deadline) return std::nullopt;
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    reaped_ = true;
    return status;
  }

 private:
  pid_t id_ = 0;
  bool reaped_ = false;
};

/// Everything up to the end of the pipe, if that comes in time.
std::optional<std::string> read_until(const FileDescriptor& pipe, Time deadline) {
  std::string text;
  std::array<char, 4096> chunk{};
  while (text.size() <= kMaxOutputBytes) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd readable{.fd = pipe.get(), .events = POLLIN, .revents = 0};
    if (left <= 0 || checked(poll(&readable, 1, static_cast<int>(left)), "wait for it") == 0)
      return std::nullopt;
    const ssize_t bytes = checked(read(pipe.get(), chunk.data(), chunk.size()), "read its output");
    if (bytes == 0) return text;
    text.append(chunk.data(), static_cast<std::size_t>(bytes));
  }
  throw Error{"it printed more than {} bytes", kMaxOutputBytes};
}

}  // namespace

Exited run_child(std::vector<std::string> command, Duration limit) {
  const Time deadline = Clock::now() + limit;
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const FileDescriptor reading_end{ends[0]};
  // Our copy of the writing end closes at once, so that the pipe ends when the child does.
  Child child{command, FileDescriptor{ends[1]}};

  const std::optional<std::string> output = read_until(reading_end, deadline);
  const std::optional<int> status = output ? child.wait_until(deadline) : std::nullopt;
  if (!status) throw Error{"it did not finish within {:g} s", seconds(limit)};
  if (WIFSIGNALED(*status)) throw Killed{"it was ended by signal {}", WTERMSIG(*status)};
  return {*output, WEXITSTATUS(*status)};
}

std::string find_margay_host(const std::string& given) {
  if (!given.empty()) return given;
  std::error_code failure;
  const std::filesystem::path here = std::filesystem::read_symlink("/proc/self/exe", failure).parent_path();
  // Installed, and in the build tree.
  for (const auto& program : {here / "margay-host", here.parent_path() / "host_gpu/margay-host"}) {
    if (!failure && access(program.c_str(), X_OK) == 0) return program;
  }
  return "margay-host";
}

}  // namespace margay::doctor

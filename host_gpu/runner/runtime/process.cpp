#include "runner/runtime/process.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace margay::runtime {

Process::Process() {
  std::string program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("margay-model-runner");
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
          "make a socket for the model's runner");
  const FileDescriptor theirs{ends[1]};
  stream_.emplace(FileDescriptor{ends[0]}, std::stop_token{});

  // Were it ignored, as a parent may leave it, Linux would throw the exit status away.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  posix_spawn_file_actions_t storage;
  posix_spawn_file_actions_init(&storage);
  const Owned<posix_spawn_file_actions_t, posix_spawn_file_actions_destroy> actions{&storage};
  posix_spawn_file_actions_adddup2(actions.get(), theirs.get(), STDIN_FILENO);
  posix_spawn_file_actions_addclosefrom_np(actions.get(), STDERR_FILENO + 1);
  const std::array<char*, 2> arguments{program.data(), nullptr};
  if (const int cause =
          posix_spawn(&id_, program.c_str(), actions.get(), nullptr, arguments.data(), environ)) {
    throw UsageError{
        "cannot start {}: {}; it serves models, and comes with the Debian package margay-models, or with a "
        "build that has -Dmodels=enabled",
        in_quotes(program), errno_text(cause)};
  }
}

Process::~Process() {
  if (status_) return;
  kill(id_, SIGKILL);
  // A process that is stuck in a GPU driver outlives even that signal.
  status_by(Clock::now() + std::chrono::seconds{5});
}

std::optional<int> Process::status_by(Time deadline) {
  while (!status_) {
    if (int status = 0; waitpid(id_, &status, WNOHANG) == id_) return status_ = status;
    if (Clock::now() >= deadline) break;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  return status_;
}

std::string ending_text(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("was ended by a signal: {}{}", strsignal(WTERMSIG(status)),
                     WTERMSIG(status) == SIGKILL ? ", as when the machine runs out of memory" : "");
}

}  // namespace margay::runtime

#include "runtime/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <optional>
#include <string_view>
#include <system_error>

#include "base/mutex.h"

namespace serried::jit {

Finished run_process(const std::vector<std::string>& command) {
  std::vector<const char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& argument : command) arguments.push_back(argument.c_str());
  arguments.push_back(nullptr);
  std::vector<const char*> variables{"LC_ALL=C"};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("LC_ALL=")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);

  // A child that another thread forked would keep the pipe open.
  std::optional<ForkDelay> delay(std::in_place);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, const_cast<char**>(arguments.data()),
                   const_cast<char**>(variables.data()));
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  delay.reset();

  std::string output;
  std::array<char, 4096> piece{};
  while (const ssize_t size = TEMP_FAILURE_RETRY(read(ends[0], piece.data(), piece.size()))) {
    if (size < 0) break;
    output.append(piece.data(), size);
  }
  close(ends[0]);
  if (error != 0) throw std::system_error(error, std::generic_category());
  int status = 0;  // stays so if the caller's program ignores SIGCHLD
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  return {status == 0, output};
}

}  // namespace serried::jit

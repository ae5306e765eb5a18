#include "runtime/cpu/host_compiler.h"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "base/mutex.h"
#include "runtime/cpu/vector_units.h"
#include "runtime/disk_cache.h"
#include "runtime/shared_library.h"
#include "runtime/sources.h"

namespace serried::cpu {
namespace {

struct Finished {
  bool succeeded;
  std::string output;  ///< Includes its errors, which are in English.
};

/// Runs `command[0]` from the PATH, with no shell. Throws std::system_error if it cannot start.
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
  std::array<char, 4096> buffer{};
  while (const ssize_t size = TEMP_FAILURE_RETRY(read(ends[0], buffer.data(), buffer.size()))) {
    if (size < 0) break;
    output.append(buffer.data(), size);
  }
  close(ends[0]);
  if (error != 0) throw std::system_error(error, std::generic_category());
  int status = 0;  // stays so if the caller's program ignores SIGCHLD
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  return {status == 0, output};
}

namespace fs = std::filesystem;
using Command = std::vector<std::string>;

/// A private folder, which goes away with all that is in it.
class TempFolder {
 public:
  TempFolder() {
    const char* base = std::getenv("TMPDIR");
    std::string pattern = message(base != nullptr && *base != 0 ? base : "/tmp", "/serried-XXXXXX");
    if (mkdtemp(pattern.data()) == nullptr) refuse(pattern);
    folder_ = pattern;
  }
  ~TempFolder() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  [[nodiscard]] std::string path(std::string_view name) const { return folder_ / name; }

  void write(std::string_view name, std::string_view bytes) const {
    std::error_code ignored;
    fs::create_directories(fs::path(path(name)).parent_path(), ignored);
    if (!(std::ofstream(path(name), std::ios::binary) << bytes << std::flush)) refuse(path(name));
  }

 private:
  [[noreturn]] static void refuse(const std::string& path) {
    fail<RuntimeError>("compiling needs a temporary folder, but ", path,
                       " cannot be written; set TMPDIR to another");
  }

  fs::path folder_;
};

/// CXX may hold several words, as in "ccache g++".
Command compiler() {
  const char* chosen = std::getenv("CXX");
  std::istringstream words(chosen != nullptr ? chosen : "");
  const Command command(std::istream_iterator<std::string>(words), {});
  return command.empty() ? Command{"c++"} : command;
}

Finished run_compiler(const Command& arguments) {
  Command command = compiler();
  command.insert(command.end(), arguments.begin(), arguments.end());
  try {
    return run_process(command);
  } catch (const std::system_error& error) {
    fail<RuntimeError>("custom updates on the CPU need a C++ compiler, and '", command[0],
                       "' could not be run (", error.what(),
                       "); install g++ 12 or clang 14 or later, as with `apt install g++`, or set "
                       "CXX to one");
  }
}

Command options() {
  // As for the library itself, nothing may change a result. Signed integers wrap, as on a GPU.
  // A plain char is signed, as on x86.
  Command options{"-std=c++20",
                  "-O3",
                  "-ffp-contract=off",
                  "-fno-math-errno",
                  "-fno-trapping-math",
                  "-fwrapv",
                  "-fsigned-char",
                  "-fno-strict-aliasing",
                  "-fno-exceptions",
                  "-w",
                  "-fPIC",
                  "-shared",
                  "-fvisibility=hidden"};
  const std::string unit = vector_units().front();
  if (unit == "AVX3") options.emplace_back("-march=x86-64-v4");
  if (unit == "AVX2") options.emplace_back("-march=x86-64-v3");
  return options;
}

std::string build(const std::string& source, Command arguments, const TempFolder& folder) {
  for (const jit::SourceFile& file : jit::embedded_sources()) {
    if (!std::string_view(file.name).ends_with(".cuh")) folder.write(file.name, file.text);
  }
  folder.write("update.cpp", source);
  const std::string built = folder.path("built.so");
  arguments.insert(arguments.end(),
                   {"-I", folder.path(""), folder.path("update.cpp"), "-o", built});
  const Finished finished = run_compiler(arguments);
  if (!finished.succeeded || !fs::exists(built))
    fail<jit::Rejected>(describe_host_compiler(), " could not compile the update:\n",
                        finished.output);
  return message(std::ifstream(built, std::ios::binary).rdbuf());
}

}  // namespace

std::string describe_host_compiler() {
  const std::string version = run_compiler({"--version"}).output;
  std::string description;
  for (const std::string& word : compiler()) description += word + ' ';
  return message(description, '(', version.substr(0, version.find('\n')), ')');
}

void* compile_function(const std::string& source, const char* symbol) {
  const Command arguments = options();
  // The key leaves the compiler out, so that cached code runs where there is none.
  std::string key = message("glibc ", gnu_get_libc_version(), ' ', vector_units().front());
  for (const std::string& option : arguments) key.append(" ").append(option);
  key.append("\n").append(source);

  const TempFolder folder;
  folder.write("update.so", jit::cached(key, [&] { return build(source, arguments, folder); }));
  const ForkDelay delay;  // the loader has locks too
  void* library = dlopen(folder.path("update.so").c_str(), RTLD_NOW);
  if (library == nullptr) {
    fail<RuntimeError>("the compiled update cannot be loaded (", dlerror(),
                       "); TMPDIR must be a folder that code may run from");
  }
  return jit::find_symbol<void*>(library, symbol);
}

}  // namespace serried::cpu

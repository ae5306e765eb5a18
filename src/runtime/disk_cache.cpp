#include "runtime/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <optional>

#include "base/message.h"
#include "runtime/sources.h"

namespace serried::jit {
namespace {

namespace fs = std::filesystem;

std::string digest(std::string_view bytes) {
  return message(std::hex, std::hash<std::string_view>{}(bytes));
}

// An entry is the digest of its code, its key and the code. Holding the key makes two keys with the
// same digest harmless.
std::string header(std::string_view key, std::string_view code) {
  return message(digest(code), '\n', key, '\0');
}

std::optional<std::string> load(std::string_view key) {
  const std::string entry =
      message(std::ifstream(cache_folder() / digest(key), std::ios::binary).rdbuf());
  std::string code = entry.substr(entry.find('\0') + 1);
  if (!entry.starts_with(header(key, code))) return std::nullopt;
  return code;
}

void store(std::string_view key, std::string_view code) {
  // Write, then rename, so that a reader never sees half an entry.
  std::string draft = cache_folder() / "draft-XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) return;
  const std::string entry = header(key, code).append(code);
  const bool whole = write(file, entry.data(), entry.size()) == std::ssize(entry);
  close(file);
  std::error_code ignored;
  if (whole) fs::rename(draft, cache_folder() / digest(key), ignored);
  fs::remove(draft, ignored);
}

}  // namespace

fs::path cache_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return fs::path(value == nullptr ? "" : value);
  };
  if (fs::path chosen = variable("SERRIED_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const fs::path base = variable("XDG_CACHE_HOME"); !base.empty()) return base / "serried";
  if (const fs::path home = variable("HOME"); !home.empty()) return home / ".cache" / "serried";
  return {};
}

std::string prepare_cache_folder() {
  const fs::path folder = cache_folder();
  if (folder.empty()) return "neither SERRIED_CACHE_DIR nor HOME is set";
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error) return error.message();
  // Entries are run as code, so nobody else may be able to write them.
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0 || status.st_uid != geteuid() ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return "other users can write to it";
  }
  return {};
}

std::string cached(std::string_view key, const std::function<std::string()>& compile) {
  if (!prepare_cache_folder().empty()) return compile();
  const std::string whole_key = message(embedded_digest(), ' ', key);
  if (std::optional<std::string> code = load(whole_key)) return *std::move(code);
  std::string code = compile();
  store(whole_key, code);
  return code;
}

}  // namespace serried::jit

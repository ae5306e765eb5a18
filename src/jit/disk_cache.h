// Compiled code on disk. The cache only ever saves time: a missing, damaged or unwritable entry
// means compiling again.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace serried::jit {

/// $SERRIED_CACHE_DIR, else $XDG_CACHE_HOME/serried, else ~/.cache/serried.
std::filesystem::path cache_folder();

/// Creates the folder. Empty if it can be used, else the reason why not.
std::string prepare_cache_folder();

/// `key` must hold everything that the code depends on.
std::optional<std::string> load(std::string_view key);
void store(std::string_view key, std::string_view code);

}  // namespace serried::jit

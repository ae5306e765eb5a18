// Compiled code on disk. The cache only ever saves time: a missing, damaged or unwritable entry
// means compiling again.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace serried::jit {

/// $SERRIED_CACHE_DIR, else $XDG_CACHE_HOME/serried, else ~/.cache/serried.
std::filesystem::path cache_folder();

/// Creates the folder. Empty if it can be used, else the reason why not.
std::string prepare_cache_folder();

/// What `compile` gives, or gave earlier. `key` must hold everything that the code depends on, but
/// for the embedded sources.
std::string cached(std::string_view key, const std::function<std::string()>& compile);

}  // namespace serried::jit

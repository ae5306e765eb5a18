#include "runtime/cuda/compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "runtime/cuda/driver.h"
#include "runtime/disk_cache.h"
#include "runtime/sources.h"

namespace serried::cuda {
namespace {

struct Nvrtc {
  void* library;

  SERRIED_SYMBOL(nvrtcAddNameExpression);
  SERRIED_SYMBOL(nvrtcCompileProgram);
  SERRIED_SYMBOL(nvrtcCreateProgram);
  SERRIED_SYMBOL(nvrtcDestroyProgram);
  SERRIED_SYMBOL(nvrtcGetCUBIN);
  SERRIED_SYMBOL(nvrtcGetCUBINSize);
  SERRIED_SYMBOL(nvrtcGetErrorString);
  SERRIED_SYMBOL(nvrtcGetLoweredName);
  SERRIED_SYMBOL(nvrtcGetNumSupportedArchs);
  SERRIED_SYMBOL(nvrtcGetPTX);
  SERRIED_SYMBOL(nvrtcGetPTXSize);
  SERRIED_SYMBOL(nvrtcGetProgramLog);
  SERRIED_SYMBOL(nvrtcGetProgramLogSize);
  SERRIED_SYMBOL(nvrtcGetSupportedArchs);
  SERRIED_SYMBOL(nvrtcVersion);
};

constexpr int kOldestMajor = 12;
constexpr int kNewestMajor = 13;

std::atomic<void (*)(int)> nvrtc_loader = nullptr;

/// A driver cannot load code from a later major version of CUDA.
int newest_usable_major() {
  try {
    return std::min(driver_version() / 1000, kNewestMajor);
  } catch (const RuntimeError&) {
    return kNewestMajor;  // no driver: the code is only compiled
  }
}

void* open_nvrtc(int flags) {
  for (int major = newest_usable_major(); major >= kOldestMajor; --major) {
    if (void* library = dlopen(message("libnvrtc.so.", major).c_str(), RTLD_NOW | flags)) {
      return library;
    }
  }
  return nullptr;
}

const Nvrtc& nvrtc() {
  static const Nvrtc api = [] {
    void* library = open_nvrtc(RTLD_NOLOAD);  // the one that the framework already uses
    if (library == nullptr) library = open_nvrtc(0);
    if (auto* load = nvrtc_loader.load(); library == nullptr && load != nullptr) {
      load(newest_usable_major());
      library = open_nvrtc(RTLD_NOLOAD);
    }
    if (library == nullptr) {
      fail<RuntimeError>("GPU kernels need NVRTC, and libnvrtc.so.", newest_usable_major(),
                         " was not found; install serried[cuda", newest_usable_major(),
                         "] or that CUDA toolkit");
    }
    return Nvrtc{library};
  }();
  return api;
}

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS)
    fail<RuntimeError>("NVRTC failed: ", nvrtc().nvrtcGetErrorString(result));
}

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor));
  return message(major, '.', minor);
}

/// Returns the kernels' symbols, one to a line, and then the image.
std::string run_nvrtc(const Program& program, const std::vector<const char*>& options,
                      bool as_ptx) {
  const Nvrtc& api = nvrtc();
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const jit::SourceFile& file : jit::embedded_sources()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtcProgram handle = nullptr;
  check(api.nvrtcCreateProgram(
      &handle, message("#include \"", program.header, "\"\n", program.source).c_str(), "serried.cu",
      static_cast<int>(names.size()), texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(
      &handle, api.nvrtcDestroyProgram);
  for (const std::string& kernel : program.kernels) {
    check(api.nvrtcAddNameExpression(handle, kernel.c_str()));
  }

  std::size_t size = 0;
  if (api.nvrtcCompileProgram(handle, static_cast<int>(options.size()), options.data()) !=
      NVRTC_SUCCESS) {
    check(api.nvrtcGetProgramLogSize(handle, &size));
    std::string log(size, '\0');
    check(api.nvrtcGetProgramLog(handle, log.data()));
    fail<jit::Rejected>("NVRTC ", nvrtc_version(), " could not compile ",
                        program.kernels.empty() ? program.header : program.kernels.front(), ":\n",
                        log);
  }

  std::string code;
  for (const std::string& kernel : program.kernels) {
    const char* symbol = nullptr;
    check(api.nvrtcGetLoweredName(handle, kernel.c_str(), &symbol));
    code.append(symbol).push_back('\n');
  }
  check((as_ptx ? api.nvrtcGetPTXSize : api.nvrtcGetCUBINSize)(handle, &size));
  code.resize(code.size() + size);
  check((as_ptx ? api.nvrtcGetPTX : api.nvrtcGetCUBIN)(handle, code.data() + code.size() - size));
  return code;
}

}  // namespace

CodeTarget best_target(int architecture) {
  int count = 0;
  check(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtc().nvrtcGetSupportedArchs(known.data()));
  const auto is_known = [&](int wanted) { return std::ranges::count(known, wanted) > 0; };
  if (is_known(architecture)) return {architecture};
  // The first of a major version runs on all the others, and its PTX on all later versions.
  const int own_major = architecture - architecture % 10;
  for (int first = own_major; first > 0; first -= 10) {
    if (is_known(first)) return {first, first != own_major};
  }
  fail<RuntimeError>("NVRTC ", nvrtc_version(), " cannot compile for sm_", architecture);
}

Binary compile(const Program& program, CodeTarget target) {
  const std::string machine =
      message("--gpu-architecture=", target.as_ptx ? "compute_" : "sm_", target.architecture);
  // A fused multiply-add rounds differently, so only the source may ask for one.
  std::vector<const char*> options{machine.c_str(), "--std=c++20", "--fmad=false",
                                   "--device-as-default-execution-space"};
  if (target.as_ptx) options.push_back("-DSERRIED_AS_PTX");
  std::string key = message("nvrtc ", nvrtc_version(), ' ', program.header);
  for (const char* option : options) key.append(" ").append(option);
  for (const std::string& kernel : program.kernels) key.append(" ").append(kernel);
  key.append("\n").append(program.source);
  const std::string code =
      jit::cached(key, [&] { return run_nvrtc(program, options, target.as_ptx); });

  Binary binary;
  std::size_t at = 0;
  while (binary.symbols.size() < program.kernels.size()) {
    binary.symbols.push_back(code.substr(at, code.find('\n', at) - at));
    at += binary.symbols.back().size() + 1;
  }
  binary.image = code.substr(at);
  return binary;
}

void set_nvrtc_loader(void (*load)(int newest_major)) { nvrtc_loader = load; }

std::string describe_nvrtc() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(nvrtc().nvrtcVersion), &found);
  return message(nvrtc_version(), " (", found.dli_fname, ")");
}

}  // namespace serried::cuda

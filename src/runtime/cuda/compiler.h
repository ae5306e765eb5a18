// From embedded kernel sources to machine code, through NVRTC and the disk cache. Needs no GPU.
#pragma once

#include <string>
#include <vector>

namespace serried::cuda {

/// Kernels that are compiled together.
struct Program {
  std::string header;                ///< An embedded file.
  std::vector<std::string> kernels;  ///< C++ expressions that name kernels in it.
  std::string source{};              ///< Generated text that follows the header.
};

struct Binary {
  std::vector<std::string> symbols;  ///< One for each of the program's kernels.
  std::string image;                 ///< A cubin, or PTX.
};

struct CodeTarget {
  int architecture;     ///< 90 for sm_90.
  bool as_ptx = false;  ///< The driver then compiles it for any GPU from that architecture on.
};

/// Gives the best target that this NVRTC can compile for a GPU of that architecture.
CodeTarget best_target(int architecture);

/// Throws jit::Rejected if the source is wrong. Holds no lock, so threads can compile side by side.
Binary compile(const Program& program, CodeTarget target);

/// `load` is called if NVRTC is not on the loader's path, and should load one of at most that major
/// version into the process.
void set_nvrtc_loader(void (*load)(int newest_major));

/// Gives NVRTC's version and file. Throws RuntimeError with the reason if there is none.
std::string describe_nvrtc();

}  // namespace serried::cuda

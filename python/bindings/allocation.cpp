#include "bindings/allocation.h"

#include <nanobind/ndarray.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <memory>
#include <tuple>

#include "base/dims.h"
#include "bindings/array.h"

namespace serried::python {
namespace {

/// Less is quicker to fill than to map.
constexpr std::size_t kLeastMappedBytes = std::size_t{1} << 19;
constexpr std::size_t kOnesFileBytes = std::size_t{1} << 24;

struct Pages {
  explicit Pages(std::size_t size)
      : bytes(size),
        first(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (first == MAP_FAILED) refuse();
  }
  ~Pages() { munmap(first, bytes); }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  /// From `at` on, they show the start of `file`.
  void map(int file, std::size_t at, int sharing) const {
    if (mmap(static_cast<char*>(first) + at, std::min(bytes - at, kOnesFileBytes),
             PROT_READ | PROT_WRITE, sharing | MAP_FIXED, file, 0) == MAP_FAILED)
      refuse();
  }

  [[noreturn]] void refuse() const { fail<MemoryError>("no room for ", bytes, " bytes"); }

  std::size_t bytes;
  void* first;
};

ino_t inode_of(int file) {
  struct stat status{};
  return fstat(file, &status) == 0 ? status.st_ino : 0;
}

/// The system has pages of zeros to offer. Those of ones are private copies of this file's. A
/// daemon may close its descriptor, and open another file under that number.
int ones_file() {
  static int file = -1;
  static ino_t inode = 0;
  if (inode != 0 && inode_of(file) == inode) return file;
  const Pages pages(kOnesFileBytes);
  const int made = memfd_create("serried", MFD_CLOEXEC);
  if (ftruncate(made, kOnesFileBytes) != 0) pages.refuse();
  pages.map(made, 0, MAP_SHARED);
  std::memset(pages.first, static_cast<int>(Blank::minus_ones), kOnesFileBytes);
  inode = inode_of(made);
  return file = made;
}

}  // namespace

nb::object new_array(const Library& library, const TensorSpec& spec, Device device) {
  static auto& allocators = *new std::map<std::tuple<Library::Kind, DType, int>, nb::handle>;
  const int index = device.is_cuda() ? device.index : -1;
  nb::handle& allocator = allocators[{library.kind, spec.dtype, index}];
  if (!allocator)
    allocator = library.adapter.attr("allocator")(info(spec.dtype).name, index).release();
  try {
    return allocator(as_tuple(spec.shape));
  } catch (const nb::python_error& error) {
    // On the CPU, PyTorch has no special type for it.
    const bool on_host = !device.is_cuda() && error.matches(PyExc_RuntimeError);
    if (on_host || error.matches(library.adapter.attr("out_of_memory")))
      fail<MemoryError>(reason(error));
    throw;
  }
}

nb::object new_blank_array(const Library& library, const TensorSpec& spec, Blank blank) {
  const auto bytes = static_cast<std::size_t>(product(spec.shape) * info(spec.dtype).bytes);
  if (bytes < kLeastMappedBytes) {
    nb::object array = new_array(library, spec, Device::cpu());
    if (bytes > 0)
      std::memset(import_array(array, "the result").tensor.data, static_cast<int>(blank), bytes);
    return array;
  }
  auto pages = std::make_unique<Pages>(bytes);
  madvise(pages->first, bytes, MADV_NOHUGEPAGE);
  for (std::size_t at = 0; blank == Blank::minus_ones && at < bytes; at += kOnesFileBytes)
    pages->map(ones_file(), at, MAP_PRIVATE);
  void* first = pages->first;
  const nb::capsule owner(pages.release(),
                          [](void* held) noexcept { delete static_cast<Pages*>(held); });
  return library.adapter.attr("over_bytes")(
      nb::ndarray<nb::numpy, std::uint8_t>(first, {bytes}, owner), info(spec.dtype).name,
      as_tuple(spec.shape));
}

}  // namespace serried::python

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
#include "base/table.h"
#include "bindings/array.h"
#include "rows/cpu/spans.h"

namespace serried::python {
namespace {

/// Less is quicker to fill than to map.
constexpr std::size_t kLeastMappedBytes = std::size_t{1} << 19;
constexpr std::size_t kOnesFileBytes = std::size_t{1} << 24;

using Pages = cpu::Zeroed<char>;

/// From `at` on, the pages show the start of `file`.
void map_file(const Pages& pages, int file, std::size_t at, int sharing) {
  const std::size_t bytes = std::min(pages.get_deleter().mapped_bytes - at, kOnesFileBytes);
  if (mmap(&pages[at], bytes, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, file, 0) == MAP_FAILED)
    fail<MemoryError>("no room for ", bytes, " bytes");
}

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
  const Pages pages = cpu::mapped<char>(kOnesFileBytes);
  const int made = memfd_create("serried", MFD_CLOEXEC);
  if (ftruncate(made, kOnesFileBytes) != 0)
    fail<MemoryError>("no room for ", kOnesFileBytes, " bytes");
  map_file(pages, made, 0, MAP_SHARED);
  std::memset(pages.get(), static_cast<int>(Blank::minus_ones), kOnesFileBytes);
  inode = inode_of(made);
  return file = made;
}

/// A library's ways to new arrays of one dtype on one device. They are kept for good.
struct Allocator {
  nb::handle usual;
  nb::handle quick;  ///< May be null.
  nb::handle quick_dtype;
};

const Allocator& allocator_of(const Library& library, DType dtype, Device device) {
  static auto& allocators = *new std::map<std::tuple<Library::Kind, DType, int>, Allocator>;
  const int index = device.is_cuda() ? device.index : -1;
  Allocator& allocator = allocators[{library.kind, dtype, index}];
  if (allocator.usual) return allocator;
  const char* name = info(dtype).name;
  if (const nb::object quick = library.adapter.attr("quick_allocator")(name, index);
      !quick.is_none()) {
    allocator.quick_dtype = nb::object(quick[1]).release();
    allocator.quick = nb::object(quick[0]).release();
  }
  allocator.usual = library.adapter.attr("allocator")(name, index).release();
  return allocator;
}

nb::object allocate(const Library& library, const TensorSpec& spec, Device device, bool quickly) {
  const Allocator& allocator = allocator_of(library, spec.dtype, device);
  try {
    if (!quickly) return allocator.usual(as_tuple(spec.shape));
    const Dims strides = Tensor::contiguous(nullptr, spec.dtype, spec.shape).strides;
    return allocator.quick(as_tuple(spec.shape), as_tuple(strides), allocator.quick_dtype);
  } catch (const nb::python_error& error) {
    // On the CPU, PyTorch has no special type for it.
    const bool on_host = !device.is_cuda() && error.matches(PyExc_RuntimeError);
    if (on_host || error.matches(library.adapter.attr("out_of_memory")))
      fail<MemoryError>(reason(error));
    throw;
  }
}

}  // namespace

nb::object new_array(const Library& library, const TensorSpec& spec, Device device) {
  const auto is_positive = [](std::int64_t size) { return size > 0; };
  // An empty array keeps the strides that its library would give it.
  const bool quickly = allocator_of(library, spec.dtype, device).quick &&
                       std::ranges::all_of(spec.shape, is_positive) &&
                       (!device.is_cuda() || nb::cast<int>(library.current_gpu()) == device.index);
  return allocate(library, spec, device, quickly);
}

void ask_for_huge_pages(const Tensor& array) {
  constexpr std::int64_t kHugePage = 1 << 21;
  const std::int64_t first = (address_of(array.data) + kHugePage - 1) & -kHugePage;
  const std::int64_t end =
      (address_of(array.data) + array.size() * info(array.dtype).bytes) & -kHugePage;
  if (end > first + kHugePage) madvise(pointer_to(first), end - first, MADV_HUGEPAGE);
}

nb::object new_blank_array(const Library& library, const TensorSpec& spec, Blank blank) {
  const auto bytes = static_cast<std::size_t>(product(spec.shape) * info(spec.dtype).bytes);
  if (bytes < kLeastMappedBytes) {
    nb::object array = new_array(library, spec, Device::cpu());
    if (bytes > 0)
      std::memset(import_array(array, "the result").tensor.data, static_cast<int>(blank), bytes);
    return array;
  }
  auto pages = std::make_unique<Pages>(cpu::mapped<char>(bytes));
  void* first = pages->get();
  madvise(first, bytes, MADV_NOHUGEPAGE);
  for (std::size_t at = 0; blank == Blank::minus_ones && at < bytes; at += kOnesFileBytes)
    map_file(*pages, ones_file(), at, MAP_PRIVATE);
  const nb::capsule owner(pages.release(),
                          [](void* held) noexcept { delete static_cast<Pages*>(held); });
  return library.adapter.attr("over_bytes")(
      nb::ndarray<nb::numpy, std::uint8_t>(first, {bytes}, owner), info(spec.dtype).name,
      as_tuple(spec.shape));
}

}  // namespace serried::python

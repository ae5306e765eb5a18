// The part of XLA's foreign function interface that the handler uses. That is a stable binary
// interface, and declaring it here keeps JAX out of the build. test_abi.py holds these structs
// against jaxlib's header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace serried::python::xla::abi {

// NOLINTBEGIN(performance-enum-size): XLA fixes the sizes
enum class ElementType : int {
  pred = 1,
  s8 = 2,
  s16 = 3,
  s32 = 4,
  s64 = 5,
  u8 = 6,
  u16 = 7,
  u32 = 8,
  u64 = 9,
  f16 = 10,
  f32 = 11,
  f64 = 12,
  c64 = 15,
  bf16 = 16,
  c128 = 18,
  f8e5m2 = 19,
  f8e4m3fn = 20,
};
enum class AttributeType : int { array = 1, scalar = 3, string = 4 };
enum class ExtensionType : int { metadata = 1 };
enum class ErrorCode : int { invalid_argument = 3, resource_exhausted = 8, internal = 13 };
// NOLINTEND(performance-enum-size)

struct Error;
struct Invocation;

struct Extension {
  std::size_t struct_size;
  ExtensionType type;
  Extension* next;
};

/// How most structs start.
template <class Whole>
struct Header {
  std::size_t struct_size = sizeof(Whole);
  Extension* extension = nullptr;
};

struct Version {
  Header<Version> header;
  int major = 0;
  int minor = 1;
};

struct Metadata {
  std::size_t struct_size;
  Version version;
  std::uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

struct Buffer {
  Header<Buffer> header;
  ElementType type;
  void* data;
  std::int64_t rank;
  const std::int64_t* shape;
};

struct Buffers {
  Header<Buffers> header;
  std::int64_t size;
  const int* kinds;
  const Buffer* const* each;
};

struct String {
  const char* data;
  std::size_t size;
};

struct Number {
  ElementType type;
  const void* data;
};

struct Numbers {
  ElementType type;
  std::size_t size;
  const void* data;
};

struct Attributes {
  Header<Attributes> header;
  std::int64_t size;
  const AttributeType* types;
  const String* const* names;  ///< Sorted.
  const void* const* values;
};

struct CreateError {
  Header<CreateError> header;
  const char* message;
  ErrorCode code;
};

struct DestroyError {
  Header<DestroyError> header;
  Error* error;
};

struct GetStream {
  Header<GetStream> header;
  Invocation* invocation;
  void* stream;
};

struct GetDevice {
  Header<GetDevice> header;
  Invocation* invocation;
  std::int32_t ordinal;
};

struct Allocate {
  Header<Allocate> header;
  Invocation* invocation;
  std::size_t size;
  std::size_t alignment;
  void* data;
};

struct Free {
  Header<Free> header;
  Invocation* invocation;
  std::size_t size;
  void* data;
};

struct Api {
  template <std::size_t kCount>
  struct Unused {
    void* entries[kCount];  // NOLINT(*-avoid-c-arrays)
  };

  Header<Api> header;
  Version version;
  Unused<1> internal;
  Error* (*create_error)(CreateError*);
  Unused<1> error_details;
  void (*destroy_error)(DestroyError*);
  Unused<1> registration;
  Error* (*get_stream)(GetStream*);
  Unused<4> types_and_state;
  Error* (*allocate)(Allocate*);
  Error* (*free)(Free*);
  Unused<6> threads_and_futures;
  Error* (*get_device)(GetDevice*);
};

struct CallFrame {
  Header<CallFrame> header;
  const Api* api;
  Invocation* invocation;
  int stage;
  Buffers inputs;
  Buffers outputs;
  Attributes attributes;
};

}  // namespace serried::python::xla::abi

# Writes into the C++ source OUTPUT the kernels under ROOT, the CPU's loop around an update's code,
# and all that those include.
cmake_minimum_required(VERSION 3.24)
file(GLOB_RECURSE waiting RELATIVE ${ROOT}/src ${ROOT}/src/*.cuh)
list(APPEND waiting ops/update/cpu/strip_loop.h)
set(written "")
set(entries "")
while(waiting)
  list(POP_FRONT waiting name)
  if(name IN_LIST written)
    continue()
  endif()
  list(APPEND written ${name})
  if(name MATCHES "^serried/")
    file(READ ${ROOT}/include/${name} text)
  else()
    file(READ ${ROOT}/src/${name} text)
  endif()
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  string(REGEX MATCHALL "#include \"[^\"]+" included "${text}")
  list(TRANSFORM included REPLACE "#include \"" "")
  list(APPEND waiting ${included})
endwhile()
string(SHA256 digest "${entries}")
file(WRITE "${OUTPUT}" "#include \"runtime/sources.h\"
namespace serried::jit {
static const SourceFile kFiles[] = {\n${entries}};
std::span<const SourceFile> embedded_sources() { return kFiles; }
const char* embedded_digest() { return \"${digest}\"; }
}
")

# Writes the files listed in FILES, relative to ROOT, into the C++ source OUTPUT.
set(entries "")
foreach(file IN LISTS FILES)
  file(READ "${ROOT}/${file}" text)
  string(REGEX REPLACE "^(src|include)/" "" name "${file}")
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
string(SHA256 digest "${entries}")
file(WRITE "${OUTPUT}" "#include \"jit/sources.h\"
namespace serried::jit {
static const SourceFile kFiles[] = {\n${entries}};
std::span<const SourceFile> embedded_sources() { return kFiles; }
const char* embedded_digest() { return \"${digest}\"; }
}
")

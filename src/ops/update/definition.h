// An Update before it meets any tensor: its code, and what each name in it is.
#pragma once

#include <bitset>
#include <map>
#include <memory>
#include <span>

#include "base/mutex.h"
#include "ops/update/code.h"
#include "serried/update.h"

namespace serried::update {

/// The limit on reads, writes and reduces together, each of which takes a bit in a word. Params and
/// arrays each have it too.
constexpr int kMostNames = 48;

/// A bit for each name. The last two may be a seed and a counter.
using NameSet = std::bitset<3 * kMostNames + 2>;

struct BodySource;

struct Name {
  /// Names are kept in the order of their kinds.
  enum class Kind : unsigned char { read, write, reduce, array, mutable_array, param };

  std::string text;
  Kind kind;
  std::string reducer{};  ///< As the user spelled it.

  /// fmin and fmax are min and max, once their NaNs are dropped.
  [[nodiscard]] std::string_view plain_reducer() const {
    return std::string_view(reducer).substr(reducer.size() - 3);
  }
  [[nodiscard]] bool is_output() const {
    return kind == Kind::write || kind == Kind::reduce || kind == Kind::mutable_array;
  }
};

struct ParamSpec {
  int name;
  std::optional<DType> dtype;
  bool keys_draws;  ///< The seed or the counter, which are any 64 bits.

  [[nodiscard]] bool is_real() const { return !dtype || is_floating(*dtype); }
};

class Definition {
 public:
  Definition(std::string text, const UpdateNames& declared, Rounding rounding = Rounding::nearest);

  /// The position of a name, or -1.
  [[nodiscard]] int find(std::string_view name) const;
  /// Whether token `i` calls this function, which no declared name hides.
  [[nodiscard]] bool calls(std::size_t i, std::string_view function) const;
  /// Whether token `i` calls uniform() or normal().
  [[nodiscard]] bool draws(std::size_t i) const {
    return calls(i, "uniform") || calls(i, "normal");
  }

  /// Whether token `i` names a mutable array, whose element is assigned or added to there.
  [[nodiscard]] bool assigns_to_array(std::size_t i) const;

  /// Whether it has a seed and a counter, after its own params.
  [[nodiscard]] bool is_random() const { return draw_sites > 0 || rounds_at_random; }

  Code code;
  bool rounds_at_random;
  std::vector<Name> names;
  int operands = 0;  ///< Reads and writes.
  int reduces = 0;
  int arrays = 0;
  std::vector<ParamSpec> params;

  int built_in = -1;  ///< Its number among the BuiltIns, whose body then stands for the code.
  int draw_sites = 0;
  bool asks_position = false;  ///< By pos() or size().
  bool needs_index = false;

  /// The bodies that were made of this definition, by their signatures. See ops/update/source.h.
  mutable Mutex bodies_mutex;
  mutable std::map<std::string, const BodySource*> bodies;

 private:
  void declare(const std::string& name, Name::Kind kind, const std::string& reducer = {});
  void declare_params(std::span<const Param> declared);
  void check_atomic_adds() const;
};

/// Of the body in ops/update/built_in.h that has this name.
std::shared_ptr<const Definition> built_in_definition(std::string_view body,
                                                      Rounding rounding = Rounding::nearest);

}  // namespace serried::update

// Custom updates: the user's own code, run on each element. docs/updates.md describes the language.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "serried/rows.h"

namespace serried {

struct Param {
  std::string name;
  std::optional<DType> dtype{};  ///< Without one, it takes the precision of the operands.
};

/// The names that the code uses, and what each is.
struct UpdateNames {
  std::vector<std::string> reads{};
  std::vector<std::string> writes{};
  std::vector<Param> params{};
  std::vector<std::string> arrays{};
  std::vector<std::string> mutable_arrays{};
  /// A name, and one of sum, min, max, fmin and fmax.
  std::vector<std::pair<std::string, std::string>> reduces{};
};

/// The slice of `ring` along `axis` that `index`, one integer, selects when the job runs.
struct Slot {
  Tensor ring;
  Tensor index;
  std::int64_t axis = 0;

  bool operator==(const Slot&) const = default;
};

/// One value for each row or, beside lists, for each member.
struct PerRow {
  Tensor values;

  bool operator==(const PerRow&) const = default;
};

/// Some rows of `x`, in place, as a read or a write. `rows` is read when the job runs. With
/// distinct indices, of which -1 is skipped, it stands for those rows. With a mask it stands for
/// all of `x`, and the code skips the others.
struct Only {
  std::variant<Tensor, Ragged, Padded, PerRow> x;
  Tensor rows;

  bool operator==(const Only&) const = default;
};

/// What a name stands for in one member. std::monostate skips the member.
using Binding = std::variant<std::monostate, Scalar, Tensor, Ragged, Padded, Slot, PerRow, Only>;

/// The same for every member, or a list with one for each.
using Argument = std::variant<Binding, Batch, std::vector<Scalar>, std::vector<Binding>>;

using Arguments = std::map<std::string, Argument, std::less<>>;

namespace ops {
class JobState;
class GroupState;
}  // namespace ops

/// An update with its arguments, checked and planned. It does not own their memory. Copies of a Job
/// are the same job.
class Job {
 public:
  explicit Job(std::shared_ptr<ops::JobState> state) : state_(std::move(state)) {}

  /// From now on, these names stand for these arguments. If it throws, nothing has changed.
  void rebind(const Arguments& arguments) const;

  /// On a GPU this queues the work and returns.
  void run(const Context& context = {}) const;

  [[nodiscard]] const std::shared_ptr<ops::JobState>& state() const { return state_; }

 private:
  std::shared_ptr<ops::JobState> state_;
};

class Update {
 public:
  /// The code is compiled by bind(), which knows the dtypes. Both may throw CompileError.
  /// With stochastic `rounding` of halves, it also needs the arguments `seed` and `counter`.
  Update(std::string code, const UpdateNames& names, Rounding rounding = Rounding::nearest);

  [[nodiscard]] Job bind(const Arguments& arguments) const;

  /// Binds and runs. With the tensors of the last call, or lists that have only moved, it plans
  /// nothing anew.
  void run(const Arguments& arguments, const Context& context = {}) const;

  [[nodiscard]] const std::shared_ptr<ops::JobState>& state() const { return last_; }

 private:
  std::shared_ptr<ops::JobState> last_;
};

/// Jobs that run together. None may write what another reads or writes. The group sees what is
/// later rebound in its jobs.
class Group {
 public:
  explicit Group(const std::vector<Job>& jobs);

  /// Sets each param in every job that has it. If it throws, nothing has changed.
  void set(const Arguments& params) const;

  void run(const Context& context = {}) const;

  [[nodiscard]] const std::shared_ptr<ops::GroupState>& state() const { return state_; }

 private:
  std::shared_ptr<ops::GroupState> state_;
};

}  // namespace serried

#include "ops/update/update.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/exit.h"
#include "bindings/operands.h"
#include "bindings/update_arguments.h"
#include "runtime/cuda/transfer.h"

namespace serried::python {
namespace {

using Names = std::vector<std::string>;

struct DefinedUpdate {
  std::shared_ptr<ops::JobState> state;
};

/// A job, and the arrays that it would otherwise outlive.
struct HeldJob {
  std::shared_ptr<ops::JobState> state;
  HeldArguments held;

  /// Nothing has changed if this throws.
  void rebind(const nb::dict& keywords, bool keeps_rest) {
    HeldArguments changed = held;
    const Arguments arguments = changed.read(keywords, Hold::storage);
    changed.check_writable();
    ops::BoundJob job;
    {
      const WithoutGil released;
      job = state->with(arguments, keeps_rest);
    }
    state->commit(std::move(job));
    held = std::move(changed);
  }

  void run(const nb::dict& keywords) {
    as_operator("Update", [&] {
      if (!keywords.empty()) rebind(keywords, true);
      Call call;
      held.join(call);
      const ops::BoundJob job = state->current();
      call.run([&](const Context& context) { state->run(job, context); });
    });
  }
};

DefinedUpdate define(std::string code, Names reads, Names writes,
                     const std::vector<std::pair<std::string, nb::object>>& params, Names arrays,
                     Names mutable_arrays, std::vector<std::pair<std::string, std::string>> reduces,
                     nb::handle rounding) {
  UpdateNames names{std::move(reads),  std::move(writes),         {},
                    std::move(arrays), std::move(mutable_arrays), std::move(reduces)};
  const Rounding chosen = as_operator("Update", [&] {
    for (const auto& [name, dtype] : params) {
      const std::string label = message("params['", name, "']");
      names.params.push_back({name, dtype.is_none()
                                        ? std::nullopt
                                        : std::optional(parse_dtype(dtype, label.c_str()))});
    }
    return read_rounding(rounding);
  });
  return {Update(std::move(code), names, chosen).state()};
}

/// Numbers or flags that were listed for some of the `count` rows of `x`, checked and beside it.
nb::object place_choice(nb::handle x, std::int64_t count, nb::handle listed) {
  return as_operator("only", [&] {
    Call call;
    const Array model = import_array(x, "x");
    call.join(*model.library, model.tensor.device, "x");
    const Tensor host = import_array(listed, "rows").tensor;
    update::check_choice(host, count, "x");
    update::check_chosen_indices(host, count, "x");
    if (!call.device().is_cuda()) return nb::borrow(listed);
    const auto placed = call.allocate({host.dtype, host.shape});
    call.run([&](const Context& context) {
      cuda::upload(context, placed.second.data, host.data, host.size() * info(host.dtype).bytes);
    });
    return placed.first;
  });
}

HeldJob bind(const DefinedUpdate& update, const nb::dict& keywords) {
  const auto& definition = update.state->definition();
  HeldJob job{std::make_shared<ops::JobState>(definition), HeldArguments(definition)};
  as_operator("Update", [&] { job.rebind(keywords, false); });
  return job;
}

/// Binds all of the update's names, whose arrays join the call.
ops::BoundJob prepare(ops::JobState& update, const nb::dict& keywords, Call& call) {
  HeldArguments held(update.definition());
  const Arguments arguments = held.read(keywords, Hold::arrays);
  held.join(call);
  call.check();
  const WithoutGil released;
  return update.prepare(arguments);
}

/// One run of an update, of which all that could be refused has been checked.
class PreparedRun {
 public:
  PreparedRun(const DefinedUpdate& update, const nb::dict& keywords) : update_(update.state) {
    as_operator("Update", [&] { job_ = prepare(*update_, keywords, call_); });
  }

  void run() {
    as_operator("Update",
                [&] { call_.run([&](const Context& context) { update_->run(job_, context); }); });
  }

 private:
  std::shared_ptr<ops::JobState> update_;
  Call call_;
  ops::BoundJob job_;
};

void run_in_turn(const DefinedUpdate& first, const nb::dict& first_keywords,
                 const DefinedUpdate& second, const nb::dict& second_keywords) {
  as_operator("Update", [&] {
    Call call;
    const ops::BoundJob first_job = prepare(*first.state, first_keywords, call);
    const ops::BoundJob second_job = prepare(*second.state, second_keywords, call);
    call.run([&](const Context& context) {
      second.state->run_in_turn(*first.state, first_job, second_job, context);
    });
  });
}

class HeldGroup {
 public:
  explicit HeldGroup(std::vector<std::shared_ptr<HeldJob>> jobs)
      : jobs_(std::move(jobs)), group_(as_jobs(jobs_)) {}

  void run(const nb::dict& keywords) {
    as_operator("Group", [&] {
      if (!keywords.empty()) set(keywords);
      Call call;
      for (const auto& job : jobs_) job->held.join(call);
      const std::vector<ops::BoundJob> jobs = group_.state()->current();
      call.run([&](const Context& context) { group_.state()->run(jobs, context); });
    });
  }

  [[nodiscard]] std::vector<cuda::Program> programs() const {
    return group_.state()->gpu_programs();
  }

 private:
  static std::vector<Job> as_jobs(const std::vector<std::shared_ptr<HeldJob>>& held) {
    std::vector<Job> jobs;
    jobs.reserve(held.size());
    for (const auto& job : held) jobs.emplace_back(job->state);
    return jobs;
  }

  void set(const nb::dict& keywords) {
    Arguments params;
    for (const auto& keyword : keywords) params[str_of(keyword.first)] = {};
    std::vector<HeldArguments> changed;
    for (const auto& job : jobs_) {
      const nb::dict own;
      for (const auto& [key, object] : keywords) {
        if (ops::has_param(*job->state->definition(), str_of(key))) own[key] = object;
      }
      for (auto& [name, argument] : changed.emplace_back(job->held).read(own, Hold::storage))
        params[name] = std::move(argument);
    }
    group_.state()->set(params);
    for (std::size_t i = 0; i < jobs_.size(); ++i) jobs_[i]->held = std::move(changed[i]);
  }

  std::vector<std::shared_ptr<HeldJob>> jobs_;
  Group group_;
};

const Definitions kDefinitions([](nb::module_& module) {
  nb::class_<HeldJob>(module, "Job").def("run", &HeldJob::run, kDelaysExit);
  nb::class_<DefinedUpdate>(module, "Update")
      .def("bind", bind, kDelaysExit)
      .def(
          "run",
          [](const DefinedUpdate& update, const nb::dict& keywords) {
            PreparedRun(update, keywords).run();
          },
          kDelaysExit);
  nb::class_<PreparedRun>(module, "PreparedRun")
      .def(nb::init<const DefinedUpdate&, const nb::dict&>(), kDelaysExit)
      .def("run", &PreparedRun::run, kDelaysExit);
  module.def("built_in_update", [](std::string_view name, nb::handle rounding) {
    return DefinedUpdate{std::make_shared<ops::JobState>(
        update::built_in_definition(name, read_rounding(rounding)))};
  });
  module.def("place_choice", place_choice, kDelaysExit);
  module.def("run_in_turn", run_in_turn, kDelaysExit);
  module.def("define_update", define, kDelaysExit);
  nb::class_<HeldGroup>(module, "Group")
      .def(nb::init<std::vector<std::shared_ptr<HeldJob>>>())
      .def("run", &HeldGroup::run, kDelaysExit)
      .def("programs", &HeldGroup::programs);
});

}  // namespace
}  // namespace serried::python

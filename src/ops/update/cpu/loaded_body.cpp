#include "ops/update/cpu/loaded_body.h"

#include <unistd.h>

#include <cstring>
#include <map>

#include "base/message.h"
#include "base/mutex.h"
#include "ops/update/cpu/strip.h"
#include "ops/update/plan.h"
#include "runtime/cpu/host_compiler.h"

namespace serried::cpu {
namespace {

using update::BodySource;

/// Threads that need the same body compile it once. That takes too long to delay a fork, so a child
/// has locks of its own.
std::mutex& compiling_lock(const BodySource& body) {
  static Mutex mutex;
  const std::scoped_lock lock(mutex);
  static auto& locks = *new std::map<std::pair<pid_t, int>, std::mutex>;
  return locks[{getpid(), body.id}];
}

/// The loop of a folding body, whose contributions are its operand.
void contribute_operand(const update::StripData& strip, int begin, int end) {
  const int bytes = strip.body->tracks[0].bytes;
  std::memcpy(static_cast<std::byte*>(strip.tracks[1]) + begin * bytes,
              static_cast<std::byte*>(strip.tracks[0]) + begin * bytes, (end - begin) * bytes);
}

update::StripLoop strip_loop(const BodySource& body) {
  if (body.built_in >= 0) return built_in_loop(body);
  if (body.host_loop == nullptr) {
    const std::scoped_lock lock(compiling_lock(body));
    if (body.host_loop == nullptr) {
      body.host_loop = compile_function(
          message("#include \"ops/update/cpu/strip_loop.h\"\n", update::in_namespace(body, 0),
                  "SERRIED_EXPORT_STRIP(body0::Body)\n"),
          "serried_strip");
    }
  }
  return reinterpret_cast<update::StripLoop>(body.host_loop.load());
}

template <class Reducer>
void store_results(const update::TaskView& view, int reduce, Stretch to, int64_t partial,
                   const std::byte* states, int count) {
  using Value = typename Reducer::Value;
  const auto result = [&](int i) {
    return Reducer::finish(reinterpret_cast<const typename Reducer::State*>(states)[i], 0);
  };
  if (partial < 0 && to.step == sizeof(Value) &&
      view(view.task.outputs)[reduce].dtype == kDTypeOf<Value>) {
    for (int i = 0; i < count; ++i) pointer_to<Value>(to.address)[i] = result(i);
    return;
  }
  for (int i = 0; i < count; ++i)
    view.store_result(reduce, to.address + i * to.step, partial < 0 ? partial : partial + i,
                      result(i));
}

}  // namespace

LoadedBody::LoadedBody(const BodySource& body) : source(&body), loop(strip_loop(body)) {
  for (const ReducerChoice choice : body.reducers) {
    update::visit_update_reducer(choice, [&]<class Reducer>(Reducer) {
      folders.push_back(
          {reducer_loops(choice), sizeof(typename Reducer::State), store_results<Reducer>});
    });
  }
}

void prepare_update(const BodySource& body) { strip_loop(body); }

void prepare_folding(const BodySource& body) {
  body.host_loop = reinterpret_cast<void*>(contribute_operand);
}

}  // namespace serried::cpu

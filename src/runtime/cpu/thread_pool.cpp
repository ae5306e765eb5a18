#include "runtime/cpu/thread_pool.h"

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/message.h"
#include "runtime/cpu/allowed_threads.h"
#include "runtime/tuning.h"
#include "serried/context.h"

namespace serried {
namespace cpu {
namespace {

constexpr int kMaxThreads = 1024;
/// glibc gives a thread a heap of 64 MiB, and asks for twice that to align it.
constexpr std::size_t kWorkerRoomBytes = std::size_t{128} << 20;

std::atomic<int> chosen_threads = 0;

struct Job {
  const std::function<void(std::int64_t)>& task;
  std::int64_t count;
  std::atomic<std::int64_t> next = 0;
  std::atomic_flag failed{};
  std::exception_ptr error{};

  void work() {
    std::fenv_t callers;
    std::fegetenv(&callers);
    std::fesetenv(FE_DFL_ENV);
    try {
      for (std::int64_t index = next++; index < count; index = next++) task(index);
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) error = std::current_exception();
    }
    std::fesetenv(&callers);
  }
};

/// Waking a thread takes longer than many tasks do, so look for a while before sleeping.
template <class Ready>
void spin_until(Ready ready) {
  const auto limit =
      std::chrono::steady_clock::now() + std::chrono::microseconds(kSpinMicroseconds);
  while (!ready() && std::chrono::steady_clock::now() < limit) std::this_thread::yield();
}

class Pool {
 public:
  /// Returns false, having done nothing, if another caller has the pool.
  bool run(Job& job, int helpers) {
    const std::unique_lock owner(owner_, std::try_to_lock);
    if (!owner) return false;
    if (workers_ < helpers && !is_full_) start_workers(helpers);

    std::unique_lock lock(mutex_);
    job_ = &job;
    openings_ = std::min(helpers, workers_);
    lock.unlock();
    posted_.notify_all();
    job.work();

    lock.lock();
    openings_ = 0;
    lock.unlock();
    spin_until([this] { return working_ == 0; });
    lock.lock();
    left_.wait(lock, [this] { return working_ == 0; });
    return true;
  }

 private:
  /// As many as the system allows. Under a limit on the address space, stacks would take all of it,
  /// so room for each worker's heap is set aside meanwhile.
  void start_workers(int wanted) {
    std::vector<void*> set_aside;
    set_aside.reserve(wanted);
    while (workers_ < wanted && !is_full_) {
      void* room = mmap(nullptr, kWorkerRoomBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      is_full_ = room == MAP_FAILED;
      if (is_full_) break;
      set_aside.push_back(room);
      try {
        std::thread([this] { serve(); }).detach();
        ++workers_;
      } catch (const std::system_error&) {
        is_full_ = true;
      }
    }
    for (void* room : set_aside) munmap(room, kWorkerRoomBytes);
  }

  void serve() {
    pthread_setname_np(pthread_self(), "serried");
    while (true) {
      spin_until([this] { return openings_ > 0; });
      std::unique_lock lock(mutex_);
      posted_.wait(lock, [this] { return openings_ > 0; });
      --openings_;
      ++working_;
      Job* job = job_;
      lock.unlock();
      job->work();
      lock.lock();
      if (--working_ == 0) left_.notify_one();
    }
  }

  std::mutex owner_;
  int workers_ = 0;
  bool is_full_ = false;

  std::mutex mutex_;  // guards writes to what follows
  std::condition_variable posted_;
  std::condition_variable left_;
  Job* job_ = nullptr;
  std::atomic<int> openings_ = 0;
  std::atomic<int> working_ = 0;
};

// A forked child has none of the threads, and the locks may be held: it abandons the pool. Pools
// are never destroyed, as their workers never end.
Pool* pool = []() noexcept {
  pthread_atfork(nullptr, nullptr, [] { pool = new (std::nothrow) Pool; });
  return new (std::nothrow) Pool;
}();

}  // namespace

void parallel_for(std::int64_t count, int threads, const std::function<void(std::int64_t)>& task) {
  if (count <= 0) return;
  Job job{task, count};
  const int wanted = count == 1    ? 1
                     : threads > 0 ? std::min(threads, kMaxThreads)
                                   : get_num_threads();
  const auto helpers = static_cast<int>(std::min<std::int64_t>(wanted, count) - 1);
  if (helpers == 0 || pool == nullptr || !pool->run(job, helpers)) job.work();
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace cpu

void set_num_threads(int threads) {
  if (threads < 1 || threads > cpu::kMaxThreads) {
    fail<ValueError>("set_num_threads: n is ", threads, ", but must be from 1 to ",
                     cpu::kMaxThreads);
  }
  cpu::chosen_threads = threads;
}

int get_num_threads() {
  const int chosen = cpu::chosen_threads;
  return chosen > 0 ? chosen : cpu::allowed_threads();
}

}  // namespace serried

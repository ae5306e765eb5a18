#include "runtime/cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <limits>
#include <mutex>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "base/message.h"
#include "runtime/tuning.h"
#include "serried/context.h"

namespace serried {
namespace cpu {
namespace {

constexpr int kUnlimited = std::numeric_limits<int>::max();

int as_limit(std::int64_t threads) {
  return threads > 0 && threads < kUnlimited ? static_cast<int>(threads) : kUnlimited;
}

/// Reads one cgroup's quota. Where there is none, version 1 says -1 and version 2 "max".
int quota_in(const std::filesystem::path& group, bool is_version_2) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (is_version_2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? as_limit((quota - 1) / period + 1) : kUnlimited;
}

/// OMP_NUM_THREADS may be a list, with a number for each level of nesting.
int openmp_threads() {
  const char* text = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? as_limit(std::strtoll(text, nullptr, 10)) : kUnlimited;
}

constexpr int kMaxThreads = 1024;
/// glibc gives a thread a heap of 64 MiB, and asks for twice that to align it.
constexpr std::size_t kWorkerHeapBytes = std::size_t{128} << 20;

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
  /// Starts as many as the system allows. Under a limit on the address space, stacks would take all
  /// of it, so room for each worker's heap is set aside meanwhile.
  void start_workers(int wanted) {
    std::vector<void*> set_aside;
    set_aside.reserve(wanted);
    while (workers_ < wanted && !is_full_) {
      void* heap = mmap(nullptr, kWorkerHeapBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      is_full_ = heap == MAP_FAILED;
      if (is_full_) break;
      set_aside.push_back(heap);
      try {
        std::thread([this] { serve(); }).detach();
        ++workers_;
      } catch (const std::system_error&) {
        is_full_ = true;
      }
    }
    for (void* heap : set_aside) munmap(heap, kWorkerHeapBytes);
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

int cgroup_quota(const std::filesystem::path& root) {
  int least = kUnlimited;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // Each ancestor's quota holds too, and a container may see its own group as the topmost.
    std::filesystem::path group = root / "sys/fs/cgroup" / (is_version_2 ? "" : "cpu");
    least = std::min(least, quota_in(group, is_version_2));
    for (const std::filesystem::path& part : std::filesystem::path(path).relative_path())
      least = std::min(least, quota_in(group /= part, is_version_2));
  }
  return least;
}

int allowed_threads() {
  static std::atomic<int> limit = 0;  // with no lock, which a forked child might find taken
  if (limit == 0) limit = std::min(cgroup_quota("/"), openmp_threads());
  cpu_set_t cores;
  return std::min<int>(limit,
                       sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1);
}

int thread_count(int asked) { return asked > 0 ? std::min(asked, kMaxThreads) : get_num_threads(); }

std::int64_t enough_tasks(int threads) {
  const int used = thread_count(threads);
  return used == 1 ? 1 : kLeastTurns * used;
}

void parallel_for(std::int64_t count, int threads, const std::function<void(std::int64_t)>& task) {
  if (count <= 0) return;
  Job job{task, count};
  const int wanted = count == 1 ? 1 : thread_count(threads);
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

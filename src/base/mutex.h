// Locks that a forked child never finds held.
#pragma once

#include <mutex>

namespace serried {

/// While one lives, fork() waits. So keep it briefly, and never wait for Python's GIL meanwhile.
class ForkDelay {
 public:
  ForkDelay() { begin(); }
  ~ForkDelay() { end(); }
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;

 private:
  friend class Mutex;
  static void begin();
  static void end();
};

/// A std::mutex that is a ForkDelay while it is locked.
class Mutex {
 public:
  void lock() {
    ForkDelay::begin();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    ForkDelay::end();
  }

 private:
  std::mutex mutex_;
};

}  // namespace serried

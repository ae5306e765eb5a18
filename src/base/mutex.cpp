#include "base/mutex.h"

#include <pthread.h>

namespace serried {
namespace {

// Each ForkDelay holds this as a reader, and fork() as the writer. Readers go first, so delays can
// nest.
pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_INITIALIZER;

// The child's one thread is not the writer that the lock recorded, and so cannot unlock it.
[[maybe_unused]] const int registered = pthread_atfork(
    [] { pthread_rwlock_wrlock(&fork_gate); }, [] { pthread_rwlock_unlock(&fork_gate); },
    [] { pthread_rwlock_init(&fork_gate, nullptr); });

}  // namespace

void ForkDelay::begin() { pthread_rwlock_rdlock(&fork_gate); }
void ForkDelay::end() { pthread_rwlock_unlock(&fork_gate); }

}  // namespace serried

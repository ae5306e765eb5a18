// A cache of the last few things that were worked out from something immutable.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/mutex.h"

namespace serried {

class Memo {
 public:
  enum class Topic : unsigned char {
    cast_layout,
    cast_plan,
    joined_shape,
    join_plan,
    split_plan,
    one_group,
    apart,
    unmoved
  };
  using Key = std::vector<std::int64_t>;

  /// What `make()`, which returns a shared_ptr, gave for this key. A topic always has one type.
  template <class T, class Make>
  std::shared_ptr<const T> get(Topic topic, Key key, Make make) {
    std::unique_lock lock(mutex_);
    const auto found = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return entry.topic == topic && entry.key == key; });
    if (found != entries_.end()) {
      std::rotate(entries_.begin(), found, found + 1);
      return std::static_pointer_cast<const T>(entries_.front().value);
    }
    lock.unlock();
    std::shared_ptr<const T> value = make();
    lock.lock();
    if (entries_.size() == kEntries) entries_.pop_back();
    entries_.insert(entries_.begin(), {topic, std::move(key), value});
    return value;
  }

 private:
  static constexpr std::size_t kEntries = 8;

  struct Entry {
    Topic topic;
    Key key;
    std::shared_ptr<const void> value;
  };

  Mutex mutex_;
  std::vector<Entry> entries_;  ///< The latest to be used comes first.
};

}  // namespace serried

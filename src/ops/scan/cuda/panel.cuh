// A tile of rows with features, in shared memory. The block moves it in and out along its memory.
// In between, a team of threads side by side walks down a *column* of its places.
#pragma once

#include "ops/scan/cuda/arguments.h"
#include "rows/cuda/packet.cuh"
#include "runtime/cuda/block.cuh"

namespace serried::cuda {

struct Column {
  int begin;
  int length;
  int stride = 1;
};

/// `kFeatures` features are held as `StoredType`, and move `kMoved` at a time. Where all memory is
/// known to be packed, the search for rows is left out. `kEarlier` panels like it come first in
/// shared memory.
template <class InType, class StoredType, class OutType, int kFeatures, int kMoved, bool kIsPacked,
          int kEarlier = 0>
class ScanPanel {
 public:
  using In = InType;
  using Stored = StoredType;
  using Out = OutType;
  static constexpr bool kPacked = kIsPacked;
  static constexpr int kWidth = kFeatures;
  static constexpr int kPlaceBytes = kWidth * sizeof(Stored);
  static constexpr int kPlaces = panel_places(kPlaceBytes);
  static constexpr int kEach = clamped<int>(kColumnThreadBytes / sizeof(Stored), 1, kWidth);
  static constexpr int kAcross = kWidth / kEach;
  static constexpr int kTeams = kBlockThreads / kAcross;
  template <class T>
  using Each = Vector<T, kEach>;
  using Item = Features<Stored, kEach>;

  /// The first of the thread's features, counted in the panel.
  static int own_first() { return thread_index() % kAcross * kEach; }
  static Item& item(int place) { return own_part<Item>(place); }

  static int team() { return thread_index() / kAcross; }

  /// Gives `make(f)` for each of the thread's features.
  template <class Make>
  static auto each(Make make) {
    Each<decltype(make(0))> made;
#pragma unroll
    for (int f = 0; f < kEach; ++f) made.at[f] = make(f);
    return made;
  }

  /// The thread's share of a number for each of the panel's features.
  template <class T>
  static Each<T>& own(T* numbers) {
    return reinterpret_cast<Each<T>*>(numbers)[thread_index() % kAcross];
  }

  /// Folds each feature from `start` on, by `step(state, value, feature)`.
  template <class Value, class State, class Step>
  static Each<State> fold(Column column, State start, Step step) {
    auto states = each([&](int) { return start; });
    walk(column, [&](const Item& held, int /*place*/) {
      states = each([&](int f) { return step(states.at[f], convert<Value>(held[f]), f); });
    });
    return states;
  }

  /// Replaces each value by `change(value, feature)`, from the first place to the last.
  template <class Value, class Change>
  static void map(Column column, Change change) {
    walk(column, [&](const Item& held, int place) {
      put(place, [&](int f) { return change(convert<Value>(held[f]), f); });
    });
  }

  /// Gives each of the thread's features at that place the value `make(feature)`.
  template <class Make>
  static void put(int place, Make make) {
    item(place) = bit_cast<Item>(each([&](int f) { return convert<Stored>(make(f)); }));
  }

  /// Calls `use(item, its place)`, from the first place to the last.
  template <class Use>
  static void walk(Column column, Use use) {
#pragma unroll 1
    for (; column.length > 0; column.length -= kColumnLoads) {
      // Left unset, they would hold registers all through the kernel.
      Item items[kColumnLoads] = {};
#pragma unroll
      for (int n = 0; n < kColumnLoads; ++n) {
        if (n == 0 || n < column.length) items[n] = item(column.begin + n * column.stride);
      }
#pragma unroll
      for (int n = 0; n < kColumnLoads; ++n) {
        if (n > 0 && n >= column.length) break;
        use(items[n], column.begin + n * column.stride);
      }
      column.begin += kColumnLoads * column.stride;
    }
  }

  ScanPanel(const ScanLayout& layout, const Tile& tile, uint32_t number)
      : layout_(layout), tile_(tile), number_(number) {}

  [[nodiscard]] const Tile& tile() const { return tile_; }
  [[nodiscard]] uint32_t number() const { return number_; }
  [[nodiscard]] int64_t first_feature() const { return int64_t{number_} * kWidth; }
  [[nodiscard]] int features() const {
    return static_cast<int>(lesser<int64_t>(layout_.features - first_feature(), kWidth));
  }

  void start_load() const {
    if constexpr (kSame<In, Stored> && sizeof(In) * kMoved >= sizeof(uint32_t)) {
      for_own_packets(layout_.in, 0, tile_.values, [](Moved<Stored>& stored, int64_t address) {
        start_vector_copy<sizeof stored>(&stored, in_global<In>(address));
      });
    } else {
      load_through_registers(layout_.in);
    }
  }

  /// What lies outside the rows becomes 0.
  void load_through_registers(const RowMemory& memory) const {
    constexpr int kAtOnce =
        kPacked ? lesser<int>(kPanelLoadedBytes / sizeof(Moved<In>), kPanelMostLoads)
                : kScanScatteredLoads;
    if (own_packet() * kMoved >= features()) return;
    const auto address_of = addresses_in(memory);
#pragma unroll 1
    for (int first = thread_index() / kPackets; first < tile_.values;
         first += kAtOnce * kPlacesAtOnce) {
      Moved<In> loaded[kAtOnce] = {};
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        if (first + n * kPlacesAtOnce >= tile_.values) continue;
        const int64_t address = address_of(first + n * kPlacesAtOnce);
        if (kPacked || address != 0) loaded[n] = load_global<Moved<In>>(address);
      }
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        if (first + n * kPlacesAtOnce < tile_.values)
          own_part<Moved<Stored>>(first + n * kPlacesAtOnce) = converted<In, Stored>(loaded[n]);
      }
    }
  }

  /// Ends in a barrier.
  static void await_load() {
    await_vector_copies();
    __syncthreads();
  }

  /// Has a barrier before it reads the storage.
  void store(int begin, int end) const {
    __syncthreads();
    store_settled(begin, end);
  }

  /// Needs a barrier before it.
  void store_settled(int begin, int end) const {
    for_own_packets(layout_.out, begin, end, [](const Moved<Stored>& stored, int64_t address) {
      store_global(address, converted<Stored, Out>(stored));
    });
  }

 private:
  template <class Element>
  using Moved = Packet<Element, kMoved>;
  static constexpr int kPackets = kWidth / kMoved;
  static constexpr int kPlacesAtOnce = kBlockThreads / kPackets;

  /// A place is left out after each segment's worth, so that teams meet different banks.
  template <class Part>
  static Part& own_part(uint32_t place) {
    const uint32_t within = thread_index() * uint32_t{sizeof(Part)} % kPlaceBytes;
    const uint32_t offset = (place + place / kScanGroup) * kPlaceBytes + within;
    return *reinterpret_cast<Part*>(&dynamic_storage<char>() + kEarlier * panel_bytes(kPlaceBytes) +
                                    offset);
  }

  template <class From, class To>
  static Moved<To> converted(Moved<From> packet) {
    if constexpr (kSame<From, To>) {
      return packet;
    } else {
      const Features<From, kMoved> from{packet};
      Unpacked<To, kMoved> to;
#pragma unroll
      for (int f = 0; f < kMoved; ++f) to.at[f] = convert<To>(from[f]);
      return bit_cast<Moved<To>>(to);
    }
  }

  static int own_packet() { return thread_index() % kPackets; }

  /// Gives a function from a place to the address of the thread's packet, or to 0 outside the rows.
  [[nodiscard]] auto addresses_in(const RowMemory& memory) const {
    const int64_t feature = first_feature() + own_packet() * kMoved;
    if constexpr (kPacked) {
      return [first = memory.from_place(layout_.rows, tile_.first_value, feature)](uint32_t place) {
        return first.address + place * first.step;
      };
    } else {
      return [this, &memory, feature](int place) {
        return address_at(layout_.rows, memory, tile_.first_value + place, feature,
                          greater(tile_.first_row - 1, 0L), tile_.first_row + tile_.rows - 1);
      };
    }
  }

  template <class Move>
  void for_own_packets(const RowMemory& memory, int begin, int end, Move move) const {
    if (own_packet() * kMoved >= features()) return;
    const auto address_of = addresses_in(memory);
#pragma unroll(kPacked ? 4 : 1)
    for (int place = begin + thread_index() / kPackets; place < end; place += kPlacesAtOnce) {
      const int64_t address = address_of(place);
      if (kPacked || address != 0) move(own_part<Moved<Stored>>(place), address);
    }
  }

  const ScanLayout& layout_;
  Tile tile_;
  uint32_t number_;
};

}  // namespace serried::cuda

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
  static Item& item(int place) { return own_part<Item>(slot_of(place)); }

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
      for_own_batches<kCopiedAtOnce>(layout_.in, 0, tile_.values, [](auto for_each) {
        for_each([](int /*n*/, Moved<Stored>& stored, uint8_t* at) {
          if (kPacked || at != nullptr) start_vector_copy<sizeof stored>(&stored, at);
        });
      });
    } else {
      load_through_registers(layout_.in);
    }
  }

  /// What lies outside the rows becomes 0.
  void load_through_registers(const RowMemory& memory) const {
    for_own_batches<kLoadedAtOnce>(memory, 0, tile_.values, [](auto for_each) {
      Moved<In> loaded[kLoadedAtOnce] = {};
      for_each([&](int n, Moved<Stored>& /*stored*/, const uint8_t* at) {
        if (kPacked || at != nullptr) loaded[n] = *reinterpret_cast<const Moved<In>*>(at);
      });
      end_batch_of_loads();
      for_each([&](int n, Moved<Stored>& stored, uint8_t* /*at*/) {
        stored = converted<In, Stored>(loaded[n]);
      });
    });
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
    for_own_batches<kCopiedAtOnce>(layout_.out, begin, end, [](auto for_each) {
      for_each([](int /*n*/, const Moved<Stored>& stored, uint8_t* at) {
        if (kPacked || at != nullptr)
          *reinterpret_cast<Moved<Out>*>(at) = converted<Stored, Out>(stored);
      });
    });
  }

 private:
  template <class Element>
  using Moved = Packet<Element, kMoved>;
  static constexpr int kPackets = kWidth / kMoved;
  static constexpr int kPlacesAtOnce = kBlockThreads / kPackets;
  static constexpr int kCopiedAtOnce = kPacked ? kPanelCopies : 1;
  static constexpr int kLoadedAtOnce =
      kPacked ? lesser<int>(kPanelLoadedBytes / sizeof(Moved<In>), kPanelMostLoads)
              : kScanScatteredLoads;

  /// A place is left out after each segment's worth, so that teams meet different banks.
  static uint32_t slot_of(uint32_t place) { return place + place / kScanGroup; }

  template <class Part>
  static Part& own_part(uint32_t slot) {
    const uint32_t within = thread_index() * uint32_t{sizeof(Part)} % kPlaceBytes;
    const uint32_t offset = slot * kPlaceBytes + within;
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

  /// Calls `move(for_each)` for `kAtOnce` of the thread's packets at a time. `for_each(visit)` then
  /// calls `visit(number in the batch, its storage, its address)`. That is null outside the rows.
  template <int kAtOnce, class Move>
  void for_own_batches(const RowMemory& memory, int begin, int end, Move move) const {
    // Batches start where segments do, so that the slots of one lie at constant distances.
    static_assert(kAtOnce == 1 || kAtOnce * kPlacesAtOnce % kScanGroup == 0);
    if (own_packet() * kMoved >= features()) return;
    const int64_t feature = first_feature() + own_packet() * kMoved;
    const Stretch packed =
        kPacked ? memory.from_place(layout_.rows, tile_.first_value, feature) : Stretch{};
    uint8_t* origin = kPacked ? in_global<uint8_t>(packed.address) : nullptr;
#pragma unroll 1
    for (int first = begin / kScanGroup * kScanGroup + thread_index() / kPackets; first < end;
         first += kAtOnce * kPlacesAtOnce) {
      move([&](auto visit) {
        Moved<Stored>* stored = &own_part<Moved<Stored>>(slot_of(first));
        uint8_t* next = origin + static_cast<uint32_t>(first) * packed.step;
#pragma unroll
        for (int n = 0; n < kAtOnce; ++n, next += kPlacesAtOnce * packed.step) {
          const int further = n * kPlacesAtOnce;
          if (further >= end - first || (further < kScanGroup && first + further < begin)) continue;
          visit(n, stored[slot_of(further) * kPackets],
                kPacked ? next : search_address(memory, first + further, feature));
        }
      });
    }
  }

  [[nodiscard]] uint8_t* search_address(const RowMemory& memory, int place, int64_t feature) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<uint8_t*>(address_at(layout_.rows, memory, tile_.first_value + place,
                                                 feature, greater(tile_.first_row - 1, 0L),
                                                 tile_.first_row + tile_.rows - 1));
  }

  const ScanLayout& layout_;
  Tile tile_;
  uint32_t number_;
};

}  // namespace serried::cuda

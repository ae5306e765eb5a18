// The scheduler, on every short list of awkward lengths.
#include "rows/tiles.h"

#include <gtest/gtest.h>

#include <random>
#include <tuple>
#include <vector>

#include "base/dims.h"
#include "rows/tuning.h"

namespace serried {
namespace {

/// The search that a warp does.
struct WideProbe {
  static constexpr int kWays = 32;

  template <class Predicate>
  [[nodiscard]] int count(Predicate holds) const {
    int passed = 0;
    for (int way = 0; way < kWays; ++way) passed += holds(way) ? 1 : 0;
    return passed;
  }
};

Rows rows_of(std::vector<int64_t>& offsets, int64_t values) {
  Rows rows{};
  rows.count = std::ssize(offsets) - 1;
  rows.values = values;
  rows.offsets = {offsets.data(), sizeof(int64_t), true};
  return rows;
}

template <class Probe>
Tile tile_at(const Rows& rows, Tiling tiling, int64_t index) {
  return {find_cut(rows, tiling, index * tiling.size, Probe{}),
          find_cut(rows, tiling, (index + 1) * tiling.size, Probe{}), tiling};
}

/// Tile, row, first value, length.
using Work = std::vector<std::tuple<int64_t, int64_t, int64_t, int64_t>>;

Work by_definition(const std::vector<int64_t>& offsets, Tiling tiling) {
  Work work;
  for (int64_t row = 0; row + 1 < std::ssize(offsets); ++row) {
    for (int64_t at = offsets[row]; at == offsets[row] || at < offsets[row + 1]; at += kChunk) {
      work.emplace_back((at + row * tiling.row_weight) / tiling.size, row, at,
                        std::min<int64_t>(kChunk, offsets[row + 1] - at));
    }
  }
  return work;
}

template <class Probe>
Work as_scheduled(const Rows& rows, Tiling tiling) {
  Work work;
  for (int64_t index = 0; index < tiling.tile_count(rows); ++index) {
    const Tile tile = tile_at<Probe>(rows, tiling, index);
    for (int64_t row = std::max(tile.first_row - 1, 0L); row < tile.first_row + tile.rows; ++row) {
      const Extent extent = rows.extent(row);
      if (extent.length == 0 && row >= tile.first_row) {
        work.emplace_back(index, row, tile.first_value + tile.clip(extent).begin, 0);
      }
      if (row >= tile.first_row && row + 1 < tile.first_row + tile.rows) {
        InnerRows(rows, tile).visit([&](auto extent_of) {
          const TileExtent in_tile = extent_of(static_cast<int>(row - tile.first_row));
          EXPECT_EQ(std::pair(tile.first_value + in_tile.begin, int64_t{in_tile.length}),
                    std::pair(extent.start, extent.length));
        });
      }
      tile.for_each_chunk(extent, [&](int64_t at, int length) {
        work.emplace_back(index, row, extent.start + at, length);
      });
    }
  }
  return work;
}

TEST(Tiles, EveryRowAndChunkBelongsToTheTileItStartsIn) {
  const std::vector<int64_t> lengths{0, 1, 1022, 1023, 1024, 1025, 3000};
  for (int count = 0, lists = 1; count <= 5; ++count, lists *= 7) {
    for (int list = 0; list < lists; ++list) {
      std::vector<int64_t> offsets{list % 3 * 700L};
      for (int row = 0, digits = list; row < count; ++row, digits /= 7) {
        offsets.push_back(offsets.back() + lengths[digits % 7]);
      }
      const Rows rows = rows_of(offsets, offsets.back() + list % 2 * 1500L);
      for (const Tiling tiling : {Tiling{256, 1}, Tiling{1024, 1}, Tiling{2048, 4}}) {
        const Work expected = by_definition(offsets, tiling);
        ASSERT_EQ(as_scheduled<SerialProbe>(rows, tiling), expected);
        ASSERT_EQ(as_scheduled<WideProbe>(rows, tiling), expected);
      }
    }
  }
}

TEST(Tiles, BothSearchesFindEveryPoint) {
  for (int64_t count = 0; count < 1200; ++count) {
    for (int64_t point = 0; point <= count; ++point) {
      const auto before = [&](int64_t i) { return i < point; };
      ASSERT_EQ(partition_point(count, SerialProbe{}, before), point);
      ASSERT_EQ(partition_point(count, WideProbe{}, before), point);
    }
  }
}

TEST(Tiles, BadOffsetsGiveTilesThatExistAndFit) {
  std::mt19937_64 random(1);
  constexpr int64_t kValues = 50'000;
  constexpr Tiling kTiling{2048, 2};
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<int64_t> offsets(2 + random() % 5000);
    for (int64_t& offset : offsets)
      offset = static_cast<int64_t>(trial % 2 == 0 ? random() : random() % kValues);
    const Rows rows = rows_of(offsets, kValues);
    for (int64_t index = 0; index < kTiling.tile_count(rows); ++index) {
      const Tile tile = tile_at<WideProbe>(rows, kTiling, index);
      ASSERT_TRUE(tile.first_row >= 0 && tile.rows >= 0 &&
                  tile.first_row + tile.rows <= rows.count);
      ASSERT_TRUE(tile.first_value >= 0 && tile.values >= 0 &&
                  tile.first_value + tile.values <= kValues);
      ASSERT_LE(tile.values + tile.rows * kTiling.row_weight,
                kTiling.size + kTiling.row_weight + kChunk);
    }
  }
}

TEST(Divisor, AgreesWithDivision) {
  std::mt19937_64 random(2);
  for (int trial = 0; trial < 200'000; ++trial) {
    const auto divisor = static_cast<int64_t>(2 + (random() >> (2 + random() % 62)));
    const auto number = static_cast<int64_t>(random() >> (1 + random() % 63));
    for (const int64_t n : {number, number / divisor * divisor, divisor - 1, kHighest<int64_t>}) {
      ASSERT_EQ(make_divisor(divisor).divide(n), n / divisor);
    }
  }
}

}  // namespace
}  // namespace serried

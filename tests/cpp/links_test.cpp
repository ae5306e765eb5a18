// Rows through an index, in the public C++ API.
#include <gtest/gtest.h>

#include <array>

#include "serried/serried.h"
#include "views.h"

namespace serried {
namespace {

struct Graph : testing::Test {
  Longs sources{2, 0, 1, 7, 2};
  Longs targets{1, 0, 1, 1, -1};
  Ints ids = Ints(5);
  Ints order = Ints(5);
  Longs offsets = Longs(3);
  Links links{{view(ids), view(offsets)}, 3};
  Floats table{1, 2, 10, 20, 100, 200};
  Floats weights{1, 2, 3, 4, 5};
  Lookup rows{view(table, {3, 2}), links, view(weights)};

  Graph() { links_from_edges(view(sources), view(targets), links, view(order)); }
};

TEST_F(Graph, GroupsItsEdges) {
  EXPECT_EQ(offsets, (Longs{0, 1, 4}));
  EXPECT_EQ(ids, (Ints{0, 2, 1, -1, -1}));
  EXPECT_EQ(order, (Ints{1, 0, 2, 3, -1}));

  Ints positions(5);
  links_from_keys(view(targets), {view(positions), view(offsets)});
  EXPECT_EQ(positions, order);
}

TEST_F(Graph, HasATranspose) {
  Ints turned(5);
  Ints starts(4);
  transpose(links, {view(turned), view(starts)}, view(order));
  EXPECT_EQ(starts, (Ints{0, 1, 2, 3}));
  EXPECT_EQ(turned, (Ints{0, 1, 1, -1, -1}));
  EXPECT_EQ(order, (Ints{0, 2, 1, -1, -1}));
}

TEST_F(Graph, IsReduced) {
  EXPECT_EQ(reduce_result("sum", rows).shape, (Dims{2, 2}));
  Floats sums(4);
  Floats least(4);
  reduce("sum", rows, view(sums, {2, 2}));
  EXPECT_EQ(sums, (Floats{1, 2, 230, 460}));
  stats(std::array<std::string_view, 2>{"max", "min"}, rows,
        std::array{view(sums, {2, 2}), view(least, {2, 2})});
  EXPECT_EQ(sums, (Floats{1, 2, 200, 400}));
  EXPECT_EQ(least, (Floats{1, 2, 0, 0}));
}

TEST_F(Graph, HasTheDotProductsOfItsCopy) {
  Floats per_row{1, 1, 1, -1};
  Floats dots(5, 7);
  const Tensor vectors = view(per_row, {2, 2});
  EXPECT_EQ(dot_result(rows, vectors).shape, Dims{5});
  dot(rows, vectors, view(dots));
  EXPECT_EQ(dots, (Floats{3, -200, -30, 0, 7}));

  Floats copy(10);
  Ints starts(3);
  const Ragged stored{view(copy, {5, 2}), view(starts)};
  to_ragged(rows, stored);
  dot(stored, vectors, view(dots), {.fill_outside = true});
  EXPECT_EQ(dots, (Floats{3, -200, -30, 0, 0}));
}

TEST_F(Graph, ServesOtherOperators) {
  Floats running(10);
  with_copied_rows(rows, {}, [&](const Ragged& copy) {
    scan("sum", copy, Ragged{view(running, {5, 2}), copy.offsets});
  });
  EXPECT_EQ(running, (Floats{1, 2, 200, 400, 230, 460, 230, 460, 0, 0}));
}

TEST_F(Graph, RefusesBadArguments) {
  Floats out(4, 7);
  EXPECT_NO_THROW(validate(links));
  EXPECT_THROW(validate(Links{links.ids, 2}), ValueError);
  EXPECT_THROW(reduce("sum", Lookup(view(table, {2, 3}), links), view(out, {2, 2})), ValueError);
  EXPECT_THROW(reduce("sum", Lookup(rows.table, links, view(out)), view(out, {2, 2})), ValueError);
  EXPECT_THROW(reduce("sum", Lookup(rows.table, links, view(order)), view(out, {2, 2})), TypeError);
  EXPECT_THROW(links_from_keys(view(ids), links.ids), ValueError);
  EXPECT_THROW(transpose(links, {view(order), view(targets)}, view(sources)), ValueError);
  EXPECT_EQ(out, Floats(4, 7));
}

}  // namespace
}  // namespace serried

// The parts of fast communicators that need no peer: the checks on a ticket, slab space and the choice of protocol.
#include "base/error.hpp"
#include "harness/harness.hpp"
#include "protocols/arena.hpp"
#include "protocols/choice.hpp"
#include "protocols/chunk_copier.hpp"

using namespace gpuferry;

namespace {

bool fits(const ArrayShape& shape, int64_t offset, int64_t bytes, int64_t mapped) {
  try {
    checked_side(shape, offset, bytes, nullptr, mapped);
  } catch (const Error&) {
    return false;
  }
  return true;
}

// A megabyte of device memory for a rank on this node.
ProtocolQuery nearby() {
  ProtocolQuery query{};
  query.can_peer = query.can_share = true;
  return query;
}

template <class Change>
std::string chosen(Change change) {
  ProtocolQuery query = nearby();
  change(query);
  return name_of(choose_protocol(query).protocol);
}

}  // namespace

TEST_CASE("chunks must lie inside the mapping, to the byte") {
  CHECK_NOTHROW(check_placement({0, 4, 100, 200}, 5000, 900));
  CHECK_THROWS_AS(check_placement({0, 4, 101, 200}, 5000, 900), Error);
  CHECK_NOTHROW(check_placement({0, INT32_MAX, 100, INT64_MAX}, 800, 900));
  CHECK_THROWS_AS(check_placement({0, INT32_MAX, 100, INT64_MAX}, 801, 900), Error);
  CHECK_THROWS_AS(check_placement({0, 4, -1, 200}, 100, 900), Error);
  CHECK_THROWS_AS(check_placement({0, 4, 0, 0}, 100, 900), Error);
  CHECK_THROWS_AS(check_placement({0, 0, 0, 200}, 100, 900), Error);
}

TEST_CASE("offered data must lie inside the mapping, to the byte") {
  CHECK(fits({}, 100, 900, 1000));
  CHECK_FALSE(fits({}, 101, 900, 1000));
  CHECK_FALSE(fits({}, INT64_MAX, INT64_MAX, 1000));

  const ArrayShape rows{1, {8}, {100}};
  CHECK(fits(rows, 0, 80, 908));
  CHECK_FALSE(fits(rows, 0, 80, 907));
  CHECK_FALSE(fits(rows, 0, 81, 10000));

  const ArrayShape backwards{2, {16, 8}, {-100, 20}};
  CHECK(fits(backwards, 200, 48, 228));
  CHECK_FALSE(fits(backwards, 199, 48, 228));
  CHECK_FALSE(fits(backwards, 200, 48, 227));

  CHECK_FALSE(fits({1, {0}, {8}}, 0, 8, 1000));
  CHECK_FALSE(fits({kInlineSteps + 1, {}, {}}, 0, 8, 1000));
  CHECK_FALSE(fits({1, {1}, {INT64_MIN}}, 0, 3, 1000));
}

TEST_CASE("slab space is never lent twice, and comes back whole") {
  constexpr int64_t kUnit = 256;
  Arena arena(4 * kUnit, 4 * kUnit, kUnit);
  Arena::Lease first = arena.take(1);
  Arena::Lease second = arena.take(kUnit + 1);
  Arena::Lease third = arena.take(kUnit);
  CHECK(first.get_deleter().offset == 4 * kUnit);
  CHECK(second.get_deleter().offset == 5 * kUnit);
  CHECK(third.get_deleter().offset == 7 * kUnit);
  CHECK(arena.take(1) == nullptr);
  first = nullptr;
  third = nullptr;
  CHECK(arena.take(2 * kUnit) == nullptr);
  second = nullptr;
  CHECK(arena.take(4 * kUnit) != nullptr);
}

TEST_CASE("auto chooses by size, memory, node and the turns on a GPU") {
  using Query = ProtocolQuery;
  CHECK(chosen([](Query&) {}) == "peer");
  CHECK(chosen([](Query& query) { query.is_small = true; }) == "inline");
  CHECK(chosen([](Query& query) { query.suits_engine = true; }) == "shared");
  CHECK(chosen([](Query& query) { query.avoids_turn = true; }) == "shared");
  CHECK(chosen([](Query& query) { query.avoids_turn = query.is_to_self = true; }) == "peer");
  CHECK(chosen([](Query& query) { query.goes_to_host = true; }) == "shared");
  CHECK(chosen([](Query& query) { query.can_peer = false; }) == "shared");
  CHECK(chosen([](Query& query) { query = {}; }) == "whole");
  CHECK(chosen([](Query& query) { query = {}, query.can_pipeline = true; }) == "pipelined");
  CHECK(chosen([](Query& query) { query = {}, query.can_pipeline = query.mpi_takes_device = true; }) == "whole");
}

TEST_CASE("a forced protocol steps down where it cannot serve") {
  using Query = ProtocolQuery;
  CHECK(chosen([](Query& query) { query.wanted = Protocol::inlined; }) == "peer");
  CHECK(chosen([](Query& query) { query.wanted = Protocol::peer, query.is_small = true; }) == "peer");
  CHECK(chosen([](Query& query) { query.wanted = Protocol::peer, query.can_peer = false; }) == "shared");
  CHECK(chosen([](Query& query) { query.wanted = Protocol::shared, query.can_share = false; }) == "whole");
  CHECK(chosen([](Query& query) { query = {}, query.wanted = Protocol::shared, query.can_pipeline = true; }) ==
        "pipelined");
  CHECK(chosen([](Query& query) { query.wanted = Protocol::pipelined; }) == "whole");
}

TEST_CASE("chunks are whole runs, never empty, and within their limit") {
  const auto rows_of = [](int64_t run) {
    Side side = dense_side(nullptr);
    side.depth = run != 0 ? 1 : 0;
    if (run != 0) side.steps[0] = make_step(run, 2 * run);
    return side;
  };
  CHECK(chunk_size_for(rows_of(0), 64 << 20, 1 << 20) == 1 << 20);
  CHECK(chunk_size_for(rows_of(4160), 64 << 20, 1 << 20) == 252 * 4160);
  CHECK(chunk_size_for(rows_of(2 << 20), 64 << 20, 1 << 20) == 1 << 20);
  CHECK(chunk_size_for(rows_of(0), 100, 1 << 20) == 100);
  CHECK(chunk_size_for(rows_of(0), 1 << 20, 0) == 256);
}

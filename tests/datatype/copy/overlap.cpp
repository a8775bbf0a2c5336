// Copies whose two sides lie in one array.
#include <algorithm>
#include <random>

#include "harness/api.hpp"

using namespace harness;

TEST_CASE("a copy in place is refused, and one between interleaved layouts is not") {
  for (const gpuferry_memory kind : {kHost, kDevice}) {
    const Buffer memory(kind, bytes_of(std::vector{0, 1, 2, 3, 4, 5}));
    int* const data = reinterpret_cast<int*>(memory.data());
    const Type backwards = Type::vector(6, 1, -1, MPI_INT);
    const Type alternate = Type::vector(3, 1, 2, MPI_INT);
    CHECK_ERROR(ARGUMENT, "overlap", gpuferry_copy(data + 5, 1, backwards, data, 6, MPI_INT, MPI_REPLACE, kReady));
    CHECK_ERROR(ARGUMENT, "overlap", gpuferry_copy(data, 5, MPI_INT, data + 1, 5, MPI_INT, MPI_REPLACE, kReady));
    CHECK_ERROR(ARGUMENT, "overlap", gpuferry_copy(data, 1, alternate, data, 3, MPI_INT, MPI_REPLACE, kReady));
    OK(gpuferry_copy(data, 1, alternate, data + 1, 1, alternate, MPI_REPLACE, kReady));
    OK(gpuferry_copy(data + 4, 2, MPI_INT, data, 6, MPI_INT, MPI_SUM, kReady));
    CHECK(values_of<int>(memory.read()) == std::vector{4, 4, 2, 2, 4, 4});
  }
}

TEST_CASE("a copy within one array is refused exactly if its sides share a byte") {
  constexpr int kCells = 400;
  int refused = 0;
  const int rounds = scaled(600, 20000);
  Buffer memory(kDevice, kCells);
  for (int round = 0; round < rounds; ++round) {
    INFO("TEST_SEED=" << option("TEST_SEED", 1) + round);
    std::mt19937 random(static_cast<unsigned>(option("TEST_SEED", 1) + round));
    const auto between = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
    // A block of a matrix, forwards or backwards, as strides or as a shuffled list. `cells` are in its order.
    const auto place_block = [&](int rows, int columns, std::vector<int>& cells) {
      const int step = between(1, 3);
      const int pitch = (columns * step + between(1, 9)) * (between(0, 3) == 0 ? -1 : 1);
      const int corner = between(180, 200);
      for (int cell = 0; cell < rows * columns; ++cell)
        cells.push_back(corner + cell / columns * pitch + cell % columns * step);
      if (between(0, 2) != 0)
        return std::pair{corner, Type::hvector(rows, 1, pitch, Type::vector(columns, 1, step, MPI_BYTE))};
      std::shuffle(cells.begin(), cells.end(), random);
      return std::pair{0, Type::indexed(std::vector(cells.size(), 1), cells, MPI_BYTE)};
    };
    const int rows = between(1, 4);
    const int columns = between(1, 4);
    std::vector<int> read;
    std::vector<int> written;
    const auto [from, from_type] = place_block(rows, columns, read);
    const auto [to, to_type] = place_block(columns, rows + between(0, 1), written);
    written.resize(read.size());

    const Bytes before = pattern(kCells, static_cast<uint64_t>(round));
    Bytes expected = before;
    memory.write(before);
    const int code =
        gpuferry_copy(memory.data() + from, 1, from_type, memory.data() + to, 1, to_type, MPI_REPLACE, kReady);
    if (std::find_first_of(read.begin(), read.end(), written.begin(), written.end()) != read.end()) {
      CHECK_ERROR(ARGUMENT, "overlap", code);
      ++refused;
    } else {
      OK(code);
      for (size_t cell = 0; cell < read.size(); ++cell) expected[written[cell]] = before[read[cell]];
    }
    CHECK(difference(memory.read(), expected) == "");
  }
  CHECK(refused > rounds / 10);
  CHECK(refused < rounds * 9 / 10);
}

// gpuferry_type_strided.
#include <algorithm>
#include <numeric>

#include "datatype/copy/mostly_device.hpp"
#include "harness/api.hpp"

using namespace harness;

namespace {

class View {
 public:
  View(const std::vector<MPI_Count>& extents, const std::vector<MPI_Aint>& strides, MPI_Datatype element = MPI_INT) {
    OK(gpuferry_type_strided(static_cast<int>(extents.size()), extents.data(), strides.data(), element, &type_));
  }
  ~View() { MPI_Type_free(&type_); }
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  operator MPI_Datatype() const { return type_; }

 private:
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
};

std::vector<int> counting(int count) {
  std::vector<int> values(static_cast<size_t>(count));
  std::iota(values.begin(), values.end(), 0);
  return values;
}

}  // namespace

TEST_CASE("views give array order for any strides") {
  for (int round = 0; round < scaled(150, 2000); ++round) {
    INFO("TEST_SEED=" << option("TEST_SEED", 1) + round);
    Random random(option("TEST_SEED", 1) + round);
    std::vector<MPI_Count> extents;
    std::vector<MPI_Aint> strides;
    constexpr int kMiddle = 4096;
    std::vector<int> expected{kMiddle};
    for (int dimension = random.between(0, 6); dimension > 0; --dimension) {
      const int extent = random.one_in(30) ? 0 : random.between(1, 5);
      const int stride = random.pick<int>({0, 1, 1, -1, 2, 4, 5, -7, 20, 100});
      extents.push_back(extent);
      strides.push_back(stride * MPI_Aint{sizeof(int)});
      std::vector<int> refined;
      for (const int outer : expected) {
        for (int index = 0; index < extent; ++index) refined.push_back(outer + index * stride);
      }
      expected = refined;
    }
    const View view(extents, strides);
    const Buffer source(mostly_device(random), bytes_of(counting(2 * kMiddle)));
    const Buffer target(mostly_device(random), expected.size() * sizeof(int));
    OK(gpuferry_copy(source.data() + kMiddle * sizeof(int), 1, view, target.data(), std::ssize(expected), MPI_INT,
                     MPI_REPLACE, kReady));
    CHECK(values_of<int>(target.read()) == expected);
  }
}

TEST_CASE("views transpose, and are datatypes to MPI too") {
  for (const auto& [rows, columns] : {std::pair{3, 5}, {64, 96}, {257, 131}}) {
    std::vector<int> transposed;
    transposed.reserve(rows * columns);
    for (int cell = 0; cell < rows * columns; ++cell) transposed.push_back(cell % rows * columns + cell / rows);
    const std::vector<int> matrix = counting(rows * columns);
    const View by_columns({columns, rows}, {4, 4 * MPI_Aint{columns}});
    const View into_columns({rows, columns}, {4, 4 * MPI_Aint{rows}});
    for (const gpuferry_memory kind : {kHost, kDevice}) {
      const Buffer source(kind, bytes_of(matrix));
      const Buffer gathered(kind, source.size());
      const Buffer scattered(kind, source.size());
      OK(gpuferry_copy(source.data(), 1, by_columns, gathered.data(), rows * columns, MPI_INT, MPI_REPLACE, kReady));
      OK(gpuferry_copy(source.data(), rows * columns, MPI_INT, scattered.data(), 1, into_columns, MPI_REPLACE, kReady));
      CHECK(difference(gathered.read(), bytes_of(transposed)) == "");
      CHECK(difference(scattered.read(), bytes_of(transposed)) == "");
    }
    std::vector<int> by_mpi(matrix.size());
    MPI_Sendrecv(matrix.data(), 1, by_columns, 0, 0, by_mpi.data(), rows * columns, MPI_INT, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    CHECK(by_mpi == transposed);
  }
}

TEST_CASE("a view of bytes that run backwards has its span as its extent") {
  const MPI_Count extent = 3;
  const MPI_Aint stride = -1;
  const Bytes bytes{0, 1, 2, 3, 4, 5, 6, 7};
  for (const int gap : {0, 1}) {
    MPI_Datatype view = MPI_DATATYPE_NULL;
    OK(gpuferry_type_strided(1, &extent, &stride, Type::resized(0, 1 + gap, MPI_BYTE), &view));
    Bytes by_us(6);
    Bytes by_mpi(6);
    OK(gpuferry_copy(&bytes[2], 2, view, by_us.data(), 6, MPI_BYTE, MPI_REPLACE, kReady));
    MPI_Sendrecv(&bytes[2], 2, view, 0, 0, by_mpi.data(), 6, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Type_free(&view);
    CHECK(by_us == (gap == 0 ? Bytes{2, 1, 0, 5, 4, 3} : Bytes{2, 1, 0, 6, 5, 4}));
    CHECK(by_mpi == by_us);
  }
}

TEST_CASE("a bad view is refused") {
  const MPI_Count extents[] = {3, MPI_Count{1} << 40, MPI_Count{1} << 40, -1};
  const MPI_Aint strides[] = {4, 0, 0, MPI_Aint{1} << 62};
  MPI_Datatype view = MPI_DATATYPE_NULL;
  CHECK_ERROR(ARGUMENT, "dims", gpuferry_type_strided(-1, extents, strides, MPI_INT, &view));
  CHECK_ERROR(ARGUMENT, "extents", gpuferry_type_strided(1, nullptr, strides, MPI_INT, &view));
  CHECK_ERROR(ARGUMENT, "strides", gpuferry_type_strided(1, extents, nullptr, MPI_INT, &view));
  CHECK_ERROR(ARGUMENT, "view", gpuferry_type_strided(1, extents, strides, MPI_INT, nullptr));
  CHECK_ERROR(ARGUMENT, "MPI_DATATYPE_NULL", gpuferry_type_strided(1, extents, strides, MPI_DATATYPE_NULL, &view));
  CHECK_ERROR(ARGUMENT, "extent", gpuferry_type_strided(1, extents + 3, strides, MPI_INT, &view));
  CHECK_ERROR(ARGUMENT, "overflow", gpuferry_type_strided(2, extents + 1, strides + 1, MPI_INT, &view));
  CHECK_ERROR(ARGUMENT, "overflow", gpuferry_type_strided(1, extents, strides + 3, MPI_INT, &view));
  CHECK(view == MPI_DATATYPE_NULL);
}

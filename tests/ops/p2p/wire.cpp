// On an ordinary communicator one call is one MPI call, with the user's type signature.
#include <optional>

#include "harness/api.hpp"

using namespace harness;

namespace {

struct Posted {
  std::vector<MPI_Datatype> signature;
  int tag;
  MPI_Comm comm;

  bool operator==(const Posted&) const = default;
};

std::optional<std::vector<Posted>> posted;

// The named types in a message, in order.
std::vector<MPI_Datatype> signature_of(int count, MPI_Datatype type) {
  int integers = 0;
  int addresses = 0;
  int types = 0;
  int combiner = 0;
  MPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
  if (combiner == MPI_COMBINER_NAMED) return std::vector(count, type);
  std::vector<int> numbers(integers + 1);
  std::vector<MPI_Aint> offsets(addresses + 1);
  std::vector<MPI_Datatype> members(types);
  MPI_Type_get_contents(type, integers, addresses, types, numbers.data(), offsets.data(), members.data());
  const auto size_of = [](MPI_Datatype sized) {
    int size = 0;
    MPI_Type_size(sized, &size);
    return size;
  };
  std::vector<MPI_Datatype> signature;
  for (int member = 0; member < types; ++member) {
    const int copies = combiner == MPI_COMBINER_STRUCT ? numbers[member + 1] : size_of(type) / size_of(members[member]);
    const std::vector<MPI_Datatype> part = signature_of(copies, members[member]);
    signature.insert(signature.end(), part.begin(), part.end());
    if (part.at(0) != members[member]) MPI_Type_free(&members[member]);
  }
  const size_t period = signature.size();
  while (signature.size() < period * count) signature.push_back(signature[signature.size() - period]);
  return signature;
}

}  // namespace

#pragma GCC visibility push(default)

int MPI_Isend(const void* buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm, MPI_Request* request) {
  if (posted) posted->push_back({signature_of(count, type), tag, comm});
  return PMPI_Isend(buf, count, type, dest, tag, comm, request);
}

int MPI_Irecv(void* buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Request* request) {
  if (posted) posted->push_back({signature_of(count, type), tag, comm});
  return PMPI_Irecv(buf, count, type, source, tag, comm, request);
}

#pragma GCC visibility pop

TEST_CASE("MPI sees the user's signature, tag and communicator") {
  const Type record = Type::structure({1, 2, 1}, {0, 4, 16}, {MPI_CHAR, MPI_INT, MPI_DOUBLE});
  const Shape shapes[] = {
      dense_ints(kFew), {7, Type::vector(5, 2, 3, MPI_FLOAT)}, {3, record}, {2, Type::vector(2, 2, 3, record)}};
  for_each_ordinary_route([&](const Route& route, MPI_Comm comm) {
    for (const Shape& shape : shapes) {
      for (const gpuferry_memory kind : {kHost, kDevice}) {
        if (!suits(route, kind, shape)) continue;
        INFO(shape.text() << " in " << name_of(kind) << " memory");
        const Operand out(kind, shape, mine());
        const Operand in(kind, shape, kStale);
        posted.emplace();
        pass_on(out, in, comm, kReady, 11);
        const bool as_given = *posted == std::vector(2, Posted{signature_of(shape.count(), shape.type()), 11, comm});
        posted.reset();
        CHECK(as_given);
      }
    }
  });
}

// What a collective does with its buffers on this rank. All that differs between collectives is in their rules.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "datatype/buffer.hpp"
#include "datatype/half.hpp"
#include "ops/collectives/call.hpp"
#include "request/communicator.hpp"

namespace gpuferry::collectives {

enum class Flow : uint8_t { none, read, write, both };

inline bool reads(Flow flow) { return flow == Flow::read || flow == Flow::both; }
inline bool writes(Flow flow) { return flow == Flow::write || flow == Flow::both; }

enum class Form : uint8_t {
  unused,   // MPI ignores the argument on this rank
  uniform,  // equal blocks, one after the other
  varying,  // counts, and displacements in extents of the type
  typed,    // counts, types, and displacements in bytes
};

struct ArgumentNames {
  BufferNames one;
  const char* counts;
  const char* displacements;
  const char* types;
};

// What MPI is given of a buffer, at the least.
enum class Handling : uint8_t {
  as_given,  // perhaps the program's own memory and datatype
  no_gaps,   // a contiguous datatype
  copy,      // the same, and never the program's memory
};

// One buffer argument, and the blocks that it holds. `argument` is rewritten on its way to MPI.
struct Use {
  explicit Use(const Argument& given) : argument(given) {}

  Argument argument;
  const ArgumentNames* names = nullptr;
  Form form = Form::unused;
  Flow flow = Flow::none;
  Flow own_flow = Flow::none;
  bool is_for_all_neighbors = false;  // the one block goes to each of them
  int blocks = 0;
  int own = -1;                     // the block that this rank keeps for itself, if that is special
  int entries = 0;                  // of each array
  int64_t uniform_count = 0;        // of each block
  int64_t result_count = -1;        // if only the start of the one block is written
  mutable LaggingPlaces lagging{};  // noted as its blocks are classified
  Place seen{};                     // the memory that a block was last found in, which spares looking up its like
  std::vector<int> neighbors{};     // the rank of each block, in a neighbour collective
  Handling handling = Handling::as_given;
  const Datatype* unit = nullptr;  // if set, MPI is told of so many of these, whatever the type

  bool has_stand_in() const { return is_used() && argument.spread.array != MPI_DATATYPE_NULL; }
  bool is_used() const { return form != Form::unused; }
  bool has_no_peer(int block) const {
    return !neighbors.empty() && !is_for_all_neighbors && neighbors[block] == MPI_PROC_NULL;
  }
  Flow flow_of(int block) const { return has_no_peer(block) ? Flow::none : block == own ? own_flow : flow; }
  int64_t count_of(int block) const {
    return form == Form::uniform ? uniform_count : has_no_peer(block) ? 0 : argument.counts[block];
  }
  MPI_Datatype type_of(int block) const { return form == Form::typed ? argument.types[block] : argument.type; }
};

// What a type stands for in a collective.
inline const Datatype& element_of(const Datatype& type) {
  return *(type.view_element() != nullptr ? type.view_element() : &type);
}

// Whatever MPI's arguments point to, which must last as long as the operation.
using Kept = std::vector<std::shared_ptr<const void>>;

struct Plan {
  // Throws an ARGUMENT error for a bad root, count or array, or a missing topology. Makes no communication.
  Plan(const Call& call, const Communicator& comm, gpuferry_form given_form);

  bool is_reduction() const { return pattern == Pattern::reduction; }
  bool is_persistent() const { return form == GPUFERRY_FORM_PERSISTENT; }
  // Where MPI's call has one count and one type: the argument that gives them.
  const Use& data() const { return send.is_used() ? send : receive; }
  // The buffer that holds all the data of a broadcast, an allgather or a reduction.
  const Use& whole() const { return kind == Kind::allgather ? receive : data(); }

  // Does `work` unless there is a failure, and keeps a DEVICE error of it as that.
  template <class Work>
  void attempt(Work work) {
    try {
      if (!failure) work();
    } catch (const Error& error) {
      if (error.code() != GPUFERRY_ERROR_DEVICE) throw;
      failure = error;
    }
  }
  void throw_failure() {
    if (failure) throw Error(*std::exchange(failure, std::nullopt));
  }

  // For an argument that MPI ignores, or that has no data: a GPU-aware MPI may copy to the user's address all the same.
  void forget_buffer(Use& use) const;

  // Zeroed.
  template <class T>
  T* new_array(int entries) {
    auto array = std::make_shared<T[]>(static_cast<size_t>(entries) + 1);  // NOLINT(*-c-arrays): MPI refuses null
    T* const first = array.get();
    kept.emplace_back(std::move(array), first);
    return first;
  }

  Kind kind;
  const char* name;
  Pattern pattern;
  gpuferry_form form;
  gpuferry_stream stream = GPUFERRY_STREAM_NONE;  // as the program gave it
  bool is_for_graph = false;                      // it is set only across nodes, where that changes the algorithm
  int root;
  MPI_Op op;
  std::optional<Half> half;  // of a built-in op on floats of 16 bits
  int rank = 0;
  int size = 0;
  int peers = 0;
  bool is_inter = false;
  bool is_in_place = false;
  bool is_cartesian = false;
  bool has_wide_counts = false;  // the arguments are for MPI 4's _c form
  Use send;
  Use receive;
  Kept kept;
  std::optional<Error> failure;  // of this rank's GPU or stream, before the collective has begun
};

// The bytes of Plan::whole().
int64_t whole_bytes(const Plan& plan);

// The class of MPI call that it is.
gpuferry_operation operation_of(const Plan& plan);

}  // namespace gpuferry::collectives

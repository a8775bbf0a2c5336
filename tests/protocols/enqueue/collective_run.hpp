// One collective on a stream, checked against plain MPI.
#pragma once

#include <list>
#include <numeric>

#include "protocols/enqueue/common.hpp"

namespace enqueue {

using Ints = std::vector<int>;

inline Ints input_of(int rank, int round, int count) {
  Ints ints(static_cast<size_t>(count) * static_cast<size_t>(world_size()));
  std::iota(ints.begin(), ints.end(), 1000 * rank + 77 * round);
  return ints;
}

inline Ints uneven_counts(int count) {
  Ints counts;
  for (int rank = 0; rank < world_size(); ++rank) counts.push_back(count - rank % 2);
  return counts;
}

inline Ints starts_of_blocks(int count) {
  Ints starts;
  for (int rank = 0; rank < world_size(); ++rank) starts.push_back(rank * count);
  return starts;
}

// Each has buffers of `count` ints for each rank, and the same call of plain MPI's as its reference.
struct Collective {
  const char* name;
  std::function<int(void* in, void* out, int count, MPI_Comm, gpuferry_stream, gpuferry_request*)> post;
  std::function<int(void* in, void* out, int count)> reference;
};

#define COLLECTIVE(name, Name, ...)                                                                                \
  Collective {                                                                                                     \
#name,                                                                                                           \
        []([[maybe_unused]] void* in, void* out, int count, MPI_Comm comm, gpuferry_stream stream, gpuferry_request* request) {       \
          return request != nullptr ? gpuferry_i##name(__VA_ARGS__, comm, stream, request)                           \
                                    : gpuferry_##name(__VA_ARGS__, comm, stream);                                    \
        },                                                                                                           \
        []([[maybe_unused]] void* in, void* out, int count) { return MPI_##Name(__VA_ARGS__, MPI_COMM_WORLD); } \
  }

inline const std::vector<Collective>& all_collectives() {
  static const std::vector<Collective> all{
      COLLECTIVE(allreduce, Allreduce, in, out, count, MPI_INT, MPI_SUM),
      COLLECTIVE(allreduce, Allreduce, MPI_IN_PLACE, out, count * world_size(), MPI_INT, MPI_SUM),
      COLLECTIVE(reduce, Reduce, in, out, count, MPI_INT, MPI_MAX, world_size() - 1),
      COLLECTIVE(reduce_scatter_block, Reduce_scatter_block, in, out, count, MPI_INT, MPI_SUM),
      COLLECTIVE(scan, Scan, in, out, count, MPI_INT, MPI_SUM),
      COLLECTIVE(exscan, Exscan, in, out, count, MPI_INT, MPI_SUM),
      COLLECTIVE(allgatherv, Allgatherv, in, count - world_rank() % 2, MPI_INT, out, uneven_counts(count).data(),
                 starts_of_blocks(count).data(), MPI_INT),
      COLLECTIVE(allgather, Allgather, MPI_IN_PLACE, 0, MPI_INT, out, count, MPI_INT),
      COLLECTIVE(bcast, Bcast, out, count, MPI_INT, 0),
      COLLECTIVE(gather, Gather, in, count, MPI_INT, out, count, MPI_INT, 0),
      COLLECTIVE(scatter, Scatter, in, count, MPI_INT, out, count, MPI_INT, world_size() - 1),
      COLLECTIVE(allgather, Allgather, in, count, MPI_INT, out, count, MPI_INT),
      COLLECTIVE(alltoall, Alltoall, in, count, MPI_INT, out, count, MPI_INT),
  };
  return all;
}

#undef COLLECTIVE

// The buffers of one collective, which the stream fills before it and saves after it.
class Run {
 public:
  Run(const Collective& collective, int count) : collective_(collective), count_(count) {}

  void fill(gpuferry_stream stream, int round) {
    expected_ = input_of(world_rank(), round + 100, count_);
    Ints input = input_of(world_rank(), round, count_);
    sources_.emplace_back(kDevice, bytes_of(input));
    RUNTIME(queue_copy, stream, in_.data(), sources_.back().data(), in_.size());
    sources_.emplace_back(kDevice, bytes_of(expected_));
    RUNTIME(queue_copy, stream, out_.data(), sources_.back().data(), out_.size());
    collective_.reference(input.data(), expected_.data(), count_);
  }
  void post(MPI_Comm comm, gpuferry_stream stream, gpuferry_request* request) const {
    OK(collective_.post(in_.data(), out_.data(), count_, comm, stream, request));
  }
  void save(gpuferry_stream stream) const {
    RUNTIME(queue_copy, stream, saved_.data(), out_.data(), out_.size());
    RUNTIME(queue_fill, stream, in_.data(), 0xEE, in_.size());
  }
  void enqueue(MPI_Comm comm, gpuferry_stream stream) const {
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    post(comm, stream, &request);
    OK(gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
    save(stream);
  }
  bool is_right() const { return saved_.read() == bytes_of(expected_); }

 private:
  size_t size() const { return sizeof(int) * static_cast<size_t>(count_) * static_cast<size_t>(world_size()); }

  const Collective& collective_;
  int count_;
  Buffer in_{kDevice, size()};
  Buffer out_{kDevice, size()};
  Buffer saved_{kDevice, size()};
  std::list<Buffer> sources_;
  Ints expected_;
};

}  // namespace enqueue

// gpuferry_copy between a strided array and a contiguous one, from the call to its completion.
#include "subcommands/pack.hpp"

namespace bench {
namespace {

// Open MPI makes one device copy for each run, which would take minutes on the largest shapes.
constexpr int64_t kMostRunsForOpenMpi = 100'000;

class Packing {
 public:
  Packing(Device& device, Shape shape, Direction direction)
      : device_(device),
        shape_(std::move(shape)),
        direction_(direction),
        bytes_(static_cast<int>(shape_.bytes())),
        strided_(device, shape_.span),
        packed_(device, bytes_) {
    if (!shape_.index.empty()) upload_index();
    const Part strided{strided_, shape_.layout};
    const Part packed{packed_, nest(0, bytes_)};
    check_ = packs() ? check_of({strided}, {packed}) : check_of({packed}, {strided});
  }

  int64_t bytes() const { return bytes_; }

  std::vector<Method> host_methods() {
    return {{"gpuferry", Role::ours, check_, [this] { by_gpuferry(GPUFERRY_STREAM_NONE); }},
            {"mpi-pack", Role::rival, check_, [this] { by_mpi(); }}};
  }

  std::vector<Method> gpu_methods() {
    std::vector<Method> methods{
        {"gpuferry", Role::ours, check_, [this] { by_gpuferry(GPUFERRY_STREAM_NONE); }},
        {"gpuferry-stream", Role::ours, check_, waited([this] { by_gpuferry(device_.stream()); })},
        {"hand-kernel", Role::rival, check_,
         waited([this] { device_.move(direction_, strided_.data(), shape_.layout, packed_.data()); })},
        contiguous_copy()};
    if (shape_.rows) methods.push_back({"memcpy2d", Role::rival, check_, waited([this] { by_rows(*shape_.rows); })});
    const bool hopeless = shape_.runs > kMostRunsForOpenMpi && mpi_version().starts_with("Open MPI");
    methods.push_back({.name = "mpi-pack",
                       .role = Role::rival,
                       .check = check_,
                       .run = [this] { by_mpi(); },
                       .needs_gpu_aware_mpi = true,
                       .may_be_very_slow = true,
                       .skipped = hopeless ? "Open MPI copies each run on its own" : ""});
    return methods;
  }

 private:
  bool packs() const { return direction_ == Direction::pack; }
  char* buffer() const { return strided_.data() + shape_.start; }

  void upload_index() {
    const size_t size = shape_.index.size() * sizeof(uint32_t);
    index_ = device_.allocate(size, Place::device);
    device_.copy(index_.get(), shape_.index.data(), size);
    device_.synchronize();
    shape_.layout.index = reinterpret_cast<const uint32_t*>(index_.get());
  }

  template <typename Enqueue>
  std::function<void()> waited(const Enqueue& enqueue) {
    return [this, enqueue] {
      enqueue();
      device_.synchronize();
    };
  }

  void by_gpuferry(gpuferry_stream stream) const {
    MPI_Datatype type = shape_.type.get();
    ours(packs() ? gpuferry_copy(buffer(), shape_.count, type, packed_.data(), bytes_, MPI_BYTE, MPI_REPLACE, stream)
                 : gpuferry_copy(packed_.data(), bytes_, MPI_BYTE, buffer(), shape_.count, type, MPI_REPLACE, stream));
  }

  void by_mpi() const {
    MPI_Datatype type = shape_.type.get();
    int position = 0;
    mpi(packs() ? MPI_Pack(buffer(), shape_.count, type, packed_.data(), bytes_, &position, MPI_COMM_WORLD)
                : MPI_Unpack(packed_.data(), bytes_, &position, buffer(), shape_.count, type, MPI_COMM_WORLD));
  }

  void by_rows(Repeat rows) {
    const size_t run = bytes_ / rows.count;
    packs() ? device_.copy_rows(packed_.data(), run, buffer(), rows.stride, run, rows.count)
            : device_.copy_rows(buffer(), rows.stride, packed_.data(), run, run, rows.count);
  }

  Method contiguous_copy() {
    const Part from{Array(device_, bytes_), nest(0, bytes_)};
    const Part to{Array(device_, bytes_), from.layout};
    return {"contiguous-copy", Role::reference, check_of({from}, {to}),
            waited([this, from, to] { device_.copy(to.array.data(), from.array.data(), bytes_); })};
  }

  Device& device_;
  Shape shape_;
  Direction direction_;
  int bytes_;
  Array strided_;
  Array packed_;
  Memory index_;
  Check check_;
};

void run_copies(Bench& bench, bool on_gpu) {
  const int shrink = (on_gpu ? 1 : 4) * (bench.options().small ? 8 : 1);
  for (const NamedShape& shape : pack_shapes(shrink)) {
    for (const Direction direction : {Direction::pack, Direction::unpack}) {
      const std::string name =
          (on_gpu ? "gpu/" : "cpu/") + shape.name + (direction == Direction::pack ? "/pack" : "/unpack");
      const auto compare = [&](Device& device) {
        Packing packing(device, shape.make(), direction);
        bench.compare({name, packing.bytes(), on_gpu ? packing.gpu_methods() : packing.host_methods()});
      };
      on_gpu ? bench.on_gpu(name, compare) : bench.on_host(name, [&] { compare(cpu()); });
    }
  }
}

void run_pack(Bench& bench) {
  run_copies(bench, true);
  run_copies(bench, false);
  run_decoding(bench);
}

const bool kHasPack =
    add_subcommand({"pack", "packing and unpacking on the GPU and the CPU; decoding (1 rank)", run_pack, 1, 1});

}  // namespace
}  // namespace bench

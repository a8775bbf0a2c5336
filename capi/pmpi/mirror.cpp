#include "mirror.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "base/mpi_says.hpp"

namespace gpuferry::pmpi {
namespace {

// Addresses keep their alignment up to this.
constexpr uintptr_t kAlignment = 64;
// From here on a range is mapped without a reservation, since it may be far larger than its blocks.
constexpr size_t kSmallestMapping = size_t{64} << 20;

std::shared_ptr<const MPI_Datatype> same_as(MPI_Datatype type) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  // Not a duplicate, which would run the copy callbacks of the program's attributes.
  check_mpi(PMPI_Type_contiguous(1, type, &made));
  PMPI_Type_commit(&made);
  return std::shared_ptr<MPI_Datatype>(new MPI_Datatype(made), [](MPI_Datatype* held) {
    if (!mpi_says(MPI_Finalized)) MPI_Type_free(held);
    delete held;
  });
}

bool must_overlap(MPI_Datatype type) {
  MPI_Count lowest = 0;
  MPI_Count span = 0;
  PMPI_Type_get_true_extent_x(type, &lowest, &span);
  return packed_size({nullptr, 1, type}) > span;
}

// gpuferry_copy writes no layout that overlaps itself, but a source may have one. MPI_Unpack does not mind.
bool load_overlapping(const Block& from, void* to) {
  const MPI_Count bytes = packed_size(from);
  if (bytes > INT_MAX || from.count > INT_MAX || quiet_self() == MPI_COMM_NULL) return false;
  std::vector<char> packed(static_cast<size_t>(bytes));
  int position = 0;
  return copy_block(from, {packed.data(), bytes, MPI_BYTE}) == GPUFERRY_SUCCESS &&
         PMPI_Unpack(packed.data(), static_cast<int>(bytes), &position, to, static_cast<int>(from.count), from.type,
                     quiet_self()) == MPI_SUCCESS;
}

}  // namespace

int copy_block(const Block& from, const Block& to, MPI_Op op) {
  const size_t before = deferred_handlers;
  const int code = gpuferry_copy(from.base, from.count, from.type, const_cast<void*>(to.base), to.count, to.type, op,
                                 GPUFERRY_STREAM_NONE);
  deferred_handlers = before;
  return code;
}

HostRange::HostRange(uintptr_t begin, uintptr_t end) : bytes_(end - begin + kAlignment) {
  memory_ = bytes_ < kSmallestMapping ? operator new(bytes_)
                                      : mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory_ == MAP_FAILED) throw std::bad_alloc();
  const uintptr_t shift = (reinterpret_cast<uintptr_t>(memory_) - begin + kAlignment - 1) / kAlignment * kAlignment;
  shift_ = static_cast<MPI_Count>(shift);
}

HostRange::~HostRange() {
  if (bytes_ < kSmallestMapping) {
    operator delete(memory_);
  } else {
    munmap(memory_, bytes_);
  }
}

Mirror::Mirror(Caller caller, std::vector<Block> blocks) : caller_(std::move(caller)), blocks_(std::move(blocks)) {
  uintptr_t begin = UINTPTR_MAX;
  uintptr_t end = 0;
  MPI_Datatype previous = MPI_DATATYPE_NULL;
  for (Block& block : blocks_) {
    MPI_Count lowest = 0;
    MPI_Count span = 0;
    MPI_Count reach = 0;
    PMPI_Type_get_true_extent_x(block.type, &lowest, &span);
    if (__builtin_mul_overflow(block.count - 1, extent_of(block.type), &reach))
      caller_.fail(MPI_ERR_COUNT, "the count and the datatype overflow a signed 64-bit size");
    const auto first = reinterpret_cast<uintptr_t>(offset_by(block.base, lowest));
    begin = std::min(begin, first + static_cast<uintptr_t>(std::min<MPI_Count>(reach, 0)));
    end = std::max(end, first + static_cast<uintptr_t>(span + std::max<MPI_Count>(reach, 0)));
    if (is_predefined(block.type)) continue;
    if (std::exchange(previous, block.type) != block.type) types_.push_back(same_as(block.type));
    block.type = *types_.back();
  }
  try {
    range_ = std::make_unique<HostRange>(begin, end);
  } catch (const std::bad_alloc&) {
    caller_.fail(MPI_ERR_NO_MEM,
                 "no host memory for a copy of device memory that spans " + std::to_string(end - begin) + " bytes");
  }
}

void Mirror::load(const Block& part) const {
  if (must_overlap(part.type) && load_overlapping(part, translate(part.base))) return;
  const int code = copy_block(part, {translate(part.base), part.count, part.type});
  if (code != GPUFERRY_ERROR_ARGUMENT || !load_overlapping(part, translate(part.base))) caller_.check(code);
}

void Mirror::store(const Block& part) const {
  caller_.check(copy_block({translate(part.base), part.count, part.type}, part));
}

void* Mirrors::add(const void* base, std::vector<Block> blocks, Access access) {
  std::erase_if(blocks, is_void);
  if (std::ranges::none_of(blocks, [](const Block& block) { return memory_of(block).is_on_device(); }))
    return const_cast<void*>(base);
  entries_.push_back({Mirror(caller_, std::move(blocks)), access});
  return entries_.back().mirror.translate(base);
}

void Mirrors::prepare() {
  is_delivered_ = false;
  for (const auto& [mirror, access] : entries_) {
    if (access == Access::written) continue;
    for (const Block& block : mirror.blocks()) mirror.load(block);
  }
}

void Mirrors::deliver() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_delivered_, true)) return;
  for (const auto& [mirror, access] : entries_) {
    if (access == Access::read) continue;
    for (const Block& block : mirror.blocks()) mirror.store(block);
  }
  if (!is_persistent) entries_.clear();
}

bool Mirrors::settle(gpuferry_request request, Blocking blocking) {
  if (!has_ended(request, blocking)) return false;
  deliver();
  return true;
}

bool has_ended(gpuferry_request request, Blocking blocking) {
  int is_done = 0;
  do {
    check_mpi(mpi_code(gpuferry_request_get_status(request, &is_done, MPI_STATUS_IGNORE)));
  } while (is_done == 0 && blocking == Blocking::yes);
  return is_done != 0;
}

}  // namespace gpuferry::pmpi

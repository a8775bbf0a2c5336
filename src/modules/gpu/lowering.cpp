#include "modules/gpu/lowering.hpp"

#include <algorithm>
#include <cstdlib>

namespace gpuferry::gpu {
namespace {

// Memory moves in sectors of this size: a dimension with a stride up to it wastes none.
constexpr int64_t kSector = 32;
constexpr int64_t kCacheLineBytes = 128;

// Dividing a size by a power of two leaves its reciprocal as it is.
Divisor divisor_of(const Step& step, uint32_t word_log2) {
  const int64_t words = step.size >> word_log2;
  return {static_cast<uint32_t>(words), static_cast<uint32_t>(step.reciprocal >> 32) + 1,
          static_cast<uint32_t>(31 + ceil_log2(words))};
}

Divisor divisor_of(uint32_t value) { return divisor_of(make_step(value, 0), 0); }

// Appends the levels of a side whose positions are below `reach`. A level that is never left adds nothing.
template <class Level>
bool append_levels(const Side& side, int64_t reach, ChainJob<Level>& job) {
  const auto append = [&](const Step& step) -> Level* {
    if (job.depth == kChainLevels || step.stride != static_cast<int32_t>(step.stride)) return nullptr;
    Level& level = job.levels[job.depth++];
    level = {};
    level.size = divisor_of(step, job.word_log2);
    level.stride = static_cast<int32_t>(step.stride);
    return &level;
  };
  for (int depth = 0; depth < side.depth; ++depth) {
    if (side.steps[depth].size >= reach) continue;
    if (append(side.steps[depth]) == nullptr) return false;
    reach = side.steps[depth].size;
  }
  if constexpr (std::is_same_v<Level, StridedLevel>) {
    return is_regular(side);
  } else {
    static_assert(NodeKind{} == NodeKind::repeat);
    for (int32_t at = side.node; at != kRun; at = side.host_tables.nodes[at].child) {
      const Node& node = side.host_tables.nodes[at];
      const bool uneven = node.kind == NodeKind::uneven_table;
      if (!uneven && node.step.size >= reach) continue;
      if (uneven && (node.children != kAbsent || node.count > INT32_MAX)) return false;
      Level* const level = append(node.step);
      if (level == nullptr) return false;
      level->kind = node.kind;
      if (node.kind != NodeKind::repeat) level->offsets = side.tables.words + node.offsets;
      if (uneven) {
        level->granule_log2 = static_cast<int32_t>(node.granule_log2);
        level->starts = side.tables.words + node.starts;
        level->directory = side.tables.words + node.directory;
      } else {
        reach = node.step.size;
      }
    }
    return true;
  }
}

template <class Level>
bool lower_chain(const Piece& piece, uint32_t word_log2, ChainJob<Level>& job) {
  const int64_t end = piece.first + piece.bytes;
  job.from = piece.from.origin;
  job.to = piece.to.origin;
  job.first = static_cast<uint32_t>(piece.first >> word_log2);
  job.end = static_cast<uint32_t>(end >> word_log2);
  job.word_log2 = static_cast<uint16_t>(word_log2);
  job.yields_cache = false;
  job.depth = 0;
  if (!append_levels(piece.from, end, job)) return false;
  job.from_depth = job.depth;
  return append_levels(piece.to, end, job);
}

// The dimensions that the two sides of a job have together, innermost first, by the words in one step.
struct Dimensions {
  uint32_t sizes[kChainLevels];
  int count;
};

template <End kEnd>
int64_t stride_at(const StridedJob& job, uint32_t size) {
  const uint32_t positions[2] = {0, size};
  uintptr_t addresses[2];
  find_addresses<kEnd>(job, positions, addresses);
  return static_cast<int64_t>(addresses[1] - addresses[0]);
}

// The innermost dimension along which a side wastes no sectors, or else the innermost.
template <End kEnd>
int fastest_of(const StridedJob& job, const Dimensions& dimensions) {
  for (int at = 0; at < dimensions.count; ++at) {
    if (std::abs(stride_at<kEnd>(job, dimensions.sizes[at])) <= kSector) return at;
  }
  return 0;
}

// False if the sizes do not divide each other.
bool find_dimensions(const StridedJob& job, Dimensions& dimensions) {
  uint32_t* const sizes = dimensions.sizes;
  const auto size_of = [](const StridedLevel& level) { return level.size.value; };
  uint32_t* const end = std::transform(job.levels, job.levels + job.depth, sizes, size_of);
  std::partial_sort(sizes, end, end);
  dimensions.count = static_cast<int>(std::unique(sizes, end) - sizes);
  for (int at = 1; at < dimensions.count; ++at) {
    if (sizes[at] % sizes[at - 1] != 0) return false;
  }
  return true;
}

// A square, unless the rows or the columns are too few for one, as between an array of structs and a struct of arrays.
void choose_tile(TileJob& job) {
  constexpr int kBanks = 32;
  const int words_log2 = tile_words_log2(size_t{1} << job.words.word_log2);
  const auto fitting = [&](uint32_t count, int other_log2) {
    return std::min({ceil_log2(count), words_log2 - other_log2, ceil_log2(kThreads)});
  };
  const int rows_log2 = fitting(job.rows, fitting(job.columns, words_log2 / 2));
  job.tile_rows_log2 = static_cast<uint32_t>(rows_log2);
  job.tile_columns_log2 = static_cast<uint32_t>(fitting(job.columns, rows_log2));
  job.pitch = (1U << job.tile_columns_log2) + static_cast<uint32_t>(std::max(kBanks >> rows_log2, 1));
}

// Whether a side has a small stride on a level that is not its innermost.
bool may_be_transposed(const StridedJob& job) {
  for (int level = 0; level + 1 < job.depth; ++level) {
    if (level + 1 != job.from_depth && std::abs(int64_t{job.levels[level].stride}) <= kSector) return true;
  }
  return false;
}

int64_t shortest_run(const StridedJob& job) {
  int64_t words = words_in(job);
  for (int level = 0; level < job.depth; ++level) words = std::min<int64_t>(words, job.levels[level].size.value);
  return words << job.word_log2;
}

}  // namespace

uint32_t widest_word_log2(const Piece& piece) {
  const uint64_t bits = piece.from.origin | piece.from.grain | piece.to.origin | piece.to.grain |
                        static_cast<uint64_t>(piece.first | piece.bytes);
  return static_cast<uint32_t>(__builtin_ctzll(bits | sizeof(Wide)));
}

uint32_t scalar_log2(Scalar scalar) {
  uint32_t log2 = 0;
  with_scalar(scalar, [&](auto type) { log2 = static_cast<uint32_t>(ceil_log2(sizeof type)); });
  return log2;
}

bool lower(const Piece& piece, uint32_t word_log2, StridedJob& job) { return lower_chain(piece, word_log2, job); }
bool lower(const Piece& piece, uint32_t word_log2, TableJob& job) { return lower_chain(piece, word_log2, job); }

bool lower(const StridedJob& words, TileJob& job) {
  Dimensions dimensions{};
  if (!may_be_transposed(words) || !find_dimensions(words, dimensions)) return false;
  const int from_fastest = fastest_of<End::from>(words, dimensions);
  const int to_fastest = fastest_of<End::to>(words, dimensions);
  const int row = std::max(from_fastest, to_fastest);
  const int column = from_fastest == to_fastest ? 0 : std::min(from_fastest, to_fastest);
  if (row == 0 || (int64_t{dimensions.sizes[0]} << words.word_log2) > kSector) return false;

  const uint32_t inner = dimensions.sizes[column];
  job.words = words;
  job.row_words = dimensions.sizes[row];
  job.columns = dimensions.sizes[column + 1] / inner;
  // 32 neighbouring words that span enough short rows use whole sectors without a tile.
  if (job.row_words * kSector <= int64_t{32} << words.word_log2) return false;
  job.from = {stride_at<End::from>(words, job.row_words), stride_at<End::from>(words, inner), from_fastest == row};
  job.to = {stride_at<End::to>(words, job.row_words), stride_at<End::to>(words, inner), to_fastest == row};

  // A range within one step of the dimension outside the rows takes only its own rows.
  const uint32_t outer_words = row + 1 < dimensions.count ? dimensions.sizes[row + 1] : UINT32_MAX;
  const uint32_t last = words.end - 1;
  const uint32_t outers = last / outer_words - words.first / outer_words + 1;
  job.base = words.first - words.first % (outers == 1 ? job.row_words : outer_words);
  job.rows = outers == 1 ? (last - job.base) / job.row_words + 1 : outer_words / job.row_words;

  choose_tile(job);
  job.inner = divisor_of(inner);
  job.column_tiles = divisor_of(blocks_for(job.columns, 1 << job.tile_columns_log2));
  job.row_tiles = divisor_of(blocks_for(job.rows, 1 << job.tile_rows_log2));
  job.middles = divisor_of(job.row_words / dimensions.sizes[column + 1]);
  const int64_t blocks = int64_t{outers} * job.middles.value * job.row_tiles.value * job.column_tiles.value * inner;
  job.blocks = static_cast<uint32_t>(blocks);
  const int64_t room = blocks << (job.tile_rows_log2 + job.tile_columns_log2);
  return room <= 4 * words_in(words) && 2 * kThreads * blocks <= words_in(words);
}

void spare_short_runs(std::span<StridedJob> jobs) {
  const auto has_short_runs = [](const StridedJob& job) { return shortest_run(job) < kCacheLineBytes; };
  if (jobs.size() == 1 || std::none_of(jobs.begin(), jobs.end(), has_short_runs)) return;
  for (StridedJob& job : jobs) job.yields_cache = 1U << job.word_log2 == sizeof(Wide) && !has_short_runs(job);
}

int64_t typical_run(const Side& side) {
  int64_t run = side.depth == 0 ? INT64_MAX : side.steps[side.depth - 1].size;
  for (int32_t at = side.node; at != kRun;) {
    const Node& node = side.host_tables.nodes[at];
    const int64_t* const words = side.host_tables.words;
    if (node.kind != NodeKind::uneven_table) {
      run = std::min(run, node.step.size);
      at = node.child;
      continue;
    }
    const int64_t size = words[node.starts + node.count];
    run = std::min(run, size / node.count);
    at = node.children == kAbsent ? node.child
                                  : static_cast<int32_t>(words[node.children + entry_at(node, words, size / 2)]);
  }
  return run;
}

}  // namespace gpuferry::gpu

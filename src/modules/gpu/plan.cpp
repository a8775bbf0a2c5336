#include "modules/gpu/plan.hpp"

#include <algorithm>
#include <span>

#include "modules/gpu/lowering.hpp"

namespace gpuferry::gpu {
namespace {

constexpr int64_t kWindowBytes = 1024;

template <class Wanted>
constexpr bool kExists = Kernels::kIndexOf<Wanted> < Kernels::kCount;

template <class Body, int kCapacity>
void enqueue_batch(Launcher& launcher, const typename Body::Job* jobs, int count) {
  static_assert(kExists<Batch<Body, kCapacity>>);
  Batch<Body, kCapacity> batch;
  uint32_t blocks = 0;
  for (int at = 0; at < count; ++at) {
    batch.first_blocks[at] = blocks;
    batch.jobs[at] = jobs[at];
    blocks += Body::blocks(jobs[at]);
  }
  std::fill(batch.first_blocks + count, batch.first_blocks + kCapacity, UINT32_MAX);
  launcher.enqueue({Kernels::kIndexOf<decltype(batch)>, blocks, &batch, sizeof batch});
}

// Takes the kernel with the smallest argument that holds the jobs.
template <class Body>
void enqueue(Launcher& launcher, const typename Body::Job* jobs, int count) {
  if constexpr (kExists<One<Body>>) {
    if (count == 1) return enqueue_batch<Body, 1>(launcher, jobs, count);
  }
  if constexpr (kExists<Batch<Body, kFaces>>) {
    if (count <= kFaces) return enqueue_batch<Body, kFaces>(launcher, jobs, count);
  }
  if constexpr (kExists<Many<Body>>) enqueue_batch<Body, kMostJobs<typename Body::Job>>(launcher, jobs, count);
}

// Jobs that wait to share a launch.
template <class Job>
struct Queue {
  int count = 0;
  int64_t bytes = 0;
  Job jobs[kMostJobs<Job>];

  Job& next() { return jobs[count]; }
};

class Planner {
 public:
  Planner(Launcher& launcher, const Thresholds& thresholds) : launcher_(launcher), thresholds_(thresholds) {}

  void add(const Piece& piece) {
    const uint32_t word_log2 = widest_word_log2(piece);
    if (piece.combine != Combine::replace) return combine(piece, word_log2);
    if (add_runs(piece, word_log2)) return;
    if (fits_chain(piece, word_log2)) {
      if (lower(piece, word_log2, strided_.next())) {
        if (!copy_tiles(strided_.next())) accept(strided_, piece);
        return;
      }
      if (lower(piece, word_log2, tables_.next())) return accept(tables_, piece);
    }
    walks_.next() = {piece, word_log2};
    accept(walks_, piece);
  }

  void finish() {
    flush(strided_);
    flush(tables_);
    flush(walks_);
    flush(strided_runs_);
    flush(walked_runs_);
  }

 private:
  static bool fits_chain(const Piece& piece, uint32_t word_log2) {
    return (piece.first + piece.bytes) >> word_log2 <= INT32_MAX;
  }

  // Words of 4 and 8 bytes are fast enough, but where they write runs beyond the cache, they cut more sectors.
  bool add_runs(const Piece& piece, uint32_t word_log2) {
    const bool narrow = word_log2 < 2;
    const bool cuts_sectors = word_log2 < 4 && !is_dense(piece.to) && piece.bytes >= thresholds_.uncached_bytes;
    if (narrow ? piece.bytes < thresholds_.shifted_bytes : !cuts_sectors) return false;
    const int64_t run = std::min(typical_run(piece.from), typical_run(piece.to));
    if (run < (narrow ? 1 : 3) * thresholds_.shifted_run) return false;
    if (fits_chain(piece, 0) && lower(piece, 0, strided_runs_.next().addresses)) {
      accept_runs(strided_runs_, piece, run);
    } else {
      walked_runs_.next().addresses = {piece, 0};
      accept_runs(walked_runs_, piece, run);
    }
    return true;
  }

  // Windows hold whole runs where they can, as every cut costs two more ends.
  template <class Job>
  void accept_runs(Queue<Job>& queue, const Piece& piece, int64_t run) {
    using Position = typename Job::Position;
    Job& job = queue.next();
    job.window =
        static_cast<uint32_t>(run >= 2 * kWindowBytes ? kWindowBytes : std::max(run, kWindowBytes / run * run));
    job.first = static_cast<Position>(piece.first);
    job.end = static_cast<Position>(piece.first + piece.bytes);
    job.first_window = job.first - job.first % job.window;
    accept(queue, piece);
  }

  bool copy_tiles(const StridedJob& words) {
    TileJob job;
    if (words_in(words) < thresholds_.tiled_words || !lower(words, job)) return false;
    with_word(words.word_log2, [&](auto word) { enqueue<CopyTiles<decltype(word)>>(launcher_, &job, 1); });
    return true;
  }

  void combine(const Piece& piece, uint32_t aligned_log2) {
    const uint32_t word_log2 = std::max(aligned_log2, scalar_log2(piece.scalar));
    const bool aligned = word_log2 == aligned_log2;
    CombineJob<TableJob> chain{{}, piece.combine, piece.scalar, aligned};
    if (!fits_chain(piece, word_log2) || !lower(piece, word_log2, chain.addresses)) {
      const CombineJob<WalkJob> walk{{piece, word_log2}, piece.combine, piece.scalar, aligned};
      enqueue<CombineWords<WalkJob, 1>>(launcher_, &walk, 1);
    } else if (words_in(chain.addresses) > thresholds_.deep_words) {
      enqueue<CombineWords<TableJob, kDeep>>(launcher_, &chain, 1);
    } else {
      enqueue<CombineWords<TableJob, 1>>(launcher_, &chain, 1);
    }
  }

  template <class Job>
  void accept(Queue<Job>& queue, const Piece& piece) {
    queue.bytes += piece.bytes;
    if (++queue.count == kMostJobs<Job> || queue.bytes >= thresholds_.launch_bytes) flush(queue);
  }

  template <class Job>
  void flush(Queue<Job>& queue) {
    if (queue.count == 0) return;
    if constexpr (std::is_same_v<Job, StridedJob>) spare_short_runs({queue.jobs, static_cast<size_t>(queue.count)});
    enqueue_queued(queue);
    queue.count = 0;
    queue.bytes = 0;
  }

  template <class Addresses>
  void enqueue_queued(const Queue<RunJob<Addresses>>& queue) {
    enqueue<CopyRuns<Addresses>>(launcher_, queue.jobs, queue.count);
  }

  template <class Job>
  void enqueue_queued(const Queue<Job>& queue) {
    int64_t words = 0;
    uint32_t widest_log2 = 0;
    for (int at = 0; at < queue.count; ++at) {
      words += words_in(queue.jobs[at]);
      widest_log2 = std::max<uint32_t>(widest_log2, queue.jobs[at].word_log2);
    }
    bool deep = words > thresholds_.deep_words;
    if constexpr (std::is_same_v<Job, StridedJob>) {
      using Deeper = CopyWords<Job, kDeeper>;
      if (deep && 1U << widest_log2 <= Deeper::kWidest) return enqueue<Deeper>(launcher_, queue.jobs, queue.count);
      // One wide word a thread keeps memory busy, and keeps the accesses in flight closest together.
      if (queue.bytes >= thresholds_.uncached_bytes && queue.bytes == 16 * words) deep = false;
    }
    deep ? enqueue<CopyWords<Job, kDeep>>(launcher_, queue.jobs, queue.count)
         : enqueue<CopyWords<Job, 1>>(launcher_, queue.jobs, queue.count);
  }

  Launcher& launcher_;
  const Thresholds& thresholds_;
  Queue<StridedJob> strided_;
  Queue<TableJob> tables_;
  Queue<WalkJob> walks_;
  Queue<RunJob<StridedJob>> strided_runs_;
  Queue<RunJob<WalkJob>> walked_runs_;
};

}  // namespace

void plan_launches(const Piece* pieces, int32_t count, Launcher& launcher, const Thresholds& thresholds) {
  Planner planner(launcher, thresholds);
  for (const Piece* piece = pieces; piece != pieces + count; ++piece) {
    if (piece->bytes <= thresholds.launch_bytes) {
      planner.add(*piece);
      continue;
    }
    Piece part = *piece;
    for (const int64_t end = piece->first + piece->bytes; part.first < end; part.first += part.bytes) {
      part.bytes = std::min(thresholds.launch_bytes, end - part.first);
      planner.add(part);
    }
  }
  planner.finish();
}

}  // namespace gpuferry::gpu

// Turns a piece into the job of one kernel, where that kernel can do it.
#pragma once

#include <span>

#include "modules/gpu/kernels/catalog.hpp"

namespace gpuferry::gpu {

// The widest word, up to 16 bytes, that every address and run of the piece is a multiple of.
uint32_t widest_word_log2(const Piece& piece);

uint32_t scalar_log2(Scalar scalar);

// False if the piece has too many levels, strides beyond 32 bits, or tables whose entries differ in shape. Positions
// must fit 31 bits.
bool lower(const Piece& piece, uint32_t word_log2, StridedJob& job);
bool lower(const Piece& piece, uint32_t word_log2, TableJob& job);

// False unless the fastest dimension of a side is not the stream's, and the tiles would be well filled.
bool lower(const StridedJob& words, TileJob& job);

// A short run takes a whole line of the cache, which is dear to fetch again, and a halo's ghosts share their lines with
// its edges. So where short runs share a launch with long ones, the long ones give way.
void spare_short_runs(std::span<StridedJob> jobs);

// About how many bytes are contiguous at a time.
int64_t typical_run(const Side& side);

}  // namespace gpuferry::gpu

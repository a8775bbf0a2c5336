#include "protocols/reduction/workspaces.hpp"

#include <algorithm>

namespace gpuferry {

namespace {

int64_t slot_within(const Division& division, int64_t bytes) {
  return std::min(division.ideal_slot_bytes(), bytes / division.slots() / division.granule() * division.granule());
}

}  // namespace

int64_t Workspaces::wanted_slot_bytes(const Division& division) const {
  // So that the CPU finds a chunk in its cache, and holds the engine's lock only briefly.
  constexpr int64_t kMostHostBytes = 1 << 20;
  constexpr int64_t kSharesOfStreams = 4;
  if (store_ == Store::team) return slot_within(division, Team::kAreaBytes);
  if (own_.slab == nullptr) return 0;
  const int64_t half = own_.slab->half;
  return slot_within(division, device_ == nullptr       ? std::min(half, kMostHostBytes)
                               : use_ == Use::by_stream ? half / kSharesOfStreams
                                                        : half);
}

// Returns the size of a slot, or 0.
int64_t Workspaces::take_room(const Division& division) {
  if (store_ == Store::team) return wanted_slot_bytes(division);
  for (int64_t slot = wanted_slot_bytes(division); slot != 0;
       slot = slot_within(division, slot * division.slots() / 2)) {
    room_ = own_.slab->offers.take(slot * division.slots());
    // All ranks have arrived, so the room comes back as surely as that of a matched message.
    if (room_ == nullptr && use_ == Use::at_once) room_ = own_.slab->chunks.take(slot * division.slots());
    if (room_ != nullptr) return slot;
  }
  return 0;
}

Note Workspaces::offer(const Division& division, const Semaphores& semaphores) {
  Note note{};
  note.bytes = take_room(division);
  note.objects = note.bytes == 0;
  note.result_slot = static_cast<int8_t>(division.input_slots());
  note.device_flags = semaphores.device_flags;
  note.gpu = semaphores.gpu;
  if (room_ == nullptr) return note;
  note.exported = static_cast<int16_t>(own_.slab->exported->index);
  note.offset = room_.get_deleter().offset;
  return note;
}

int64_t Workspaces::read_offers() {
  slot_bytes_ = INT64_MAX;
  members_.reserve(static_cast<size_t>(team_.size()));
  for (int rank = 0; rank < team_.size(); ++rank) {
    members_.push_back({team_.note_of(rank), nullptr, nullptr});
    slot_bytes_ = std::min(slot_bytes_, members_.back().offer.bytes);
  }
  return slot_bytes_;
}

bool Workspaces::find(int rank, Member& member) const {
  if (store_ == Store::team || rank == team_.rank()) {
    member.address = store_ == Store::team ? team_.area_of(rank) : own_.reach.address + member.offer.offset;
    return true;
  }
  Imports& imports = team_.peer(rank).imports;
  const std::optional<Import> slab = imports.find(member.offer.exported, device_);
  if (!slab) return false;
  member.address = slab->reach.address + member.offer.offset;
  if (device_ == nullptr) return true;
  const std::optional<Import> flags = imports.find(member.offer.device_flags, device_);
  if (!flags) return false;
  const DeviceFlags& theirs = reinterpret_cast<const DeviceFlags*>(flags->reach.address)[Semaphores::kReductions];
  member.flag = member.offer.gpu == this->member(team_.rank()).offer.gpu ? &theirs.for_this_gpu : &theirs.for_any_gpu;
  return true;
}

bool Workspaces::find() {
  for (int rank = 0; rank < team_.size(); ++rank) {
    if (!find(rank, members_[static_cast<size_t>(rank)])) return false;
  }
  return true;
}

bool Workspaces::has_several_gpus() const {
  return std::ranges::any_of(members_, [&](const Member& other) { return other.offer.gpu != members_[0].offer.gpu; });
}

void Workspaces::open() {
  try {
    for (int rank = 0; rank < team_.size(); ++rank) {
      if (rank == team_.rank()) continue;
      Imports& imports = team_.peer(rank).imports;
      imports.open(member(rank).offer.exported, device_);
      if (device_ != nullptr) imports.open(member(rank).offer.device_flags, device_);
    }
  } catch (const Error&) {
    if (device_ != nullptr) team_.mapping.note_failure();
  }
}

}  // namespace gpuferry

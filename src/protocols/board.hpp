// What a process shows to the others of its node. It is the start of a shared file, whose rest holds the tickets.
#pragma once

#include <chrono>

#include "device/module.hpp"
#include "protocols/shared_file.hpp"
#include "protocols/ticket.hpp"

namespace gpuferry {

constexpr size_t kMostPeers = 1024;
constexpr size_t kMostExports = 256;
constexpr size_t kMostFlags = 128;
constexpr uint32_t kMostTickets = 1 << 20;

// How another process finds a board.
struct NodeAddress {
  uint64_t token;  // names the process in all the world; 0 if it has no board
  FileAddress board;
  FileAddress data;
};

// Memory that peers may map. The entry stays until none has it mapped.
struct Export {
  std::atomic<bool> is_retired;  // peers may unmap it
  std::atomic<bool> is_lent;     // an array of the program's, and not gpuferry's own memory
  std::atomic<int32_t> importers;
  gpuferry_vendor vendor;  // none for host memory, which lies at `address` of the file of host data
  uint64_t gpu;
  uint64_t address;
  int64_t bytes;
  IpcHandle handle;
};

// What the board's owner says to one peer.
struct PeerEntry {
  std::atomic<uint64_t> token;
  std::atomic<bool> receives_on_host;  // where the peer's last long message went, the best guess for the next
};

// A number that only rises, and wraps around. Each has a cache line of its own.
struct alignas(64) SharedCount {
  std::atomic<uint32_t> value;
};

struct alignas(64) LaneFlags : HostFlags {};

// The two stacks take tickets from any peer without a lock. They hold one more than a ticket's number, so that 0 ends
// them.
struct Board {
  std::array<LaneFlags, kMostFlags> flags;
  alignas(64) std::atomic<uint64_t> announced;  // peers' tickets for the owner: the peer's entry, then the number
  alignas(64) std::atomic<uint32_t> replied;    // the owner's tickets that their receivers have moved
  SharedCount published;                        // rises when the offers of one launch are all there
  SharedCount heartbeat;                        // rises while the owner is in the library
  alignas(64) std::atomic<uint32_t> bell;       // the futex that the helper thread sleeps on
  std::atomic<uint32_t> retirements;            // rises when a peer retires an export
  std::atomic<bool> has_finalized;
  std::atomic<uint64_t> gpu;  // the one that the owner used last, or 0
  alignas(64) std::array<PeerEntry, kMostPeers> peers;
  std::array<Export, kMostExports> exports;

  Ticket& ticket(uint32_t number) { return reinterpret_cast<Ticket*>(this + 1)[number]; }

  // Wakes the owner's helper thread.
  void ring();
  // For that thread. It returns at once if the bell has rung since the last call.
  void sleep(std::chrono::microseconds at_most);
};

constexpr int64_t board_bytes(uint32_t tickets) {
  return static_cast<int64_t>(sizeof(Board) + tickets * sizeof(Ticket));
}

// The same number in every process that sees this GPU, and never 0.
uint64_t fingerprint_of(const DeviceInfo& gpu);

}  // namespace gpuferry

#pragma once

#include "protocols/fabric.hpp"

namespace gpuferry {

// A transfer between nodes that has been left to a stream or a graph. Its request is gone, so the helper thread makes
// its MPI calls, and MPI_Finalize waits for it. It needs the engine's lock, also to be destroyed.
class Proxied {
 public:
  Proxied(std::shared_ptr<Fabric> fabric, int64_t bytes);
  ~Proxied();
  Proxied(const Proxied&) = delete;
  Proxied& operator=(const Proxied&) = delete;

  static bool exist();
  // Unmapping waits for all work on the device. The helper thread may be the one to do it, and a stream may be waiting
  // for that thread. So it is put off while any exists, as for graphs. It needs no lock.
  static bool forbids_unmapping() { return exist() || must_put_off_frees(); }
  // Whether a send of `bytes` more would be too far ahead of its receivers. It needs no lock.
  static bool would_be_too_many(int64_t bytes);
  // Lets those end whose streams and graphs are gone, unless that takes long. Not under the lock.
  static void let_leftovers_end();
  // From then on a graph's transfers end, as if it had been destroyed.
  static bool is_finalizing();

 private:
  std::shared_ptr<Fabric> fabric_;
  int64_t bytes_;
};

}  // namespace gpuferry

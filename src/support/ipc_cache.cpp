#include "support/ipc_cache.hpp"

#include <map>
#include <mutex>

#include "base/immortal.hpp"
#include "device/device.hpp"
#include "support/sources/sources.hpp"

namespace gpuferry {
namespace {

struct Announced {
  std::mutex mutex;
  std::map<uintptr_t, uint64_t> ids;  // by the allocation's start
};

}  // namespace

void refresh_ipc_cache(const Module& module, const void* address) {
  static const CudaFreeHook hook(LoadedLibrary::mpi());
  if (!hook.exists() || module.vendor != GPUFERRY_VENDOR_CUDA) return;
  PointerInfo allocation{};
  check(module, module.classify(address, &allocation), "classify an address");
  if (allocation.kind != GPUFERRY_MEMORY_DEVICE) return;

  auto& [mutex, ids] = immortal<Announced>();
  const std::lock_guard lock(mutex);
  const auto known = ids.lower_bound(allocation.begin);
  if (known != ids.end() && known->first == allocation.begin && known->second == allocation.id) return;
  const DeviceScope scope(module, {allocation.device, allocation.context});
  const RelaxedCapture relaxed(&module);
  hook.drop_handles_of(allocation.begin);
  ids.erase(known, ids.lower_bound(allocation.begin + allocation.bytes));
  ids.emplace(allocation.begin, allocation.id);
}

}  // namespace gpuferry

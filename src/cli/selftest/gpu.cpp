#include "cli/selftest/gpu.hpp"

#include <algorithm>

#include "base/names.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "support/loaded.hpp"
#include "support/own_gpu.hpp"

namespace gpuferry::cli::selftest {

// The C interface has no call that chooses a GPU, since programs have a runtime for that. So this asks the module.
Gpu take_own_gpu() {
  const Entries devices = describe("devices");
  for (const char* const vendor : kVendorNames) {
    const auto count = std::ranges::count_if(
        devices, [&](const Entry& entry) { return entry.name.starts_with(concat("gpu.", vendor, ".")); });
    if (count == 0) continue;
    const LoadedLibrary library = LoadedLibrary::named(concat("libgpuferry_", vendor, ".so").c_str());
    const Module& module = *library.find<std::remove_pointer_t<ModuleEntry>>(kModuleEntryName)();
    const auto device = static_cast<int32_t>(rank_on_node() % count);
    Gpu gpu{module, {}};
    uintptr_t earlier_context = 0;
    if (module.describe(device, &gpu.info) != Status::ok || module.enter({device}, &earlier_context) != Status::ok)
      throw std::runtime_error(concat("cannot use ", vendor, " device ", device, ": ", module.last_error()));
    return gpu;
  }
  allocate(1, GPUFERRY_MEMORY_DEVICE);  // its error gives each module's reason
  throw std::runtime_error("no GPU can be described. See `gpuferry info`");
}

Memory allocate(size_t bytes, gpuferry_memory kind) {
  void* address = nullptr;
  const int code = gpuferry_malloc(bytes, kind, &address);
  if (kind == GPUFERRY_MEMORY_DEVICE || code != GPUFERRY_ERROR_UNSUPPORTED) check(code);
  return {address, gpuferry_free};
}

}  // namespace gpuferry::cli::selftest

// The emulated device under CUDA's name: data follows the verdicts for CUDA, and an MPI that is given it crashes.
#include <dlfcn.h>

#include "device/module.hpp"

extern "C" GPUFERRY_API const gpuferry::Module* gpuferry_module() {
  static const gpuferry::Module module = [] {
    void* const entry = dlsym(dlopen(EMULATED_MODULE, RTLD_NOW), gpuferry::kModuleEntryName);
    gpuferry::Module renamed = *reinterpret_cast<gpuferry::ModuleEntry>(entry)();
    renamed.vendor = GPUFERRY_VENDOR_CUDA;
    return renamed;
  }();
  return &module;
}

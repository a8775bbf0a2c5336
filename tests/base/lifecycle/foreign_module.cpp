// A device module from another release.
#include "device/module.hpp"

extern "C" GPUFERRY_API const gpuferry::Module* gpuferry_module() {
  static gpuferry::Module table{};
  table.interface_version = gpuferry::kModuleInterface + 1;
  table.release = gpuferry::kRelease + 1;
  return &table;
}

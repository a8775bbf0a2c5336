#include "harness/runtime.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <utility>

#include "harness/world.hpp"

namespace harness {
namespace {

constexpr int kGateMilliseconds = 30'000;

void* library = nullptr;
int own_contexts = 0;
gpuferry_vendor loaded = GPUFERRY_VENDOR_NONE;

// Says why not, or nothing.
std::string try_runtime(gpuferry_vendor candidate, const std::string& name) {
  const std::filesystem::path build = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  library = dlopen((build / "lib/gpuferry" / ("libgpuferry_" + name + ".so")).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return dlerror();
  loaded = candidate;
  try {
    return device_count() > 0 ? "" : "there is none";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

std::string find_runtime() {
  setenv("GPUFERRY_DEVICE", "emulated", 0);
  const std::string device = std::getenv("GPUFERRY_DEVICE");
  if (device == "hip") return try_runtime(GPUFERRY_VENDOR_HIP, "test_hip");
  if (device == "cuda" || device == "auto") {
    std::string no_cuda = try_runtime(GPUFERRY_VENDOR_CUDA, "test_cuda");
    if (no_cuda.empty() || device == "cuda") return no_cuda;
    const std::string no_hip = try_runtime(GPUFERRY_VENDOR_HIP, "test_hip");
    return no_hip.empty() ? "" : "neither CUDA (" + no_cuda + ") nor HIP (" + no_hip + ") has one";
  }
  const std::string missing = try_runtime(GPUFERRY_VENDOR_EMULATED, "emulated");
  if (!missing.empty()) throw std::runtime_error(missing);
  return "";
}

}  // namespace

bool load_runtime() {
  const std::string missing = find_runtime();
  if (!missing.empty()) std::printf("SKIPPED: these tests need a GPU, and %s\n", missing.c_str());
  return missing.empty();
}

void* runtime_symbol(const char* name) {
  void* const symbol = dlsym(library, (std::string("gpuferry_testing_") + name).c_str());
  if (symbol == nullptr) throw std::runtime_error(std::string("this runtime has no ") + name);
  return symbol;
}

void check_runtime(const char* name, int result) {
  if (result == 0) return;
  const auto cause = reinterpret_cast<decltype(&gpuferry_testing_error)>(runtime_symbol("error"));
  throw std::runtime_error(std::string(name) + ": " + cause());
}

gpuferry_vendor vendor() { return loaded; }

int device_count() {
  int count = 0;
  RUNTIME(device_count, &count);
  return count;
}

int current_device() {
  int device = 0;
  RUNTIME(current_device, &device);
  return device;
}

int own_device() { return static_cast<int>(option("TEST_DEVICE", 0)); }

OnDevice::~OnDevice() {
  release_quietly([] { RUNTIME(set_device, own_device()); });
}

const std::vector<gpuferry_memory>& memory_kinds() {
  static const std::vector<gpuferry_memory> kinds = [] {
    std::vector<gpuferry_memory> all{GPUFERRY_MEMORY_HOST, GPUFERRY_MEMORY_DEVICE, GPUFERRY_MEMORY_PINNED,
                                     GPUFERRY_MEMORY_MANAGED, GPUFERRY_MEMORY_POOL};
    if (vendor() != GPUFERRY_VENDOR_HIP) all.push_back(GPUFERRY_MEMORY_VMM);
    return all;
  }();
  return kinds;
}

const char* name_of(gpuferry_memory kind) {
  constexpr const char* kNames[] = {"host", "device", "pinned", "managed", "pool", "vmm"};
  return kNames[kind];
}

Stream::~Stream() {
  release_quietly([&] { RUNTIME(destroy_stream, handle_); });
}

OwnContext::OwnContext(int device) {
  RUNTIME(create_context, device, &handle_);
  ++own_contexts;
}

OwnContext::~OwnContext() {
  --own_contexts;
  release_quietly([&] {
    RUNTIME(destroy_context, handle_);
    RUNTIME(set_device, own_device());
  });
}

bool OwnContext::any_exists() { return own_contexts != 0; }

Gate::Gate() { RUNTIME(malloc, sizeof(int), GPUFERRY_MEMORY_PINNED, reinterpret_cast<void**>(&state_)); }

Gate::~Gate() {
  release_quietly([&] {
    if (stream_ != GPUFERRY_STREAM_NONE) open();
    RUNTIME(free, state_, sizeof(int), GPUFERRY_MEMORY_PINNED);
  });
}

void Gate::shut(gpuferry_stream stream) {
  *state_ = 0;
  stream_ = stream;
  RUNTIME(queue_gate, stream, state_, kGateMilliseconds);
}

bool Gate::open() {
  const bool held = std::atomic_ref(*state_).exchange(1) == 0;
  RUNTIME(synchronize, std::exchange(stream_, GPUFERRY_STREAM_NONE));
  return held;
}

void release_quietly(const std::function<void()>& release) noexcept {
  try {
    release();
  } catch (const std::exception&) {
    if (std::uncaught_exceptions() == 0) std::terminate();
  }
}

}  // namespace harness

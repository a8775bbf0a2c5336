#include "harness/routes.hpp"

#include <cstdlib>
#include <map>
#include <stdexcept>

namespace harness {
namespace {

// MVAPICH's own engine divides by zero on a type with an empty member.
bool mpi_takes_any_datatype() {
  static const bool takes = [] {
    std::string version(MPI_MAX_LIBRARY_VERSION_STRING, ' ');
    int length = 0;
    MPI_Get_library_version(version.data(), &length);
    if (is_emulated() || !version.starts_with("MVAPICH")) return true;
    announce_skip("derived datatypes on the direct route, since MVAPICH crashes on some");
    return false;
  }();
  return takes;
}

bool is_chosen(const Route& route) {
  const char* const chosen = std::getenv("TEST_ROUTES");
  if (chosen == nullptr) return true;
  const auto is_listed = [&](const std::string& name) {
    return (std::string(",") + chosen + ",").find("," + name + ",") != std::string::npos;
  };
  return is_listed(route.name) || is_listed(route.fast ? "fast-" : "ordinary");
}

std::vector<Route> find_routes() {
  std::vector<Route> all{
      {"auto", false, {}}, {"staged", false, {{"backend", "staged"}}}, {"pack-host", false, {{"pack_host", "1"}}}};
  if (mpi_takes(GPUFERRY_OPERATION_POINT_TO_POINT, GPUFERRY_MEMORY_DEVICE)) {
    all.push_back({"packed", false, {{"backend", "packed"}}});
    all.push_back({"direct", false, {{"backend", "direct"}}});
  } else {
    announce_skip("the packed and direct routes, since this MPI takes no device memory");
  }
  all.push_back({"fast-auto", true, {}});
  all.push_back({"fast-inline", true, {{"protocol", "inline"}, {"inline_limit", "256K"}}});
  for (const std::string protocol : {"peer", "shared", "whole"}) {
    all.push_back({"fast-" + protocol, true, {{"protocol", protocol}}});
  }
  // Below MPI_THREAD_MULTIPLE its messages go whole.
  all.push_back({"fast-pipelined", true, {{"protocol", "pipelined"}, {"ranks_per_node", "1"}, {"chunk_size", "32K"}}});
  all.push_back({"fast-zero-copy", true, {{"protocol", "peer"}, {"zero_copy", "1"}}});
  all.push_back({"fast-tiny",
                 true,
                 {{"inline_limit", "64"},
                  {"shared_limit", "2K"},
                  {"turn_limit", "8K"},
                  {"chunk_size", "16K"},
                  {"peer_slab", "64K"},
                  {"shared_slab", "16K"}}});
  std::erase_if(all, [](const Route& route) { return !is_chosen(route); });
  if (all.empty()) throw std::invalid_argument("TEST_ROUTES names no route that this MPI allows");
  return all;
}

void run_on(const Route& route, const RouteBody& body) {
  INFO("TEST_ROUTES=" << route.name);
  set_step("TEST_ROUTES=" + route.name);
  // Slabs take longer to set up than most tests to run, so the communicators are left to MPI_Finalize.
  static std::map<std::string, const Comm*> comms;
  if (!comms.contains(route.name)) comms[route.name] = new Comm(route);
  const Comm& comm = *comms[route.name];
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  body(route, comm);
  meet();
  // The tests free their arrays before the communicator, and UCX aborts on a new array where one is still mapped.
  if (route.name == "fast-zero-copy") settle();
}

}  // namespace

bool mpi_takes(gpuferry_operation operation, gpuferry_memory kind) {
  gpuferry_verdict verdict = GPUFERRY_VERDICT_NO;
  OK(gpuferry_query_support(vendor(), operation, kind, &verdict, nullptr));
  return verdict >= GPUFERRY_VERDICT_CLAIMED;
}

void require_success(int code, const char* call, const char* file, int line) {
  if (code == GPUFERRY_SUCCESS) return;
  throw std::runtime_error(std::string(file) + ":" + std::to_string(line) + ": " + call + " returned " +
                           std::to_string(code) + ": " + gpuferry_last_error());
}

int64_t counter(const std::string& counter_name) {
  int64_t value = 0;
  OK(gpuferry_counter(counter_name.c_str(), &value));
  return value;
}

void meet() {
  MPI_Request native = MPI_REQUEST_NULL;
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &native);
  OK(gpuferry_request_adopt(&native, &request));
  OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
}

void settle() {
  for (int round = 0; round < 3 + world_size(); ++round) {
    meet();
    OK(gpuferry_trim());
  }
}

bool Route::takes(gpuferry_memory kind, bool derived_type, gpuferry_operation operation) const {
  if (kind == GPUFERRY_MEMORY_HOST || kind == GPUFERRY_MEMORY_PINNED) return true;
  if (name == "packed") return mpi_takes(operation, GPUFERRY_MEMORY_DEVICE);
  if (name != "direct") return true;
  if (derived_type && !mpi_takes_any_datatype()) return false;
  return mpi_takes(operation, kind) && (!derived_type || mpi_takes(GPUFERRY_OPERATION_DERIVED_DATATYPE, kind));
}

Comm::Comm(const Route& route, MPI_Comm parent) {
  if (route.fast) {
    MPI_Info settings = MPI_INFO_NULL;
    MPI_Info_create(&settings);
    for (const auto& [name, value] : route.settings) MPI_Info_set(settings, name.c_str(), value.c_str());
    OK(gpuferry_comm_dup(parent, settings, &handle_));
    MPI_Info_free(&settings);
  } else {
    MPI_Comm_dup(parent, &handle_);
    for (const auto& [name, value] : route.settings) OK(gpuferry_comm_set(handle_, name.c_str(), value.c_str()));
  }
  MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN);
}

Comm::~Comm() {
  if (std::uncaught_exceptions() == 0) MPI_Comm_free(&handle_);
}

const std::vector<Route>& routes() {
  static const std::vector<Route> all = find_routes();
  return all;
}

void for_each_route(const RouteBody& body) {
  for (const Route& route : routes()) run_on(route, body);
}

void for_each_ordinary_route(const RouteBody& body) {
  for (const Route& route : routes()) {
    if (!route.fast) run_on(route, body);
  }
}

void for_each_fast_route(const RouteBody& body) {
  for (const Route& route : routes()) {
    if (route.fast) run_on(route, body);
  }
}

}  // namespace harness

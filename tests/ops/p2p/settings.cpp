// Settings, and what the library says about itself: routes, counters and the trace.
#include <algorithm>

#include "harness/api.hpp"

using namespace harness;

namespace {

std::string value_of(const char* name, MPI_Comm comm = MPI_COMM_NULL) {
  const char* value = nullptr;
  const char* source = nullptr;
  OK(comm == MPI_COMM_NULL ? gpuferry_get(name, &value, &source) : gpuferry_comm_get(comm, name, &value, &source));
  return value + std::string(" from ") + source;
}

gpuferry_verdict verdict_on(gpuferry_memory kind) {
  gpuferry_verdict verdict = GPUFERRY_VERDICT_NO;
  OK(gpuferry_query_support(vendor(), GPUFERRY_OPERATION_POINT_TO_POINT, kind, &verdict, nullptr));
  return verdict;
}

gpuferry_backend backend_of(const Operand& operand, MPI_Comm comm) {
  gpuferry_backend backend = GPUFERRY_BACKEND_HOST;
  OK(gpuferry_explain(TRIPLE(operand), GPUFERRY_OPERATION_POINT_TO_POINT, comm, &backend, nullptr));
  return backend;
}

const std::string kBackendNames[] = {"host", "direct", "packed", "staged"};
const Route kPlain{"auto", false, {}};

}  // namespace

TEST_CASE("a communicator's setting overrides the process's, and is not inherited") {
  const Comm comm(kPlain);
  CHECK(value_of("pack_host", comm) == "0 from default");
  const Setting setting("PACK_host", " Yes ");
  CHECK(value_of("pack_host", comm) == "1 from gpuferry_set");
  OK(gpuferry_comm_set(comm, "pack_host", "off"));
  CHECK(value_of("pack_host", comm) == "0 from communicator");
  CHECK(value_of("pack_host") == "1 from gpuferry_set");
  CHECK(value_of("pack_host", Comm(kPlain, comm)) == "1 from gpuferry_set");
  OK(gpuferry_comm_set(comm, "pack_host", nullptr));
  CHECK(value_of("pack_host", comm) == "1 from gpuferry_set");
  CHECK(contains(value_of("device"), " from environment"));
}

TEST_CASE("sizes take their usual spellings") {
  for (const char* size : {"1048576", "1024K", "1m", "1MiB", "1 MB", "0.0009765625G"}) {
    const Setting setting("pool_limit", size);
    CHECK(value_of("pool_limit") == "1M from gpuferry_set");
  }
}

TEST_CASE("a bad setting lists the good ones, and changes nothing") {
  const Comm comm(kPlain);
  CHECK_ERROR(ARGUMENT, "staged", gpuferry_set("backend", "stagged"));
  CHECK_ERROR(ARGUMENT, "pool_limit", gpuferry_set("pool_limt", "1"));
  CHECK_ERROR(ARGUMENT, "true", gpuferry_comm_set(comm, "trace", "2"));
  for (const char* size : {"-1", "", "1X", "1e9", "64.000", "99999999999T", "nan"}) {
    CHECK_ERROR(ARGUMENT, "64K", gpuferry_set("pool_limit", size));
  }
  CHECK_ERROR(ARGUMENT, "name", gpuferry_set(nullptr, "1"));
  CHECK_ERROR(ARGUMENT, "value", gpuferry_get("trace", nullptr, nullptr));
  CHECK_ERROR(ARGUMENT, "gpuferry_set", gpuferry_comm_set(comm, "pool_limit", "1M"));
  backend_of(Operand(kDevice, dense_ints(1), 0), comm);
  CHECK_ERROR(ARGUMENT, "loaded", gpuferry_set("device", "none"));
  CHECK(contains(value_of("pool_limit"), "default"));
}

TEST_CASE("every listed setting and counter can be read") {
  const char* name = nullptr;
  int listed = 0;
  for (const char *fallback, *help;
       OK(gpuferry_setting_info(listed, &name, nullptr, &fallback, &help)), name != nullptr; ++listed) {
    CHECK(*help != '\0');
    if (contains(value_of(name), "from default")) CHECK(value_of(name) == fallback + std::string(" from default"));
  }
  CHECK(listed >= 10);
  for (listed = 0; OK(gpuferry_counter_name(listed, &name)), name != nullptr; ++listed) CHECK(counter(name) >= 0);
  CHECK(listed >= 11);
  int64_t value = 0;
  CHECK_ERROR(ARGUMENT, "messages.staged", gpuferry_counter("messages.stagged", &value));
}

TEST_CASE("a message goes the way that explain says, and the counters and the trace agree") {
  for_each_case([](const Case& test) {
    if (test.route.fast) return;
    const Operand out(test.kind, test.shape, mine());
    const Operand in(test.kind, test.shape, kStale);
    const std::string way = kBackendNames[backend_of(out, test.comm)];
    const int64_t messages = counter("messages." + way);
    const int64_t bytes = counter("bytes." + way);
    CHECK(standard_error_of([&] { pass_on(out, in, test.comm); }) == "");
    CHECK(counter("messages." + way) == messages + 2);
    CHECK(counter("bytes." + way) == bytes + 2 * static_cast<int64_t>(test.shape.packed_size()));

    OK(gpuferry_comm_set(test.comm, "trace", "1"));
    const std::string trace = standard_error_of([&] { pass_on(out, in, test.comm); });
    OK(gpuferry_comm_set(test.comm, "trace", nullptr));
    INFO(trace);
    CHECK(std::count(trace.begin(), trace.end(), '\n') == 2);
    CHECK(contains(trace, way));
    CHECK(contains(trace, "gpuferry[" + std::to_string(world_rank()) + "]"));
  });
}

TEST_CASE("MPI is given device memory only with evidence, and host memory as it is") {
  for (const gpuferry_memory kind : memory_kinds()) {
    for (const Shape& shape : {dense_ints(kFew), dense_ints(kMany), spaced_ints(kMany)}) {
      INFO(shape.text() << " in " << name_of(kind) << " memory");
      const gpuferry_backend backend = backend_of(Operand(kind, shape, 0), MPI_COMM_WORLD);
      CHECK((backend == GPUFERRY_BACKEND_HOST) == (kind == kHost || kind == GPUFERRY_MEMORY_PINNED));
      if (backend == GPUFERRY_BACKEND_DIRECT) CHECK(verdict_on(kind) >= GPUFERRY_VERDICT_CLAIMED);
      if (backend == GPUFERRY_BACKEND_PACKED) CHECK(verdict_on(kDevice) >= GPUFERRY_VERDICT_CLAIMED);
    }
  }
}

TEST_CASE("a forced back end is taken") {
  const std::pair<std::string, gpuferry_backend> forced[] = {
      {"staged", GPUFERRY_BACKEND_STAGED}, {"packed", GPUFERRY_BACKEND_PACKED}, {"direct", GPUFERRY_BACKEND_DIRECT}};
  for_each_ordinary_route([&](const Route& route, MPI_Comm comm) {
    const Shape shape = spaced_ints(kFew);
    for (const auto& [name, backend] : forced) {
      if (route.name == name && suits(route, kDevice, shape)) CHECK(backend_of({kDevice, shape, 0}, comm) == backend);
    }
    const bool packs = route.name == "pack-host";
    CHECK(backend_of({kHost, shape, 0}, comm) == (packs ? GPUFERRY_BACKEND_PACKED : GPUFERRY_BACKEND_HOST));
    CHECK(backend_of({kHost, dense_ints(kFew), 0}, comm) == GPUFERRY_BACKEND_HOST);
  });
}

TEST_CASE("a back end that this MPI cannot serve stages with one warning, or fails if strict") {
  SKIP_UNLESS(verdict_on(kDevice) == GPUFERRY_VERDICT_NO, "this MPI is not known to lack GPU support");
  const Comm comm({"direct", false, {{"backend", "direct"}}});
  const Operand out(kDevice, dense_ints(kFew), mine());
  Operand in(kDevice, out.shape(), kStale);
  CHECK(contains(standard_error_of([&] { pass_on(out, in, comm); }), "warning"));
  CHECK(standard_error_of([&] { pass_on(out, in, comm); }) == "");
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");
  OK(gpuferry_comm_set(comm, "strict", "1"));
  CHECK_ERROR(UNSUPPORTED, "direct", gpuferry_send(TRIPLE(out), next_rank(), 0, comm, kReady));
}

TEST_CASE("explain knows that a host view is packed in a collective, and that a communicator is fast") {
  const MPI_Count extent = 4;
  const MPI_Aint stride = 2 * sizeof(int);
  MPI_Datatype view = MPI_DATATYPE_NULL;
  OK(gpuferry_type_strided(1, &extent, &stride, MPI_INT, &view));
  const int data[8] = {};
  gpuferry_backend backend = GPUFERRY_BACKEND_HOST;
  const char* text = nullptr;
  OK(gpuferry_explain(data, 1, view, GPUFERRY_OPERATION_COLLECTIVE, MPI_COMM_WORLD, &backend, &text));
  CHECK(backend == GPUFERRY_BACKEND_PACKED);
  OK(gpuferry_explain(data, 1, view, GPUFERRY_OPERATION_POINT_TO_POINT, Comm({"fast", true, {}}), &backend, &text));
  CHECK(backend == GPUFERRY_BACKEND_HOST);
  CHECK(contains(text, "this communicator is fast"));
  MPI_Type_free(&view);
}
